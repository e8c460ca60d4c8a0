"""`tdm.gemm`, `tdm.experts` and a user's own functions, for PyTorch tensors.

A call that nothing in PyTorch has to see goes straight to its launch. All other calls go through
an operator of `_operators`, which leads to the same launch.
"""

import sys
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.nn import functional

from . import _compile, _experts, _launch, _operators, _problem
from ._operators import define_operator as define_operator
from ._problem import Options
from ._weights import Weights

PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)


def needs_gradient(*tensors: Any) -> bool:
    return torch.is_grad_enabled() and any(
        isinstance(each, torch.Tensor) and each.requires_grad for each in tensors
    )


def is_transformed() -> bool:
    """Whether `torch.func` or forward-mode AD is at work. A custom operator can follow neither."""
    return bool(forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active())


def is_unobserved(*tensors: Any) -> bool:
    """Whether each tensor among these is a plain one, and no compiler or autograd is watching."""
    if torch.compiler.is_compiling():
        return False
    records = torch.is_grad_enabled()
    for each in tensors:
        if type(each) in PLAIN_TYPES:
            if each.is_neg() or (records and each.requires_grad):
                return False
        elif each is not None and isinstance(each, torch.Tensor):
            return False
    return not (torch._C._len_torch_dispatch_stack() or is_transformed() or torch._C._is_tracing())


def _will_write(*tensors: Any) -> None:
    """Does for a direct launch what the dispatcher does for a tensor that an operator writes."""
    for each in tensors:
        if not isinstance(each, torch.Tensor):
            continue
        if not each.is_inference():
            torch.autograd.graph.increment_version(each)
        elif not torch.is_inference_mode_enabled():
            raise RuntimeError("a tensor was made in inference mode, and can be written only there")


def _written_by(epilogue: Any) -> Any:
    return () if epilogue is None else epilogue.functor.written_in(epilogue.members)


def _refuse_gradient(what: str, *tensors: Any) -> None:
    if needs_gradient(*tensors) or is_transformed():
        raise RuntimeError(f"{what} has no gradient; use torch.no_grad()")


def call_function(function: Any, values: Any, tensors: list[Any]) -> None:
    """Calls an `Export` of `tdm.compile`."""
    if is_unobserved(*tensors) and not getattr(tensors[0], "is_meta", False):
        _will_write(*function.written_in(values))
        function.run(*values)
    else:
        _refuse_gradient(function.name, *tensors)
        (function.operator or define_operator(function))(*values)


def experts(x: Any, w: Any, ids: Any, gates: Any, bias: Any, residual: Any, how: Options) -> Any:
    if is_unobserved(x, w, ids, gates, bias, residual) and not x.is_meta:
        return _experts.run(x, w, ids, gates, bias, residual, how)
    _refuse_gradient("tdm.experts", x, w, gates, bias, residual)
    return torch.ops.tdm.experts(*_operators.fields_of(w), x, ids, gates, bias, residual, *how)


def gemm(a: Any, b: Any, bias: Any, residual: Any, out: Any, epilogue: Any, how: Any) -> Any:
    members = () if epilogue is None else epilogue.members
    if (
        is_unobserved(a, b, bias, residual, out, *members)
        and not getattr(a, "is_meta", False)
        and getattr(b, "ndim", 2) != 1
        and getattr(bias, "ndim", 1) == 1
        and not torch._C._is_any_autocast_enabled()
    ):
        if out is not None or members:
            _will_write(out, *_written_by(epilogue))
        return _launch.gemm(a, b, bias, residual, out, epilogue, how)
    _problem.require_like(("b", b), a=a, bias=bias, residual=residual, out=out)
    if type(b) is not Weights and b.dim() == 1:  # As in `linear`, this drops the last dimension.
        bias, residual, column = (
            x if x is None else x.unsqueeze(-1) for x in (bias, residual, out)
        )
        c = gemm(a, b[None], bias, residual, column, epilogue, how)
        return out if out is not None or c is None else c.squeeze(-1)
    if out is not None and needs_gradient(a, b, bias, residual, out):
        raise RuntimeError("with out=, tdm.gemm has no gradient; omit it, or use torch.no_grad()")
    how = Options(*how)
    if type(b) is not Weights and not a.is_meta and torch.is_autocast_enabled(a.device.type):
        a, b, how = _autocast(a, b, residual if out is None else None, how)
    how = _problem.with_out_dtype(how, a, out)
    shape = _problem.check(a, b, bias, residual, out, how)
    if bias is not None and not _problem.has_rows(bias) and bias.shape != b.shape[-2:-1]:
        bias = bias.reshape(-1).expand(b.shape[-2])

    if epilogue is not None:
        c = _with_own_epilogue(a, b, epilogue, how, None, shape)
    elif type(b) is Weights:
        _refuse_gradient("a product with Weights", a, bias, residual)
        c = torch.ops.tdm.quantised_gemm(*_operators.fields_of(b), a, bias, residual, *how)
    elif (
        _problem.has_rows(bias)
        or is_transformed()
        or (not how.is_linear() and needs_gradient(a, b, bias, residual))
    ):
        c = _with_epilogue_in_pytorch(a, b, bias, residual, how).to(how.out_dtype)
    else:
        c = _through_dispatcher(a, b, bias, residual, *how)
    return c if out is None else out.copy_(c)


