"""`tdm.gemm` with `Weights`."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from . import _arrays, _native, _problem
from ._weights import Weights

# For each format in which A is quantised too: that of the weights, and the bits of A's elements,
# the length of its blocks and the bytes of their scales. "bf16_mxfp4" does it within the GEMM.
FORMATS = {
    "fp8_block": ("fp8_block", 8, 128, 4),
    "mxfp8": ("mxfp8", 8, 32, 1),
    "mxfp4": ("mxfp4", 4, 32, 1),
    "nvfp4": ("nvfp4", 4, 16, 1),
    "mxfp8_mxfp4": ("mxfp4", 8, 32, 1),
    "bf16_mxfp4": ("mxfp4", 0, 32, 0),
}


def format_for(a: Any, weights: Weights, format: str | None) -> str:
    """The name of the GEMM's format, or an error if the three do not go together."""
    kind = _problem.type_name(a.dtype)
    if format is None and weights.format != "mxfp8":
        if weights.repacked and kind != "bf16":
            raise TypeError(
                f"the weights are repacked for bfloat16, not {a.dtype}; move them with repack=False"
            )
        return f"{kind}+{weights.format}"
    format = format or "mxfp8"
    if format not in FORMATS:
        raise ValueError(f"format is {format!r}; it must be None or one of {', '.join(FORMATS)}")
    if FORMATS[format][0] != weights.format:
        raise ValueError(
            f"the weights are {weights.format}; format {format} needs {FORMATS[format][0]}"
        )
    if weights.repacked:
        raise ValueError(
            f"format {format} cannot read repacked weights; move them with repack=False"
        )
    if format == "bf16_mxfp4" and kind != "bf16":
        raise TypeError(f"a is {a.dtype}; format bf16_mxfp4 takes bfloat16")
    return format


def _nvfp4_factor(a: Any) -> tuple[float, Any]:
    """The quantiser takes it on the host, and the GEMM on the device."""
    if isinstance(a, np.ndarray):
        factor = _native.nvfp4_factor(
            float(np.abs(np.nan_to_num(a.astype(np.float32), posinf=0, neginf=0)).max())
        )
        return factor, np.array([factor], np.float32)
    factor = _native.nvfp4_factor(float(a.nan_to_num(0, 0, 0).abs().max()))
    return factor, a.new_zeros(1).float().fill_(factor)


def gemm(
    a: Any,
    b: Weights,
    bias: Any,
    out: Any,
    residual: Any,
    alpha: float,
    out_dtype: Any,
    format: str | None,
    how: _problem.Options,
) -> Any:
    _arrays.require_like(a, "a", b=b, bias=bias, out=out, residual=residual)
    if len(b.shape) != 2:
        raise ValueError(
            f"the weights have shape {b.shape}; gemm takes [N, K], and experts [E, N, K]"
        )
    if _arrays.needs_gradient(a, bias, residual, out):
        raise RuntimeError(
            "with Weights, tdm.gemm has no gradient; use torch.no_grad(), or dequantise them"
        )
    dtype = (a if out is None else out).dtype if out_dtype is None else out_dtype
    dtype = np.dtype(dtype) if isinstance(a, np.ndarray) else dtype
    output = _problem.type_name(dtype)
    _problem.check(
        a, SimpleNamespace(shape=b.shape, dtype=a.dtype), bias, residual, out, output, how.gate
    )
    if bias is not None and math.prod(bias.shape[:-1]) != 1:
        raise ValueError(
            f"bias has shape {tuple(bias.shape)}; with Weights it must be a single row"
        )
    format = format_for(a, b, format)
    shape = _problem.result_shape(a.shape, b.shape, how.gate)
    c = _arrays.empty(a, shape, dtype)
    m, (n, k) = math.prod(shape[:-1]), b.shape
    if m == 0:
        return _arrays.deliver(c, out)
    _, bits, block, scale_bytes = FORMATS.get(format, ("", 0, 1, 0))
    factor, a_factor = _nvfp4_factor(a) if format == "nvfp4" else (1.0, None)
    with _arrays.on_device_of(a) as (device, ordinal, stream):
        plan = _problem.plan(
            device, ordinal, (m, n, k, 1), format, output, "repacked" if b.repacked else "nk", how
        )
        buffers = _arrays.Buffers(
            _arrays.dense(a),
            b.codes,
            None if bias is None else _arrays.dense(bias.reshape(-1), (n,)),
            _arrays.dense(residual, shape, dtype),
            b.scales,
            a_factor,
            b.factors,
            c=c,
            a_codes=_arrays.scratch(a, m * k * bits // 8),
            a_scales=_arrays.scratch(a, m * math.ceil(k / block) * scale_bytes),
            workspace=_arrays.scratch(a, plan.workspace_bytes),
        )
        _native.run_quantised(
            plan,
            buffers.addresses(),
            _arrays.type_of(a),
            factor,
            _arrays.type_of(bias),
            how.activation,
            alpha,
            stream,
        )
    return _arrays.deliver(c, out)
