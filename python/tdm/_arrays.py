"""What the quantised GEMM and the experts need of NumPy arrays and of PyTorch tensors alike."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _problem
from ._weights import Weights


class Buffers(NamedTuple):
    """The memory of one call, in the order in which the native module takes it."""

    a: Any
    b: Any
    bias: Any
    residual: Any
    b_scales: Any = None
    a_factor: Any = None
    b_factor: Any = None
    ids: Any = None
    gates: Any = None
    c: Any = None
    a_codes: Any = None
    a_scales: Any = None
    workspace: Any = None

    def addresses(self) -> list[tuple[int, int]]:
        return [
            (0, 0)
            if each is None or each.nbytes == 0
            else (
                each.ctypes.data if isinstance(each, np.ndarray) else each.data_ptr(),
                each.nbytes,
            )
            for each in self
        ]


def require_like(first: Any, first_name: str, **others: Any) -> None:
    """Raises unless all are of one kind and on one device. `Weights` go with either kind."""
    is_array = isinstance(first, np.ndarray)
    if not is_array and not hasattr(first, "data_ptr"):
        raise TypeError(
            f"{first_name} is a {type(first).__name__}; it must be an array or a tensor"
        )
    device = "cpu" if is_array else str(first.device)
    if not device.startswith(("cpu", "cuda")):
        raise ValueError(f"{first_name} is on {device}; it must be on a GPU or the CPU")
    for name, each in others.items():
        if each is None:
            continue
        if not isinstance(each, Weights) and not (
            isinstance(each, np.ndarray) if is_array else hasattr(each, "data_ptr")
        ):
            raise TypeError(
                f"{name} is a {type(each).__name__}; give all NumPy arrays or all PyTorch tensors"
            )
        if not isinstance(each, np.ndarray) and str(each.device) != device:
            raise ValueError(f"{name} is on {each.device} and {first_name} on {device}; move one")


def dense(x: Any, shape: Sequence[int] | None = None, dtype: Any = None) -> Any:
    """`x` with no gaps, broadcast to a shape and converted if those are given. None stays None."""
    if x is None:
        return None
    if isinstance(x, np.ndarray):
        return np.require(x if shape is None else np.broadcast_to(x, shape), dtype, ["C", "A"])
    x = x if shape is None or x.shape == shape else x.expand(shape)
    return (x if dtype is None else x.to(dtype)).contiguous()


def empty(like: Any, shape: Sequence[int], dtype: Any) -> Any:
    return (
        np.empty(shape, dtype)
        if isinstance(like, np.ndarray)
        else like.new_empty(shape, dtype=dtype)
    )


def scratch(like: Any, nbytes: int) -> Any:
    """`like` has 16-bit elements."""
    return empty(like, ((nbytes + 1) // 2,), like.dtype) if nbytes else None


def type_of(x: Any) -> str:
    return "f32" if x is None else _problem.type_name(x.dtype)


def needs_gradient(*tensors: Any) -> bool:
    if not any(getattr(each, "requires_grad", False) for each in tensors):
        return False
    import torch

    return bool(torch.is_grad_enabled())


def deliver(result: Any, out: Any) -> Any:
    if out is None:
        return result
    out[...] = result
    return out


@contextlib.contextmanager
def on_device_of(x: Any) -> Iterator[tuple[str, int, int]]:
    """Makes it the current device, and gives its backend, its number and its current stream."""
    if isinstance(x, np.ndarray) or not x.is_cuda:
        yield "sim", 0, 0
        return
    import torch

    ordinal = x.get_device()
    with torch.cuda.device(ordinal):
        yield (
            "amd" if torch.version.hip else "nvidia",
            ordinal,
            torch._C._cuda_getCurrentRawStream(ordinal),
        )
