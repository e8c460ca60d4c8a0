"""The layers that `tdm.accelerate` puts into a model."""

import functools
import inspect
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import torch
from torch import nn

from . import _problem, _torch
from ._gemm import gemm


class Policy(NamedTuple):
    max_rows: int
    overlap: _problem.Overlap

    def takes(self, x: Any, weight: Any) -> bool:
        """Whether tdm can multiply these, and is expected to be the faster. `weight` is [N, K]."""
        dtype = weight.dtype
        if torch._C._is_any_autocast_enabled() and torch.is_autocast_enabled(x.device.type):
            fits = torch.float64 not in (dtype, x.dtype)
        else:
            fits = x.dtype == dtype and dtype in (torch.bfloat16, torch.float16)
        # Rows that are not aligned to 16 bytes miss the copy engine's fast path on Hopper.
        depth = weight.shape[1]
        aligned = depth % 8 == 0 and max(weight.stride()) % 8 == 0
        return bool(
            fits
            and aligned
            and 0 < x.numel() <= self.max_rows * depth
            and x.layout == weight.layout == torch.strided
            and not x.is_nested
            and (x.is_cpu or (x.is_cuda and _has_kernels(x.get_device())))
        )


_supported_gpus: dict[int, bool] = {}


def _has_kernels(ordinal: int) -> bool:
    if ordinal not in _supported_gpus:
        gpu = torch.cuda.get_device_properties(ordinal)
        _supported_gpus[ordinal] = (
            gpu.gcnArchName.startswith("gfx1250") if torch.version.hip else gpu.major == 9
        )
    return _supported_gpus[ordinal]


def is_hooked(module: Any) -> bool:
    """Whether something expects to see the module called, and to see its real result."""
    everywhere = nn.modules.module
    forward = vars(module).get("forward")
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or everywhere._global_forward_hooks
        or everywhere._global_forward_pre_hooks
        or (forward is not None and not isinstance(forward, StandInForward))
    )


class StandInForward:
    """The base of what `tdm.accelerate` puts in the place of a module's `forward`."""

    module: Any

    @property
    def __signature__(self) -> inspect.Signature:
        """Hugging Face reads the signature of `forward` to choose what to pass."""
        return inspect.signature(type(self.module).forward.__get__(self.module))


# The layers that return a `PendingProduct` in this thread, for now.
deferred_layers: ContextVar[Sequence[Any]] = ContextVar("deferred_layers", default=())


class PendingProduct:
    """A linear layer's result that is about to be added to a tensor, which can then be fused."""

    def __init__(self, layer: "Linear", x: Any) -> None:
        self.layer, self.x = layer, x

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, arguments: Any, keywords: Any = None
    ) -> Any:
        """PyTorch calls this for `residual + pending`."""
        residual, pending = arguments
        layer, x = pending.layer, pending.x
        product = functools.partial(gemm, x, layer.weight, layer.bias, overlap=layer.policy.overlap)
        if (
            function.__name__ in ("add", "__add__")
            and residual.shape == (*x.shape[:-1], layer.out_features)
            and (residual.dtype, residual.device) == (x.dtype, x.device)
        ):
            return product(residual=residual)
        return function(residual, product())


class Linear(nn.Linear):
    """An `nn.Linear` that runs on tdm where that pays."""

    policy: Policy
    siblings: "SharedInput | None" = None

    def weight_as_nk(self) -> Any:
        return self.weight

    def forward(self, input: Any) -> Any:
        weight = self.weight
        if not self.policy.takes(input, weight):
            return nn.functional.linear(input, weight, self.bias)
        if self.siblings is not None:
            shared = self.siblings.result_for(self, input)
            if shared is not None:
                return shared
        if not torch.compiler.is_compiling() and self in deferred_layers.get():
            return PendingProduct(self, input)
        return gemm(input, weight, self.bias, overlap=self.policy.overlap)


class Conv1D(nn.Module):
    """Stands in for the linear layer of GPT-2, whose weight is [K, N]."""

    policy: Policy

    def weight_as_nk(self) -> Any:
        return self.weight.T

    def forward(self, x: Any) -> Any:
        weight = self.weight.T
        if not self.policy.takes(x, weight):
            return nn.functional.linear(x, weight, self.bias)
        return gemm(x, weight, self.bias, overlap=self.policy.overlap)


def lay_side_by_side(layers: Sequence[Any]) -> bool:
    """Moves the layers' weights into one tensor, and their biases into another, if they match.

    Each parameter stays the same object, and becomes a view of its rows.
    """

    def traits(layer: Any) -> Any:
        weight, bias = layer.weight, layer.bias
        return weight.shape[1], weight.dtype, weight.device, None if bias is None else bias.dtype

    if (
        any(type(each) is not Linear or type(each.weight) is not nn.Parameter for each in layers)
        or len({traits(each) for each in layers}) != 1
        or len({id(each.weight) for each in layers}) != len(layers)
    ):
        return False
    for name in ("weight", "bias"):
        parts = [getattr(each, name) for each in layers]
        if parts[0] is not None and _adjacent(parts) is None:
            whole = torch.cat([each.detach() for each in parts])
            for each, rows in zip(parts, whole.split([len(p) for p in parts]), strict=True):
                each.data = rows
    return True


def _adjacent(parts: Sequence[Any]) -> Any:
    """One view of tensors that lie one after another in the same storage, or None.

    This is found anew on every call, so that `model.to()` or a new parameter is never missed.
    """
    first = parts[0]
    end, rows = first.data_ptr(), 0
    for each in parts:
        if each is None or each.data_ptr() != end or not each.is_contiguous():
            return None
        end += each.nbytes
        rows += each.shape[0]
    storage = first.untyped_storage()
    if end > storage.data_ptr() + storage.nbytes():
        return None
    return first.as_strided((rows, *first.shape[1:]), first.stride())


def joined_gemm(x: Any, layers: Sequence[Any], **epilogue: Any) -> Any:
    """One GEMM for layers that lie side by side, or None if they have to run one by one."""
    weights, biases = [each.weight for each in layers], [each.bias for each in layers]
    pairs = zip(weights, biases, strict=True)
    if not all(_torch.is_unobserved(x, weight, bias) for weight, bias in pairs):
        return None
    weight, bias = _adjacent(weights), None if biases[0] is None else _adjacent(biases)
    if weight is None or (bias is None and any(each is not None for each in biases)):
        return None
    return gemm(x, weight, bias, overlap=layers[0].policy.overlap, **epilogue)


class SharedInput:
    """Layers that are called one after another on the same input, such as query, key and value.

    The first to be called computes all their results, and the others collect theirs. So the code of
    the module that owns them does not change.
    """

    def __init__(self, layers: Sequence[Linear]) -> None:
        self.layers = list(layers)
        self.pending: tuple[Any, int, dict[Linear, Any]] | None = None
        self.pays = True

    def result_for(self, layer: Linear, x: Any) -> Any:
        """The layer's result, or None if it has to compute that itself."""
        if torch.compiler.is_compiling() or not self.pays:
            return None
        version = -1 if x.is_inference() else x._version
        pending = self.pending
        if pending is None:
            whole = joined_gemm(x, self.layers)
            if whole is None:
                return None
            parts = whole.split_with_sizes([each.out_features for each in self.layers], -1)
            pending = self.pending = x, version, dict(zip(self.layers, parts, strict=True))
        source, source_version, results = pending
        result = results.pop(layer, None) if source is x and source_version == version else None
        if result is None:
            self.pays = False  # They do not share an input after all, as in cross-attention.
        if result is None or not results:
            self.pending = None
        return result
