"""The layers with `Weights` that `tdm.accelerate` puts into a model."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from . import _layers, _problem, _torch
from ._gemm import gemm
from ._weights import Weights


def _forward(x: Any, weights: Weights, bias: Any, overlap: _problem.Overlap) -> Any:
    narrow = x if x.dtype in (torch.bfloat16, torch.float16) else x.bfloat16()
    return gemm(narrow, weights, bias, out_dtype=x.dtype, overlap=overlap)


class _WithGradient(torch.autograd.Function):
    """The weights are frozen. The input's gradient goes through their values, and is slow."""

    @staticmethod
    def forward(ctx: Any, x: Any, weights: Weights, bias: Any, overlap: _problem.Overlap) -> Any:
        ctx.weights = weights
        return _forward(x, weights, bias, overlap)

    @staticmethod
    def backward(ctx: Any, grad: Any) -> Any:
        values = torch.from_numpy(ctx.weights.dequantise()).to(grad)
        of_bias = grad.reshape(-1, len(values)).sum(0) if ctx.needs_input_grad[2] else None
        return grad @ values, None, of_bias, None


def _product(x: Any, weights: Weights, bias: Any, overlap: _problem.Overlap) -> Any:
    run = _WithGradient.apply if _torch.needs_gradient(x, bias) else _forward
    return run(x, weights, bias, overlap)


class QuantisedLinear(nn.Module):
    """Takes the place of an `nn.Linear`, and keeps no other copy of its weight.

    Its `state_dict` has the same keys, with the dequantised values.
    """

    def __init__(self, layer: Any, weights: Weights, overlap: _problem.Overlap) -> None:
        super().__init__()
        self.out_features, self.in_features = layer.out_features, layer.in_features
        self.bias, self.overlap = layer.bias, overlap
        # An empty tensor follows `model.to()`, and shows the model's own code a device and a type.
        self.register_buffer("weight", layer.weight.detach().new_empty(0), persistent=False)
        self._take(weights)

    def _take(self, weights: Weights) -> None:
        if weights.shape != (self.out_features, self.in_features):
            raise ValueError(
                f"the weights have shape {weights.shape}; "
                f"the layer needs {self.out_features, self.in_features}"
            )
        repack = self.weight.dtype != torch.float16
        self.weights = weights.to(self.weight.device, repack=repack)

    def forward(self, input: Any) -> Any:
        return _product(input, self.weights, self.bias, self.overlap)

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, {self.weights.format}"

    def _apply(self, *arguments: Any, **keywords: Any) -> Any:
        super()._apply(*arguments, **keywords)
        self._take(self.weights)
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        destination[prefix + "weight"] = torch.from_numpy(self.weights.dequantise()).to(
            self.weight.dtype
        )
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(self, state: Any, prefix: str, *rest: Any) -> None:
        if prefix + "weight" in state:
            self._take(Weights.quantise(state.pop(prefix + "weight"), self.weights.format))
        else:
            rest[2].append(prefix + "weight")
        super()._load_from_state_dict(state, prefix, *rest)


class Fp8Forward(_layers.StandInForward):
    """Stands in for the `forward` of a linear layer that holds FP8 codes and their scales.

    It multiplies the module's own tensor of codes, and reads the scales again when they change.
    """

    def __init__(self, module: Any, overlap: _problem.Overlap) -> None:
        self.module, self.overlap = module, overlap
        self._read()

    def _tensors(self) -> dict[str, Any]:
        return {
            **dict(self.module.named_parameters(recurse=False)),
            **dict(self.module.named_buffers(recurse=False)),
        }

    def _state(self) -> list[tuple[int, int]]:
        return [
            (t.data_ptr(), -1 if t.is_inference() else t._version) for t in self._tensors().values()
        ]

    def _read(self) -> None:
        named = {f"layer.{name}": tensor for name, tensor in self._tensors().items()}
        read = Weights.from_tensors(
            named, "layer.weight", block=getattr(self.module, "block_size", None)
        )
        codes = self.module.weight.detach().view(torch.uint8).contiguous()
        self.weights = Weights(
            read.format,
            read.shape,
            codes.numpy() if codes.is_cpu else codes,
            read.scales,
            read.factors,
        )
        self.state = self._state()

    def __call__(self, input: Any) -> Any:
        if self._state() != self.state:
            self._read()
        return _product(input, self.weights, self.module.bias, self.overlap)


def swap_layers(
    model: Any, weights: str | Mapping[str, Weights] | None, overlap: _problem.Overlap
) -> None:
    """Nothing is changed unless every layer that was asked for can be."""
    modules = dict(model.named_modules())
    plain = {
        name: each
        for name, each in modules.items()
        if name and type(each) in (nn.Linear, _layers.Linear) and each.weight.element_size() > 1
    }
    if isinstance(weights, str):
        # A weight that is tied to an embedding would stay in memory anyway.
        tied = {id(each.weight) for each in modules.values() if isinstance(each, nn.Embedding)}
        weights = {
            name: Weights.quantise(each.weight, weights)
            for name, each in plain.items()
            if id(each.weight) not in tied
        }
    for name in weights or {}:
        if name not in plain:
            raise ValueError(
                f"weights names {name!r}; it must be the name of an nn.Linear within the model"
            )
    swapped = {
        name: QuantisedLinear(plain[name], each, overlap) for name, each in (weights or {}).items()
    }
    forwards = [
        Fp8Forward(each, overlap)
        for each in modules.values()
        if isinstance(each, nn.Linear) and each.weight.dtype == torch.float8_e4m3fn
    ]
    for name, layer in swapped.items():
        model.set_submodule(name, layer)
    for forward in forwards:
        forward.module.forward = forward
