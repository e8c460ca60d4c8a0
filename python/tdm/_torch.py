"""`tdm.gemm` for PyTorch tensors.

A call that nothing in PyTorch has to see skips the dispatcher, and when it is repeated it skips the
checks too. All other calls go through `torch.ops.tdm.gemm`.
"""

import sys
from typing import Any

import torch
from torch.nn import functional

from . import _gemm, _launch, _operators, _problem

_PLAIN_TYPES = frozenset({torch.Tensor, torch.nn.Parameter, type(None)})
_MOST_LAUNCHES = 4096
_launches: dict[Any, _launch.Launch] = {}


def needs_gradient(*tensors: Any) -> bool:
    return torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors)


def is_unobserved(a: Any, b: Any, bias: Any = None, residual: Any = None) -> bool:
    """Whether these are ordinary tensors, and no compiler, tracer or autograd is watching."""
    return (
        not torch.compiler.is_compiling()
        and type(a) in _PLAIN_TYPES
        and type(b) in _PLAIN_TYPES
        and type(bias) in _PLAIN_TYPES
        and type(residual) in _PLAIN_TYPES
        and not (
            torch.is_grad_enabled()
            and (
                a.requires_grad
                or b.requires_grad
                or (bias is not None and bias.requires_grad)
                or (residual is not None and residual.requires_grad)
            )
        )
        and not torch._C._len_torch_dispatch_stack()
        and not torch._C._are_functorch_transforms_active()
        and not torch._C._is_tracing()
    )


def gemm(
    a: Any,
    b: Any,
    bias: Any,
    out: Any,
    residual: Any,
    alpha: Any,
    out_dtype: Any,
    keywords: tuple[Any, ...],
) -> Any:
    key = None
    if (
        out is None
        and type(alpha) is float
        and a is not None
        and b is not None
        and is_unobserved(a, b, bias, residual)
        and not torch._C._is_any_autocast_enabled()
    ):
        # fmt: off
        key = (
            a.shape, a.stride(), a.dtype, a.device, b.shape, b.stride(), b.dtype, b.device,
            None if bias is None else (bias.shape, bias.stride(), bias.dtype, bias.device),
            None if residual is None
            else (residual.shape, residual.stride(), residual.dtype, residual.device),
            out_dtype, keywords,
        )
        # fmt: on
        launch = _launches.get(key)
        if launch is not None:
            return launch(a, b, bias, residual, alpha)
    _problem.require_kind(torch.Tensor, a, b, bias, out, residual, alpha)
    return _checked_gemm(
        a, b, bias, out, residual, float(alpha), out_dtype, _problem.options(*keywords), key
    )


def _checked_gemm(
    a: Any,
    b: Any,
    bias: Any,
    out: Any,
    residual: Any,
    alpha: float,
    out_dtype: Any,
    how: _problem.Options,
    key: Any,
) -> Any:
    """If the call can be repeated as it is, its launch is kept under `key`."""
    _operators.require_one_device(a, b, bias, residual, out)
    if out_dtype is None and out is not None:
        out_dtype = out.dtype
    if not a.is_meta and torch.is_autocast_enabled(a.device.type):
        narrow = torch.get_autocast_dtype(a.device.type)
        if b.dtype != narrow and how.overlap == "weights":
            how = how._replace(overlap="launch")  # The kernel that converts b is in flight.
        a, b = (
            x.to(narrow) if x.is_floating_point() and x.dtype != torch.float64 else x
            for x in (a, b)
        )
        if out_dtype is None and residual is not None:
            out_dtype = torch.promote_types(narrow, residual.dtype)
    if out_dtype is None:
        out_dtype = a.dtype
    if not isinstance(out_dtype, torch.dtype):
        raise TypeError(f"out_dtype is {out_dtype!r}; with tensors it must be a torch.dtype")
    if b.dim() == 1:  # As in `linear`, a vector of weights drops the last dimension.
        bias, column, residual = (
            None if x is None else x.unsqueeze(-1) for x in (bias, out, residual)
        )
        c = _checked_gemm(a, b[None], bias, column, residual, alpha, out_dtype, how, None)
        return c.squeeze(-1) if out is None else out
    _problem.check(a, b, bias, residual, out, _problem.type_name(out_dtype), how.gate)
    if out is not None and needs_gradient(a, b, bias, residual, out):
        raise RuntimeError(
            "with out=, tdm.gemm has no gradient; leave it out, or use torch.no_grad()"
        )
    bias_has_rows = bias is not None and any(size != 1 for size in bias.shape[:-1])
    if bias is not None and not bias_has_rows and bias.shape != b.shape[-2:-1]:
        bias, key = bias.reshape(-1).expand(b.shape[-2]), None

    is_linear = how.activation == "none" and how.gate == "none"
    if bias_has_rows or (not is_linear and needs_gradient(a, b, bias, residual)):
        c = _with_epilogue_in_pytorch(a, b, bias, residual, alpha, how).to(out_dtype)
    elif not a.is_meta and is_unobserved(a, b, bias, residual) and type(out) in _PLAIN_TYPES:
        if out is not None and out.is_inference() and not torch.is_inference_mode_enabled():
            raise RuntimeError("out was made in inference mode, and can be written only there")
        c, launch = _launch.run(a, b, bias, residual, out, alpha, out_dtype, how)
        if out is not None:
            torch.autograd.graph.increment_version(out)
        elif key is not None and launch is not None:
            if len(_launches) >= _MOST_LAUNCHES:
                _launches.clear()
            _launches[key] = launch
        return c
    else:
        c = _through_dispatcher(a, b, bias, residual, alpha, out_dtype, how)
    return c if out is None else out.copy_(c)


def _through_dispatcher(*arguments: Any) -> Any:
    if not torch.compiler.is_compiling():
        _register_sharding()
    return _operators.gemm(*arguments)


def _with_epilogue_in_pytorch(
    a: Any, b: Any, bias: Any, residual: Any, alpha: float, how: _problem.Options
) -> Any:
    """The result in float32. Autograd needs the sums, which a fused epilogue does not keep."""
    linear = how._replace(activation="none", gate="none")
    x = _through_dispatcher(a, b, None, None, alpha, torch.float32, linear)
    x = x if bias is None else x + bias
    value = None
    if how.gate != "none":
        x, value = x.chunk(2, -1) if how.gate == "halves" else (x[..., ::2], x[..., 1::2])
    if how.activation == "gpt_oss":
        assert value is not None
        x, value = x.clamp(max=7), value.clamp(-7, 7) + 1
        x = x * torch.sigmoid(1.702 * x)
    elif how.activation == "gelu_tanh":
        x = functional.gelu(x, approximate="tanh")
    elif how.activation != "none":
        x = getattr(functional, how.activation)(x)
    x = x if value is None else x * value
    return x if residual is None else x + residual


def _register_sharding() -> None:
    """DTensor takes a second to import, so its rules wait until the program has imported it."""
    if "torch.distributed.tensor" in sys.modules:
        from . import _sharding  # noqa: F401


_register_sharding()
_gemm.on_tensors = gemm
