from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

version: str

class Product:
    def __init__(
        self,
        device: str,
        ordinal: int,
        sizes: Sequence[int],
        format: str,
        output: str,
        split_k: int,
        fused: bool | None,
        batch_invariant: bool,
        clusters: bool,
        table: str,
    ) -> None: ...
    @property
    def workspace_bytes(self) -> int: ...
    def run(
        self,
        ordinal: int,
        a: Sequence[int],
        b: Sequence[int],
        c: Sequence[int],
        bias: int,
        bias_type: str,
        scratch: int,
        stream: int,
        /,
    ) -> None: ...
    def run_copies(
        self,
        a: NDArray[np.uint8],
        b: NDArray[np.uint8],
        c: NDArray[np.uint8],
        bias: NDArray[np.uint8],
        /,
    ) -> None: ...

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
