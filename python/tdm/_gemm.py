"""The GEMM's entry point."""

import os
import sys
from typing import Any, Literal, TypeVar

import numpy as np

from . import _numpy, _problem, _quantised
from ._weights import Weights

Array = TypeVar("Array")

# PyTorch is optional and slow to import. Its module puts itself here, since even a repeated import
# statement would be a tenth of the host time of a call.
on_tensors: Any = None


def gemm(
    a: Array,
    b: Array | Weights,
    bias: Array | None = None,
    out: Array | None = None,
    *,
    out_dtype: Any = None,
    split_k: int | None = None,
    reduce: Literal["workspace", "fused"] | None = None,
    batch_invariant: bool = False,
    clusters: bool = True,
    table: str | os.PathLike[str] | None = None,
    alpha: float = 1.0,
    activation: _problem.Activation | None = None,
    residual: Array | None = None,
    gated: bool | Literal["halves", "interleaved"] = False,
    overlap: _problem.Overlap = "launch",
    format: str | None = None,
) -> Array:
    """`activation(alpha * a @ b.T + bias) + residual`, computed in float32 and rounded once.

    `a` is `[..., K]` and `b` is `[N, K]`, as in a linear layer; or both have one batch dimension.
    They are both bfloat16 or both float16. A `b` that is the transpose of a `[K, N]` matrix is read
    in place. The result has `out_dtype`, else the type of `out`, else theirs. Tensors on a GPU run
    on the current stream. CPU tensors and NumPy arrays run on the simulator.

    With `gated`, the result is `activation(gate) * value + residual` and has N / 2 columns. The
    gates are the first half of `b`'s rows, or with "interleaved" the even ones.

    `b` may be `Weights`; there is then no gradient. With a `format`, such as "fp8_block" or
    "mxfp4", `a` is quantised too.

    `overlap="weights"` promises that no kernel in flight writes `b`, which is then read early.
    `split_k` is an upper bound, and `table` a file from `tdm tune`, read once for each shape.
    """
    keywords = split_k, reduce, batch_invariant, clusters, table, activation, gated, overlap
    result: Array
    if on_tensors is None and "torch" in sys.modules:
        from . import _torch  # noqa: F401
    if type(b) is Weights:
        run = _problem.outside_compiler(_quantised.gemm)
        result = run(
            a, b, bias, out, residual, float(alpha), out_dtype, format, _problem.options(*keywords)
        )
    elif format is not None:
        raise TypeError(f"format is {format!r}, but b is a {type(b).__name__}; give tdm.Weights")
    elif on_tensors is not None and not isinstance(a, np.ndarray):
        result = on_tensors(a, b, bias, out, residual, alpha, out_dtype, keywords)
    else:
        _problem.require_kind(np.ndarray, a, b, bias, out, residual, alpha)
        result = _numpy.gemm(
            a, b, bias, out, residual, alpha, out_dtype, _problem.options(*keywords)
        )
    return result
