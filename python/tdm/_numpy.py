"""The GEMM for arrays on the host, which the simulator runs."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _problem


def _as_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def simulate(
    a: NDArray[Any], b: NDArray[Any], bias: NDArray[Any] | None, dtype: Any, how: _problem.Options
) -> NDArray[Any]:
    c = np.empty(_problem.result_shape(a.shape, b.shape), dtype)
    if c.size == 0:
        return c
    batch = b.shape[0] if b.ndim == 3 else 1
    sizes = (math.prod(a.shape[:-1]) // batch, *b.shape[-2:], batch)
    names = _problem.type_name(a.dtype), _problem.type_name(c.dtype)
    added = np.empty(0, np.float32) if bias is None else bias.astype(np.float32)
    _problem.plan("sim", 0, sizes, *names, how).run_copies(
        _as_bytes(a), _as_bytes(b), _as_bytes(c), _as_bytes(added)
    )
    return c
