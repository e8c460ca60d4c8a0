"""The GEMM's entry point."""

import os
import sys
from collections.abc import Sequence
from typing import Any, Literal, TypeVar

import numpy as np

from . import _launch, _native, _problem
from ._weights import Weights

Array = TypeVar("Array")

_torch: Any = None


def torch_support() -> Any:
    """The module `_torch`. PyTorch is optional and slow to import, so it is loaded on first use."""
    global _torch
    # Even a repeated import statement would be a tenth of a call's host time.
    if _torch is not None:
        return _torch
    # `torch.compile` carries out an import statement as it traces, so the first use may be there.
    from . import _torch as module

    # A traced assignment would make PyTorch compile the caller a second time.
    if not sys.modules["torch"].compiler.is_compiling():
        _torch = module
    return module


def gemm(
    a: Array,
    b: Array | Weights | Sequence[Array] | Sequence[Weights],
    bias: Array | Sequence[Array | None] | None = None,
    out: Array | Sequence[Array] | None = None,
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
    limit: float | None = None,
    epilogue: Any = None,
    norm: Array | None = None,
    norm_eps: float = 1e-6,
) -> Any:
    """`activation(alpha * a @ b.T + bias) + residual`, computed in float32 and rounded once.

    `a` is `[..., K]` and `b` is `[N, K]`, as in a linear layer; or both have one batch dimension.
    They are both bfloat16 or both float16. A `b` that is the transpose of a `[K, N]` matrix is read
    in place. The result has `out_dtype`, else the type of `out`, else theirs. Tensors on a GPU run
    on the current stream. CPU tensors and NumPy arrays run on the simulator.

    With `gated`, the result is `activation(gate) * value + residual` and has N / 2 columns. The
    gates are the first half of `b`'s rows, or with "interleaved" the even ones. `b` may also be
    `[gate, up]`. `limit` makes the result
    `activation(min(gate, limit)) * clamp(value, -limit, limit)`.

    Without a gate, a list for `b` gives a tuple of results, from one launch for up to four weights.
    `bias` and `out` are then lists too, and there is no residual.

    With `norm`, a gain of K values, each row of `a` first becomes
    `a / sqrt(mean(a ** 2) + norm_eps) * norm`, rounded once to its own type.

    `b` may be `Weights`; there is then no gradient. With a `format`, such as "fp8_block" or
    "mxfp4", `a` is quantised too.

    `epilogue` is a functor from `tdm.compile`, with the values of its members. It takes the place
    of `alpha`, the bias, the activation, the gate and the residual, and there is no gradient.
    If it stores its results itself, the call returns None.

    `overlap="weights"` promises that no kernel in flight writes `b`, which is then read early.
    `split_k` is an upper bound, and `table` a file from `tdm tune`, read once for each shape.
    """
    if type(alpha) is not float and not isinstance(alpha, (int, float, np.number)):
        raise TypeError(f"alpha is a {type(alpha).__name__}; it must be a number")
    if epilogue is not None:
        _check_epilogue(epilogue, alpha, bias, activation, gated, residual, out)
    # These are the fields of `Options`. A plain tuple is quicker to make.
    how = (
        split_k or 0,
        reduce or "",
        bool(batch_invariant),
        bool(clusters),
        "" if table is None else os.fspath(table),
        activation or "none",
        gated if type(gated) is str else "halves" if gated else "none",
        overlap or "launch",
        limit,
        format,
        False,
        out_dtype,
        float(alpha),
    )
    on_tensors = not isinstance(a, np.ndarray) and "torch" in sys.modules
    if norm is None and type(b) not in _problem.LISTS:
        run = (_torch or torch_support()).gemm if on_tensors else _launch.gemm
        return run(a, b, bias, residual, out, epilogue, how)
    if not isinstance(norm_eps, (int, float, np.number)):
        raise TypeError(f"norm_eps is a {type(norm_eps).__name__}; it must be a number")
    run = (_torch or torch_support()).fused_gemm if on_tensors else _launch.gemm
    rest = epilogue, how, None if norm is None else (norm, float(norm_eps))
    if type(b) not in _problem.LISTS:
        return run(a, b, bias, residual, out, *rest)
    if _problem.Options(*how).gate != "none":
        return run(a, gate_and_up(b, gated), _two_biases(bias), residual, out, *rest)
    return _several(run, a, b, bias, residual, out, rest)


def gate_and_up(b: Any, gated: Any) -> tuple[Any, Any]:
    if len(b) != 2 or gated not in (True, "halves"):
        raise TypeError(
            f"b is a list of {len(b)}, and gated is {gated!r}; give [gate, up] and True"
        )
    return b[0], b[1]


def _two_biases(bias: Any) -> tuple[Any, Any]:
    """One array holds the gate's bias and then the up projection's."""
    if type(bias) in _problem.LISTS and len(bias) == 2 and (bias[0] is None) == (bias[1] is None):
        return bias[0], bias[1]
    if bias is None:
        return None, None
    if type(bias) in _problem.LISTS:
        raise TypeError("bias must hold one for the gate and one for the up projection, or neither")
    size = bias.shape[-1] if getattr(bias, "ndim", 0) else 1
    return (bias, bias) if size == 1 else (bias[..., : size // 2], bias[..., size // 2 :])


def _several(run: Any, a: Any, b: Any, bias: Any, residual: Any, out: Any, rest: Any) -> Any:
    """Calls `run` for as many weights at a time as one launch takes."""
    b, epilogue, most = tuple(b), rest[0], _native.max_parts
    if not b or (epilogue is not None and len(b) > most):
        raise ValueError(
            f"b is a list of {len(b)}; it needs 1 or more, and with an epilogue 1 to 4"
        )
    if residual is not None:
        raise ValueError("a residual is given, which a call with several results cannot have")
    for name, given in ("bias", bias), ("out", out):
        if given is not None and (type(given) not in _problem.LISTS or len(given) != len(b)):
            raise TypeError(f"b is a list of {len(b)}; {name} must be such a list too, or None")
    if out is not None and len(b) > most:  # A later launch must not read what an earlier one wrote.
        rest = epilogue, _problem.with_out_dtype(_problem.Options(*rest[1]), a, out[0]), rest[2]
        pairs = list(zip(out, _several(run, a, b, bias, None, None, rest), strict=True))
        for c, result in pairs:
            _problem.check_out(c, result.shape, result.dtype)
        for c, result in pairs:
            c[...] = result
        return tuple(out)
    biases = (None,) * len(b) if bias is None else tuple(bias)
    results: list[Any] = []
    for i in range(0, len(b), most):
        if i + 1 == len(b):
            results.append(run(a, b[i], biases[i], None, out and out[0], *rest))
        else:
            some = b[i : i + most], biases[i : i + most]
            results += run(a, *some, None, out and tuple(out), *rest) or [None]
    return None if results[0] is None else tuple(results)


def _check_epilogue(
    epilogue: Any, alpha: Any, bias: Any, function: Any, gate: Any, add: Any, out: Any
) -> None:
    if not hasattr(epilogue, "for_gemm_on"):
        raise TypeError(
            f"epilogue is {epilogue!r}; it must be an epilogue from tdm.compile, called with the "
            "values of its members"
        )
    if alpha != 1 or bias is not None or function not in (None, "none") or gate or add is not None:
        raise ValueError(
            "an epilogue of your own replaces alpha, the bias, the activation, the gate and the "
            "residual; apply them in the functor"
        )
    if out is not None and epilogue.functor.stores_itself:
        raise ValueError("out is given, but the epilogue stores its results itself")
