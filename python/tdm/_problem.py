"""What NumPy's and PyTorch's GEMM share: the options, the checks of shapes and types, the plans."""

import functools
import os
import sys
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from . import _native

TYPE_NAMES = {"bfloat16": "bf16", "float16": "f16", "float32": "f32"}
Activation = Literal["relu", "gelu", "gelu_tanh", "silu", "gpt_oss"]
Overlap = Literal["none", "launch", "weights"]
ACTIVATIONS = (None, "none", *get_args(Activation))
OVERLAPS = (None, *get_args(Overlap))


class Options(NamedTuple):
    """In the order in which the PyTorch operator takes them."""

    split_k: int = 0
    reduce: str = ""
    batch_invariant: bool = False
    clusters: bool = True
    table: str = ""
    activation: str = "none"
    gate: str = "none"
    overlap: str = "launch"


def options(
    split_k: Any,
    reduce: Any,
    batch_invariant: Any,
    clusters: Any,
    table: Any,
    activation: Any,
    gated: Any,
    overlap: Any,
) -> Options:
    """Checks the keywords of `tdm.gemm`."""
    for name, value, choices in (
        ("reduce", reduce, (None, "workspace", "fused")),
        ("activation", activation, ACTIVATIONS),
        ("gated", gated, (False, True, "halves", "interleaved")),
        ("overlap", overlap, OVERLAPS),
    ):
        if value not in choices:
            raise ValueError(f"{name} is {value!r}; it must be one of {choices}")
    if split_k is not None and not 1 <= split_k <= 4096:
        raise ValueError(f"split_k is {split_k}; it must be 1 to 4096")
    if activation == "gpt_oss" and not gated:
        raise ValueError("activation 'gpt_oss' needs a gate; give gated='interleaved' or True")
    return Options(
        split_k or 0,
        reduce or "",
        bool(batch_invariant),
        bool(clusters),
        "" if table is None else os.fspath(table),
        activation or "none",
        gated if isinstance(gated, str) else "halves" if gated else "none",
        overlap or "launch",
    )


def require_kind(
    kind: type, a: Any, b: Any, bias: Any, out: Any, residual: Any, alpha: Any
) -> None:
    for name, each in (("a", a), ("b", b), ("bias", bias), ("out", out), ("residual", residual)):
        if not isinstance(each, kind) and (each is not None or name in ("a", "b")):
            raise TypeError(
                f"{name} is a {type(each).__name__}; give all NumPy arrays or all PyTorch tensors"
            )
    if not isinstance(alpha, (int, float, np.number)):
        raise TypeError(f"alpha is a {type(alpha).__name__}; it must be a number")


def type_name(dtype: Any) -> str:
    name = str(dtype).removeprefix("torch.")
    return TYPE_NAMES.get(name, name)


def result_shape(a: Sequence[int], b: Sequence[int], gate: str) -> tuple[int, ...]:
    batched = len(b) == 3 and len(a) == 3 and a[0] == b[0]
    if not batched and (len(b) != 2 or len(a) == 0):
        raise ValueError(
            f"a has shape {tuple(a)} and b {tuple(b)}; they must be [..., K] and [N, K], "
            "or [batch, M, K] and [batch, N, K]"
        )
    if a[-1] != b[-1]:
        raise ValueError(f"K is {a[-1]} in a and {b[-1]} in b; the product is a @ b.T")
    if gate != "none" and b[-2] % 2 != 0:
        raise ValueError(f"N is {b[-2]}; it must be even, with a gate")
    return (*a[:-1], b[-2] if gate == "none" else b[-2] // 2)


def _require_broadcast(name: str, given: Sequence[int], shape: tuple[int, ...]) -> None:
    pairs = zip(reversed(given), reversed(shape), strict=False)
    if len(given) > len(shape) or any(size != 1 and size != full for size, full in pairs):
        raise ValueError(f"{name} has shape {tuple(given)}; it must broadcast to {shape}")


def check(a: Any, b: Any, bias: Any, residual: Any, out: Any, output: str, gate: str) -> None:
    """Raises TypeError or ValueError unless the shapes and types fit together."""
    inputs = type_name(a.dtype), type_name(b.dtype)
    if inputs not in (("bf16", "bf16"), ("f16", "f16")):
        raise TypeError(f"a is {a.dtype} and b {b.dtype}; both must be bfloat16, or both float16")
    if output not in TYPE_NAMES.values():
        raise TypeError(f"the output is {output}; it must be bfloat16, float16 or float32")
    shape = result_shape(a.shape, b.shape, gate)
    if bias is not None:
        if type_name(bias.dtype) not in TYPE_NAMES.values():
            raise TypeError(f"bias is {bias.dtype}; it must be bfloat16, float16 or float32")
        _require_broadcast("bias", bias.shape, (*shape[:-1], b.shape[-2]))
    if residual is not None:
        if output != "f32" and type_name(residual.dtype) != output:
            raise TypeError(
                f"residual is {residual.dtype}; it must be of the output's type, {output}"
            )
        if type_name(residual.dtype) not in TYPE_NAMES.values():
            raise TypeError(
                f"residual is {residual.dtype}; it must be bfloat16, float16 or float32"
            )
        _require_broadcast("residual", residual.shape, shape)
    if out is not None and type_name(out.dtype) != output:
        raise TypeError(f"out is {out.dtype}; it must be out_dtype, {output}")
    if out is not None and tuple(out.shape) != shape:
        raise ValueError(f"out has shape {tuple(out.shape)}; it must be {shape}")


@functools.lru_cache(maxsize=4096)
def plan(
    device: str,
    ordinal: int,
    sizes: tuple[int, ...],
    inputs: str,
    output: str,
    layout: str,
    how: Options,
) -> _native.Plan:
    """`sizes` is M, N, K and the batch. B's layout is "nk", "kn" or "repacked"."""
    return _native.Plan(
        device,
        ordinal,
        sizes,
        inputs,
        output,
        layout,
        how.gate,
        how.split_k,
        how.reduce,
        how.batch_invariant,
        how.clusters,
        how.overlap,
        how.table,
    )


def outside_compiler(function: Any) -> Any:
    """`torch.compile` cannot trace a function that takes addresses, so its graph breaks there."""
    torch = sys.modules.get("torch")
    return torch.compiler.disable(function) if torch and torch.compiler.is_compiling() else function