def fused_gemm(
    a: Any, b: Any, bias: Any, residual: Any, out: Any, epilogue: Any, how: Any, norm: Any
) -> Any:
    """`gemm` with a norm, or with tuples as in `_problem.check_several`."""
    members = () if epilogue is None else epilogue.members
    weights, biases, outs = _launch.as_tuple(b), _launch.as_tuple(bias), _launch.as_tuple(out)
    gain = None if norm is None else norm[0]
    tensors = a, residual, gain, *weights, *biases, *outs, *members
    is_usual = not torch._C._is_any_autocast_enabled()
    for each in weights:
        is_usual = is_usual and getattr(each, "ndim", 2) != 1
    for each in biases:
        is_usual = is_usual and getattr(each, "ndim", 1) == 1
    if is_usual and is_unobserved(*tensors) and not getattr(a, "is_meta", False):
        _will_write(*outs, *_written_by(epilogue))
        return _launch.gemm(a, b, bias, residual, out, epilogue, how, norm)

    _problem.require_like(("b", b), a=a, bias=bias, residual=residual, out=out, norm=gain)
    if norm is not None:
        _problem.check_norm(a, *norm)
    is_sharded = any([type(each).__name__ == "DTensor" for each in tensors])  # noqa: C419
    if epilogue is None and (
        not is_usual or is_sharded or needs_gradient(*tensors) or is_transformed()
    ):
        return _step_by_step(a, b, bias, residual, out, Options(*how), norm)
    how = _problem.with_out_dtype(Options(*how), a, out)
    check = _problem.check_several if type(b) is tuple else _problem.check
    shape = check(a, b, bias, residual, out, how)
    if epilogue is not None:
        c = _with_own_epilogue(a, b, epilogue, how, norm, shape)
    else:
        fields = _operators.fields_of_several(b, a, norm)
        results = torch.ops.tdm.fused_gemm(*fields, list(biases), residual, *how)
        c = tuple(results) if type(shape) is list else results[0]
    if out is None:
        return c
    for wanted, result in zip(outs, _launch.as_tuple(c), strict=True):
        wanted.copy_(result)
    return out


def _step_by_step(
    a: Any, b: Any, bias: Any, residual: Any, out: Any, how: Options, norm: Any
) -> Any:
    """The same from calls that autograd, autocast and DTensor can follow."""
    if norm is not None:
        wide = a.float()
        a = (wide * torch.rsqrt(wide.square().mean(-1, True) + norm[1]) * norm[0]).to(a.dtype)
    if type(b) is not tuple:
        return gemm(a, b, bias, residual, out, None, how)
    if how.gate != "none":
        if bias[0] is not None:
            bias = [x.expand(*x.shape[:-1], b[0].shape[-2]).float() for x in bias]
        both = None if bias[0] is None else torch.cat(bias, -1)
        return gemm(a, _launch.joined(*b), both, residual, out, None, how.after_writing_weights())
    if out is not None:
        _refuse_gradient("a call with out=", a, *b, *bias, *out)
        how = _problem.with_out_dtype(how, a, out)
    results = tuple([gemm(a, w, x, None, None, None, how) for w, x in zip(b, bias, strict=True)])
    for wanted, result in zip(out or (), results, strict=False):
        _problem.check_out(wanted, result.shape, result.dtype)
        wanted.copy_(result)
    return out or results


def _with_own_epilogue(a: Any, b: Any, epilogue: Any, how: Options, norm: Any, shape: Any) -> Any:
    gain = None if norm is None else norm[0]
    _refuse_gradient("an epilogue of your own", a, gain, *_launch.as_tuple(b), *epilogue.members)
    operator = epilogue.functor.operator or define_operator(epilogue.functor)
    arguments = *_operators.fields_of_several(b, a, norm), *how, *epilogue.members
    if epilogue.functor.stores_itself:
        return operator(*arguments)
    shapes = shape if type(shape) is list else [shape]
    results = [a.new_empty(each, dtype=how.out_dtype) for each in shapes]
    operator(*arguments, results)
    return tuple(results) if type(shape) is list else results[0]


def _autocast(a: Any, b: Any, residual: Any, how: Options) -> tuple[Any, Any, Options]:
    """Converts `a` and `b` as `linear` would. The result's type also holds the residual's."""
    dtype = torch.get_autocast_dtype(a.device.type)
    if b.dtype != dtype:
        how = how.after_writing_weights()
    if how.out_dtype is None and residual is not None:
        how = how._replace(out_dtype=torch.promote_types(dtype, residual.dtype))
    a, b = (
        x.to(dtype) if x.is_floating_point() and x.dtype != torch.float64 else x for x in (a, b)
    )
    return a, b, how


def _through_dispatcher(*arguments: Any) -> Any:
    _register_sharding()
    return torch.ops.tdm.gemm(*arguments)


def _with_epilogue_in_pytorch(a: Any, b: Any, bias: Any, residual: Any, how: Any) -> Any:
    """The result in float32. Autograd needs the sums, which a fused epilogue does not keep."""
    if is_transformed():
        x = how.alpha * (a.float() @ b.float().mT)
    else:
        linear = how._replace(activation="none", gate="none", limit=None, out_dtype=torch.float32)
        x = _through_dispatcher(a, b, None, None, *linear)
    x = x if bias is None else x + bias
    value: Any = None
    if how.gate != "none":
        x, value = x.chunk(2, -1) if how.gate == "halves" else (x[..., ::2], x[..., 1::2])
        if limit := how.limit or (7 if how.activation == "gpt_oss" else 0):
            x, value = x.clamp(max=limit), value.clamp(-limit, limit)
    if how.activation == "gpt_oss":
        x, value = x * torch.sigmoid(1.702 * x), value + 1
    elif how.activation == "relu2":
        x = x.relu().square()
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
# An operator cannot be defined while `torch.compile` traces, except by an import such as this.
for _export in list(_compile.made_before_torch):
    define_operator(_export)
