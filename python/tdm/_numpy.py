"""The GEMM for NumPy arrays, which the simulator runs."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native, _problem


def _dense(array: NDArray[Any], dtype: Any = None) -> NDArray[Any]:
    return np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"])


def gemm(
    a: Any,
    b: Any,
    bias: Any,
    out: Any,
    residual: Any,
    alpha: float,
    out_dtype: Any,
    how: _problem.Options,
) -> Any:
    dtype = np.dtype((a if out is None else out).dtype if out_dtype is None else out_dtype)
    output = _problem.type_name(dtype)
    _problem.check(a, b, bias, residual, out, output, how.gate)
    if bias is not None and math.prod(bias.shape[:-1]) != 1:
        raise ValueError(f"bias has shape {bias.shape}; with arrays it must be a single row")
    c = np.empty(_problem.result_shape(a.shape, b.shape, how.gate), dtype)
    if c.size != 0:
        if a.shape[-1] == 0:  # An empty sum is zero, and the rest of the formula still applies.
            a, b = (np.zeros((*each.shape[:-1], 1), each.dtype) for each in (a, b))
        batch, (n, k) = len(b) if b.ndim == 3 else 1, b.shape[-2:]
        m, columns = c.size // c.shape[-1] // batch, c.shape[-1]
        kn = min(n, k) > 1 and b.strides[-2] == b.itemsize
        plan = _problem.plan(
            "sim",
            0,
            (m, n, k, batch),
            _problem.type_name(a.dtype),
            output,
            "kn" if kn else "nk",
            how,
        )
        pitches = (
            (k, m * k),
            (n if kn else k, n * k),
            (columns, m * columns),
            (columns, m * columns),
        )
        held = (
            _dense(a),
            _dense(b.swapaxes(-1, -2) if kn else b),
            c,
            None if bias is None else _dense(np.broadcast_to(bias.reshape(-1), n), np.float32),
            None if residual is None else _dense(np.broadcast_to(residual, c.shape), dtype),
        )
        at = [0 if each is None else each.ctypes.data for each in held]
        call = _native.Call(plan, *pitches, "f32", how.activation)
        call.run(at[0], at[1], at[2], at[3], at[4], alpha, 0, 0)
    if out is None:
        return c
    out[...] = c
    return out
