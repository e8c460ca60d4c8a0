"""The GEMM's entry point."""

import os
import sys
from typing import Any, Literal, TypeVar

import numpy as np

from . import _numpy, _problem

Array = TypeVar("Array")


def gemm(
    a: Array,
    b: Array,
    bias: Array | None = None,
    out: Array | None = None,
    *,
    out_dtype: Any = None,
    split_k: int | None = None,
    reduce: Literal["workspace", "fused"] | None = None,
    batch_invariant: bool = False,
    clusters: bool = True,
    table: str | os.PathLike[str] | None = None,
) -> Array:
    """`a @ b.T + bias`, summed in float32.

    `a` is `[..., K]` and `b` is `[N, K]`, as in a linear layer; or both have one batch dimension.
    They are both bfloat16 or both float16. The result has `out_dtype`, else the type of `out`,
    else theirs. Tensors on a GPU are used in place, on the current stream. CPU tensors and NumPy
    arrays run on the simulator.

    `split_k` is an upper bound, and `table` a file from `tdm tune`, read once for each shape.
    """
    if reduce not in ("workspace", "fused", None):
        raise ValueError(f"reduce is {reduce!r}; it must be 'workspace' or 'fused'")
    if split_k is not None and not 1 <= split_k <= 4096:
        raise ValueError(f"split_k is {split_k}; it must be 1 to 4096")
    path = "" if table is None else os.fspath(table)
    how = _problem.Options(split_k or 0, reduce or "", batch_invariant, clusters, path)

    torch = sys.modules.get("torch")
    kind = torch.Tensor if torch is not None and isinstance(a, torch.Tensor) else np.ndarray
    given: dict[str, Any] = {"a": a, "b": b, "bias": bias, "out": out}
    for name, each in given.items():
        if not isinstance(each, kind) and (each is not None or name in ("a", "b")):
            raise TypeError(
                f"{name} is a {type(each).__name__}; give all NumPy arrays or all PyTorch tensors"
            )
    if out_dtype is None:
        out_dtype = given["a" if out is None else "out"].dtype

    result: Array
    if kind is np.ndarray:
        result = _on_arrays(given["a"], given["b"], bias, out, np.dtype(out_dtype), how)
    else:
        from . import _torch

        result = _torch.gemm(a, b, bias, out, out_dtype, how)
    return result


def _on_arrays(a: Any, b: Any, bias: Any, out: Any, dtype: Any, how: _problem.Options) -> Any:
    _problem.check(a, b, bias, out, _problem.type_name(dtype))
    c = _numpy.simulate(a, b, bias, dtype, how)
    if out is None:
        return c
    out[...] = c
    return out
