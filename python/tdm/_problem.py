"""What NumPy's and PyTorch's GEMM share: the checks of shapes and types, and the plans."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from . import _native

TYPE_NAMES = {"bfloat16": "bf16", "float16": "f16", "float32": "f32"}


class Options(NamedTuple):
    split_k: int
    reduce: str
    batch_invariant: bool
    clusters: bool
    table: str


def type_name(dtype: Any) -> str:
    name = str(dtype).removeprefix("torch.")
    return TYPE_NAMES.get(name, name)


def result_shape(a: Sequence[int], b: Sequence[int]) -> tuple[int, ...]:
    batched = len(b) == 3 and len(a) == 3 and a[0] == b[0]
    if not batched and (len(b) != 2 or len(a) == 0):
        raise ValueError(
            f"a has shape {tuple(a)} and b {tuple(b)}; they must be [..., K] and [N, K], "
            "or [batch, M, K] and [batch, N, K]"
        )
    if a[-1] != b[-1]:
        raise ValueError(f"K is {a[-1]} in a and {b[-1]} in b; the product is a @ b.T")
    return (*a[:-1], b[-2])


def check(a: Any, b: Any, bias: Any, out: Any, output: str) -> None:
    """Raises TypeError or ValueError unless the shapes and types fit together."""
    inputs = type_name(a.dtype), type_name(b.dtype)
    if inputs not in (("bf16", "bf16"), ("f16", "f16")):
        raise TypeError(f"a is {a.dtype} and b {b.dtype}; both must be bfloat16, or both float16")
    if output not in TYPE_NAMES.values():
        raise TypeError(f"the output is {output}; it must be bfloat16, float16 or float32")
    shape = result_shape(a.shape, b.shape)
    if bias is not None and type_name(bias.dtype) not in ("f32", output):
        raise TypeError(f"bias is {bias.dtype}; it must be float32 or the output's type, {output}")
    if bias is not None and tuple(bias.shape) != shape[-1:]:
        raise ValueError(f"bias has shape {tuple(bias.shape)}; it must be {shape[-1:]}")
    if out is not None and type_name(out.dtype) != output:
        raise TypeError(f"out is {out.dtype}; it must be out_dtype, {output}")
    if out is not None and tuple(out.shape) != shape:
        raise ValueError(f"out has shape {tuple(out.shape)}; it must be {shape}")


@functools.lru_cache(maxsize=4096)
def plan(
    device: str, ordinal: int, sizes: tuple[int, ...], inputs: str, output: str, how: Options
) -> _native.Product:
    """`sizes` is M, N, K and the batch."""
    fused = how.reduce == "fused" if how.reduce else None
    return _native.Product(
        device,
        ordinal,
        sizes,
        inputs,
        output,
        how.split_k,
        fused,
        how.batch_invariant,
        how.clusters,
        how.table,
    )
