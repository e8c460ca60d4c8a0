"""The GEMM of a mixture-of-experts layer."""

import functools
from typing import Any, Literal, TypeVar

import numpy as np

from . import _arrays, _native, _problem, _quantised
from ._weights import Weights

Array = TypeVar("Array")

_plan = functools.lru_cache(maxsize=4096)(_native.ExpertsPlan)


def experts(
    x: Array,
    w: Array | Weights,
    ids: Array,
    gates: Array | None = None,
    bias: Array | None = None,
    out: Array | None = None,
    *,
    out_dtype: Any = None,
    split_k: int | None = None,
    batch_invariant: bool = False,
    alpha: float = 1.0,
    activation: _problem.Activation | None = None,
    residual: Array | None = None,
    gated: bool | Literal["halves", "interleaved"] = False,
    overlap: _problem.Overlap = "launch",
) -> Array:
    """`y[t, j] = activation(alpha * x[t] @ w[e].T + bias[e])`, where `e` is `ids[t, j]`.

    `x` is `[T, K]`, or `[T, k, K]` as a layer's first call returns it. `w` is `[E, N, K]`: either
    `Weights`, or of `x`'s type and then perhaps the transpose of `[E, K, N]`. `ids` is `[T, k]`, of
    int32 or int64, with -1 for no expert, which gives zeros. `bias` is `[E, N]` or `[N]`.

    With `gates` of `[T, k]`, the result is `[T, N]`: the sum over j of `gates[t, j] * y[t, j]`, in
    order and in float32, plus `residual`. The other keywords are those of `gemm`.

    On a GPU the host never reads the ids, so a graph can be replayed with others, and one that
    names no expert counts as -1. On the CPU such an id is refused. There is no gradient.
    """
    how = _problem.options(split_k, None, batch_invariant, True, None, activation, gated, overlap)
    result: Array = _problem.outside_compiler(_run)(
        x, w, ids, gates, bias, out, residual, float(alpha), out_dtype, how
    )
    return result


def _require_shape(name: str, given: Any, *shapes: tuple[int, ...]) -> None:
    if given is not None and tuple(given.shape) not in shapes:
        raise ValueError(
            f"{name} has shape {tuple(given.shape)}; it must be {' or '.join(map(str, shapes))}"
        )


def _require_type(name: str, given: Any, *types: str) -> None:
    if given is not None and _arrays.type_of(given) not in types:
        raise TypeError(f"{name} is {given.dtype}; it must be {' or '.join(types)}")


def _require_known_ids(ids: Any, count: int) -> None:
    values = np.asarray(ids)
    for token, choice in np.argwhere((values < -1) | (values >= count))[:1]:
        raise ValueError(
            f"ids[{token}, {choice}] is {values[token, choice]}; "
            f"it must be 0 to {count - 1} for these {count} experts, or -1 for none"
        )


def _run(
    x: Any,
    w: Any,
    ids: Any,
    gates: Any,
    bias: Any,
    out: Any,
    residual: Any,
    alpha: float,
    out_dtype: Any,
    how: _problem.Options,
) -> Any:
    _arrays.require_like(x, "x", w=w, ids=ids, gates=gates, bias=bias, out=out, residual=residual)
    if _arrays.needs_gradient(x, w, gates, bias, residual, out):
        raise RuntimeError("tdm.experts has no gradient; use torch.no_grad()")
    if len(w.shape) != 3 or len(ids.shape) != 2:
        raise ValueError(
            f"w has shape {tuple(w.shape)} and ids {tuple(ids.shape)}; "
            "they must be [E, N, K] and [T, k]"
        )
    (count, n, k), (tokens, top_k) = w.shape, ids.shape
    columns = _problem.result_shape((k,), (n, k), how.gate)[-1]
    shape = (tokens, top_k, columns) if gates is None else (tokens, columns)
    dtype = (x if out is None else out).dtype if out_dtype is None else out_dtype
    dtype = np.dtype(dtype) if isinstance(x, np.ndarray) else dtype
    output = _problem.type_name(dtype)
    if residual is not None and gates is None:
        raise ValueError("a residual needs gates: it is added to their sum")
    for name, given, shapes, types in (
        ("x", x, [(tokens, k), (tokens, top_k, k)], ("bf16", "f16")),
        ("ids", ids, [(tokens, top_k)], ("int32", "int64")),
        ("gates", gates, [(tokens, top_k)], ("bf16", "f16", "f32")),
        ("bias", bias, [(count, n), (n,)], ("bf16", "f16", "f32")),
        ("residual", residual, [shape], (output,)),
        ("out", out, [shape], (output,)),
    ):
        _require_shape(name, given, *shapes)
        _require_type(name, given, *types)

    if isinstance(w, Weights):
        format, layout = _quantised.format_for(x, w, None), "repacked" if w.repacked else "nk"
        codes, scales, factors = w.codes, w.scales, w.factors
    else:
        format, scales, factors = _arrays.type_of(x), None, None
        _require_type("w", w, format)
        strides = w.strides if isinstance(w, np.ndarray) else w.stride()
        layout = "kn" if min(n, k) > 1 and strides[1] < strides[2] else "nk"
        codes = _arrays.dense(w.swapaxes(1, 2) if layout == "kn" else w)
    with _arrays.on_device_of(x) as (device, ordinal, stream):
        if device == "sim":
            _require_known_ids(ids, count)
        sizes = tokens, top_k, count, n, k
        plan = _plan(
            device,
            ordinal,
            sizes,
            format,
            output,
            layout,
            how.gate,
            x.ndim == 3,
            gates is not None,
            how.split_k,
            how.batch_invariant,
            how.overlap,
        )
        y = _arrays.empty(x, shape, dtype)
        buffers = _arrays.Buffers(
            _arrays.dense(x),
            codes,
            _arrays.dense(bias),
            _arrays.dense(residual),
            scales,
            b_factor=factors,
            ids=_arrays.dense(ids),
            gates=_arrays.dense(gates),
            c=y,
            workspace=_arrays.scratch(x, plan.workspace_bytes),
        )
        if tokens != 0:
            plan.run(
                buffers.addresses(),
                _arrays.type_of(gates),
                _arrays.type_of(bias),
                how.activation,
                alpha,
                stream,
            )
    return _arrays.deliver(y, out)
