from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

version: str

class Plan:
    """A kernel for one problem on one device. `sizes` is M, N, K and the batch."""

    def __init__(
        self,
        device: str,
        ordinal: int,
        sizes: Sequence[int],
        format: str,
        output: str,
        layout: str,
        gate: str,
        split_k: int,
        reduce: str,
        batch_invariant: bool,
        clusters: bool,
        overlap: str,
        table: str,
        /,
    ) -> None: ...
    @property
    def workspace_bytes(self) -> int: ...

class Call:
    """A plan with the pitch and the batch pitch of each matrix."""

    def __init__(
        self,
        plan: Plan,
        a: Sequence[int],
        b: Sequence[int],
        c: Sequence[int],
        residual: Sequence[int],
        bias_type: str,
        activation: str,
        /,
    ) -> None: ...
    def run(
        self,
        a: int,
        b: int,
        c: int,
        bias: int,
        residual: int,
        alpha: float,
        workspace: int,
        stream: int,
        /,
    ) -> None:
        """Takes addresses, with 0 for none. The simulator takes host memory, and no workspace."""

class ExpertsPlan:
    """`sizes` is the tokens, top_k, the experts, N and K."""

    def __init__(
        self,
        device: str,
        ordinal: int,
        sizes: Sequence[int],
        format: str,
        output: str,
        layout: str,
        gate: str,
        x_per_choice: bool,
        sums_choices: bool,
        split_k: int,
        batch_invariant: bool,
        overlap: str,
        /,
    ) -> None: ...
    @property
    def workspace_bytes(self) -> int: ...
    def run(
        self,
        buffers: Sequence[tuple[int, int]],
        gate_type: str,
        bias_type: str,
        activation: str,
        alpha: float,
        stream: int,
        /,
    ) -> None: ...

def run_quantised(
    plan: Plan,
    buffers: Sequence[tuple[int, int]],
    a_type: str,
    factor: float,
    bias_type: str,
    activation: str,
    alpha: float,
    stream: int,
    /,
) -> None: ...
def load_weights(path: str, name: str, block: Sequence[int] | None) -> tuple[Any, list[str]]: ...
def weights_from_tensors(
    names: Sequence[str], fetch: Callable[[str], Any], name: str, block: Sequence[int] | None
) -> tuple[Any, list[str]]: ...
def quantise_weights(format: str, shape: Sequence[int], matrix: Callable[[int], Any], /) -> Any: ...
def dequantise_weights(
    format: str,
    codes: NDArray[np.uint8],
    scales: NDArray[np.uint8],
    factors: NDArray[np.float32],
    values: NDArray[np.float32],
    /,
) -> None: ...
def nvfp4_factor(largest: float, /) -> float: ...
def repack_fp4(codes: NDArray[np.uint8], back: bool, /) -> None: ...
def quantise(
    values: NDArray[np.float32],
    elements: NDArray[np.uint8],
    scales: NDArray[np.uint8],
    element: int,
    scale: int,
    block: int,
    scale_rule: int,
    ties: int,
    factor: float,
    /,
) -> None: ...
def reorder(
    to_shuffled: bool, layout: int, data: NDArray[np.uint8], rows: int, columns: int, /
) -> bytearray: ...
def encode(text: str, /) -> str: ...
def decode(text: str, /) -> str: ...
def check(text: str, cluster: str, store: bool | None, early_silicon: bool) -> str: ...
