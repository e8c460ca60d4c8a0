"""The GEMM as PyTorch operators, which is how autograd, `torch.compile` and DTensor see it."""

import math
from typing import Any

import torch

from . import _launch, _problem

_library = torch.library.Library("tdm", "DEF")
# DTensor caches its decisions by the arguments from the first int on, so an int leads the options.
_library.define(
    "gemm(Tensor a, Tensor b, Tensor? bias, Tensor? residual, int split_k, str reduce, "
    "bool batch_invariant, bool clusters, str table, str activation, str gate, str overlap, "
    "float alpha, ScalarType out_dtype) -> Tensor"
)
_library.define(
    "gemm_out(Tensor a, Tensor b, Tensor? bias, Tensor(c!) out, int split_k, str reduce, "
    "bool batch_invariant, bool clusters, str table) -> ()"
)


def gemm(
    a: Any, b: Any, bias: Any, residual: Any, alpha: float, out_dtype: Any, how: _problem.Options
) -> Any:
    """It has a gradient only without an activation and a gate."""
    return torch.ops.tdm.gemm(a, b, bias, residual, *how, alpha, out_dtype)


def _check(a: Any, b: Any, bias: Any, residual: Any, out: Any, out_dtype: Any, gate: str) -> None:
    """The operators are public, and the kernels take addresses on trust."""
    _problem.check(a, b, bias, residual, out, _problem.type_name(out_dtype), gate)
    if bias is not None and bias.shape != b.shape[-2:-1]:
        raise ValueError(f"bias has shape {tuple(bias.shape)}; it must be ({b.shape[-2]},)")
    require_one_device(a, b, bias, residual, out)


def require_one_device(a: Any, b: Any, bias: Any, residual: Any, out: Any) -> None:
    for name, each in (("b", b), ("bias", bias), ("residual", residual), ("out", out)):
        if each is not None and each.device != a.device:
            raise ValueError(f"{name} is on {each.device} and a on {a.device}; move one")
    if a.device.type not in ("cpu", "cuda", "meta"):
        raise ValueError(f"a is on {a.device}; it must be on a GPU or the CPU")


def _gemm(a: Any, b: Any, bias: Any, residual: Any, *rest: Any) -> Any:
    how, (alpha, out_dtype) = _problem.Options(*rest[:-2]), rest[-2:]
    _check(a, b, bias, residual, None, out_dtype, how.gate)
    return _launch.run(a, b, bias, residual, None, alpha, out_dtype, how)[0]


def _gemm_out(a: Any, b: Any, bias: Any, out: Any, *options: Any) -> None:
    _check(a, b, bias, None, out, out.dtype, "none")
    _launch.run(a, b, bias, None, out, 1.0, out.dtype, _problem.Options(*options))
    torch.autograd.graph.increment_version(out)


def _result_like(a: Any, b: Any, bias: Any, residual: Any, *rest: Any) -> Any:
    gate = _problem.Options(*rest[:-2]).gate
    return a.new_empty(_problem.result_shape(a.shape, b.shape, gate), dtype=rest[-1])


def _save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    a, b, *added = inputs[:4]
    ctx.how, ctx.alpha = _problem.Options(*inputs[4:-2]), inputs[-2]
    ctx.added = [None if each is None else (each.shape, each.dtype) for each in added]
    ctx.save_for_backward(a if b.requires_grad else None, b if a.requires_grad else None)
    ctx.dtype, ctx.batched = a.dtype, b.dim() == 3


def _backward(ctx: Any, grad: Any) -> tuple[Any, ...]:
    if (ctx.how.activation, ctx.how.gate) != ("none", "none"):
        raise RuntimeError("for the gradient of an activation or a gate, call tdm.gemm")
    a, b = ctx.saved_tensors
    narrow = grad.to(ctx.dtype)
    # Both products read their second operand as [K, N], in place. It may have just been written.
    how = _problem.Options(
        clusters=ctx.how.clusters, overlap="none" if ctx.how.overlap == "none" else "launch"
    )
    grads = [None] * len(ctx.needs_input_grad)
    if ctx.needs_input_grad[0]:
        grads[0] = gemm(narrow, b.mT, None, None, ctx.alpha, ctx.dtype, how)
    if ctx.needs_input_grad[1]:
        if not ctx.batched:
            rows = math.prod(a.shape[:-1])
            narrow, a = narrow.reshape(rows, narrow.shape[-1]), a.reshape(rows, a.shape[-1])
        grads[1] = gemm(narrow.mT, a.mT, None, None, ctx.alpha, ctx.dtype, how)
    for place, added in enumerate(ctx.added, 2):
        if ctx.needs_input_grad[place]:
            shape, dtype = added
            grads[place] = (
                grad.to(torch.promote_types(grad.dtype, dtype)).sum_to_size(shape).to(dtype)
            )
    return tuple(grads)


for _key in ("CPU", "CUDA"):
    _library.impl("gemm", _gemm, _key)
    _library.impl("gemm_out", _gemm_out, _key)
torch.library.register_fake("tdm::gemm", _result_like, lib=_library)
torch.library.register_fake("tdm::gemm_out", lambda *arguments: None, lib=_library)
torch.library.register_autograd("tdm::gemm", _backward, setup_context=_save, lib=_library)
