"""The GEMM as the PyTorch operator `torch.ops.tdm.gemm_out`."""

from typing import Any

import ml_dtypes
import torch

from . import _numpy, _problem

_library = torch.library.Library("tdm", "DEF")
_library.define(
    "gemm_out(Tensor a, Tensor b, Tensor? bias, Tensor(c!) out, int split_k, str reduce, "
    "bool batch_invariant, bool clusters, str table) -> ()"
)


def _matrix(name: str, tensor: torch.Tensor, batched: bool) -> tuple[int, int, int]:
    """Its address, pitch and batch pitch. Leading dimensions count as rows unless `batched`."""
    try:
        view = tensor if batched or tensor.dim() == 2 else tensor.view(-1, tensor.shape[-1])
    except RuntimeError:
        view = None
    if view is None or (view.shape[-1] > 1 and view.stride(-1) != 1):
        raise ValueError(
            f"{name} has strides {tensor.stride()}; its rows must be contiguous and evenly "
            "spaced, which .contiguous() makes them"
        )
    pitch = view.stride(-2) if view.shape[-2] > 1 else view.shape[-1]
    return view.data_ptr(), pitch, view.stride(0) if batched else 0


def _extent(tensor: torch.Tensor) -> range:
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return range(tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.element_size())


def _refuse_overlap(out: torch.Tensor, *inputs: torch.Tensor | None) -> None:
    storage = out.untyped_storage().data_ptr()
    for each in inputs:
        if each is not None and each.untyped_storage().data_ptr() == storage:
            read, written = _extent(each), _extent(out)
            if read.start < written.stop and written.start < read.stop:
                raise ValueError("out overlaps an input; give it memory of its own")


def _on_gpu(
    a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor | None, out: torch.Tensor, *options: Any
) -> None:
    if out.numel() == 0:
        return
    batched = b.dim() == 3
    batch = b.shape[0] if batched else 1
    n, k = b.shape[-2:]
    matrices = _matrix("a", a, batched), _matrix("b", b, batched), _matrix("out", out, batched)
    if bias is not None and not bias.is_contiguous():
        raise ValueError(f"bias has stride {bias.stride(0)}; it must be contiguous")
    _refuse_overlap(out, a, b, bias)
    ordinal = a.device.index
    with torch.cuda.device(ordinal):
        product = _problem.plan(
            "amd" if torch.version.hip else "nvidia",
            ordinal,
            (out.numel() // n // batch, n, k, batch),
            _problem.type_name(a.dtype),
            _problem.type_name(out.dtype),
            _problem.Options(*options),
        )
        size = product.workspace_bytes
        scratch = torch.empty(size, dtype=torch.uint8, device=a.device) if size else None
        product.run(
            ordinal,
            *matrices,
            0 if bias is None else bias.data_ptr(),
            "f32" if bias is None else _problem.type_name(bias.dtype),
            0 if scratch is None else scratch.data_ptr(),
            torch.cuda.current_stream().cuda_stream,
        )


def _as_array(tensor: torch.Tensor) -> Any:
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return tensor.detach().numpy()


def _on_simulator(
    a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor | None, out: torch.Tensor, *options: Any
) -> None:
    target = _as_array(out)
    added = None if bias is None else _as_array(bias)
    how = _problem.Options(*options)
    target[...] = _numpy.simulate(_as_array(a), _as_array(b), added, target.dtype, how)


_library.impl("gemm_out", _on_gpu, "CUDA")
_library.impl("gemm_out", _on_simulator, "CPU")
torch.library.register_fake("tdm::gemm_out", lambda *arguments: None, lib=_library)


def gemm(a: Any, b: Any, bias: Any, out: Any, out_dtype: Any, how: _problem.Options) -> Any:
    for name, each in (("b", b), ("bias", bias), ("out", out)):
        if each is not None and each.device != a.device:
            raise ValueError(f"{name} is on {each.device} and a on {a.device}; move one")
    if a.device.type not in ("cpu", "cuda", "meta"):
        raise ValueError(f"a is on {a.device}; it must be on a GPU or the CPU")
    if not isinstance(out_dtype, torch.dtype):
        raise TypeError(f"out_dtype is {out_dtype!r}; with tensors it must be a torch.dtype")
    _problem.check(a, b, bias, out, _problem.type_name(out_dtype))
    if torch.is_grad_enabled() and any(
        t is not None and t.requires_grad for t in (a, b, bias, out)
    ):
        raise RuntimeError("tdm.gemm has no gradient; call it under torch.no_grad()")
    if out is None:
        out = a.new_empty(_problem.result_shape(a.shape, b.shape), dtype=out_dtype)
    torch.ops.tdm.gemm_out(a, b, bias, out, *how)
    return out
