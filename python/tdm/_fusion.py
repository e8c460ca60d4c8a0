"""Finds a module that starts with a linear layer and an activation, and runs them as one GEMM.

The module's `forward` is traced with `torch.fx`, so the match rests on what it computes and not on
the names of its class or its children.
"""

import inspect
import operator
from typing import Any, NamedTuple

import torch
from torch import fx, nn

from . import _layers
from ._gemm import gemm

# PyTorch's and Hugging Face's activations, by the names of their classes.
_ACTIVATIONS = {
    "ReLU": "relu",
    "SiLU": "silu",
    "SiLUActivation": "silu",
    "GELUActivation": "gelu",
    "GELUTanh": "gelu_tanh",
    "NewGELUActivation": "gelu_tanh",
    "PytorchGELUTanh": "gelu_tanh",
}


def _activation_of(module: Any) -> str | None:
    kind = type(module)
    if kind is nn.GELU:
        return "gelu_tanh" if module.approximate == "tanh" else "gelu"
    known = kind.__module__ in ("torch.nn.modules.activation", "transformers.activations")
    return _ACTIVATIONS.get(kind.__name__) if known else None


class Pattern(NamedTuple):
    """`tail(activation(first(x)))`, or `tail(activation(first(x)) * value(x))`, by child name."""

    first: str
    activation: str
    value: str | None
    tail: tuple[str, ...]


class _ChildTracer(fx.Tracer):
    def is_leaf_module(self, module: Any, name: str) -> bool:
        return True


def _match(module: Any) -> Pattern | None:
    try:
        graph = _ChildTracer().trace(module)
    except Exception:  # Tracing runs the model's own code on proxies, which may raise anything.
        return None
    x, *steps, output = graph.nodes

    def is_child_call(node: Any) -> bool:
        return bool(
            isinstance(node, fx.Node)
            and node.op == "call_module"
            and node.target in module._modules
            and len(node.args) == 1
            and not node.kwargs
        )

    def is_activated_input(node: Any) -> bool:
        return (
            is_child_call(node)
            and _activation_of(module._modules[node.target]) is not None
            and is_child_call(node.args[0])
            and node.args[0].args[0] is x
        )

    node = output.args[0]
    tail: list[str] = []
    while is_child_call(node) and not is_activated_input(node):
        tail.insert(0, node.target)
        node = node.args[0]
    value = None
    if isinstance(node, fx.Node) and node.target is operator.mul:
        node, value = node.args if is_activated_input(node.args[0]) else reversed(node.args)
        if not is_child_call(value) or value.args[0] is not x:
            return None
    # A step that the pattern does not account for may have side effects.
    if not is_activated_input(node) or len(steps) != len(tail) + (2 if value is None else 4):
        return None
    return Pattern(
        node.args[0].target, node.target, None if value is None else value.target, tuple(tail)
    )


def find_pattern(module: Any) -> Pattern | None:
    """The pattern that the module follows both in training and in evaluation, if there is one."""
    if not any(_activation_of(child) for child in module.children()):
        return None
    if len(inspect.signature(type(module).forward).parameters) != 2:
        return None
    found, training = set(), module.training
    for module.training in (False, True):
        found.add(_match(module))
    module.training = training
    return found.pop() if len(found) == 1 else None


class FusedForward(_layers.StandInForward):
    """Stands in for a module's `forward`. Whenever it cannot fuse, the module's own code runs."""

    def __init__(self, module: Any, pattern: Pattern) -> None:
        self.module, self.pattern = module, pattern

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        x = self._fused(arguments[0]) if len(arguments) == 1 and not keywords else None
        if x is None:
            return type(self.module).forward(self.module, *arguments, **keywords)
        for name in self.pattern.tail:
            x = self.module._modules[name](x)
        return x

    def _fused(self, x: Any) -> Any:
        children, pattern = self.module._modules, self.pattern
        layers = [children[name] for name in (pattern.first, pattern.value) if name is not None]
        activation: Any = _activation_of(children[pattern.activation])
        if any(_layers.is_hooked(each) for each in (*layers, children[pattern.activation])):
            return None
        # An adapter may have taken a layer's place since the pattern was found.
        if activation is None or any(
            type(each) not in (_layers.Linear, _layers.Conv1D) for each in layers
        ):
            return None
        first = layers[0]
        weight = first.weight_as_nk()
        if torch.is_grad_enabled() and (x.requires_grad or weight.requires_grad):
            return None
        if not first.policy.takes(x, weight):
            return None
        if pattern.value is None:
            return gemm(x, weight, first.bias, activation=activation, overlap=first.policy.overlap)
        if weight.shape != layers[1].weight.shape or type(first) is not _layers.Linear:
            return None
        return _layers.joined_gemm(x, layers, activation=activation, gated=True)
