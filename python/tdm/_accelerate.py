"""Puts a PyTorch model's linear layers on tdm."""

from collections.abc import Mapping
from typing import Any, TypeVar

from . import _problem
from ._weights import Weights

Model = TypeVar("Model")

# What Hugging Face's models call layers that read the same input.
_SHARING_AN_INPUT = (
    ("q_proj", "k_proj", "v_proj"),
    ("query", "key", "value"),
    ("q_lin", "k_lin", "v_lin"),
    ("gate_proj", "up_proj"),
)


def accelerate(
    model: Model,
    *,
    max_rows: int = 256,
    overlap: _problem.Overlap = "launch",
    weights: str | Mapping[str, Weights] | None = None,
) -> Model:
    """Swaps the model's linear layers for tdm's, in place, and returns the model.

    Query, key and value become one GEMM, and so do gate, up and their activation. A residual joins
    the GEMM before it. Parameters keep their identity and `state_dict` its keys. Call it after the
    model is on its device and in its type, or call it again then.

    A call stays with PyTorch if it has over `max_rows` rows, if weight rows are not aligned to
    16 bytes, if it is not in 16 bits, or if tdm has no kernels for its GPU. A model on the CPU runs
    on the simulator. `overlap="weights"` promises that no kernel in flight writes the weights.

    `weights` is a format to quantise the linear layers to, such as "mxfp4"; or `Weights` for some
    of them, by their names. Layers that already hold FP8 codes and scales need neither. All those
    always run on tdm, one by one, and their weights are frozen.
    """
    import torch

    from . import _fusion, _layers, _quantised_layers, _residual

    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"the model is a {type(model).__name__}; it must be a torch.nn.Module")
    if overlap not in _problem.OVERLAPS:
        raise ValueError(f"overlap is {overlap!r}; it must be 'none', 'launch' or 'weights'")
    if max_rows < 1:
        raise ValueError(f"max_rows is {max_rows}; it must be at least 1")
    _quantised_layers.swap_layers(model, weights, overlap)
    modules: list[Any] = list(model.modules())
    for module in modules:
        kind = type(module)
        # A subclass may compute something else, as a quantised layer does.
        if kind is torch.nn.Linear and module.weight.element_size() > 1:
            module.__class__ = _layers.Linear
        elif (kind.__module__, kind.__name__) == ("transformers.pytorch_utils", "Conv1D"):
            module.__class__ = _layers.Conv1D
        if isinstance(module, (_layers.Linear, _layers.Conv1D)):
            module.policy = _layers.Policy(max_rows, overlap)
    for module in modules:
        children = dict(module.named_children())
        for names in _SHARING_AN_INPUT:
            layers: list[Any] = [children.get(name) for name in names]
            if _layers.lay_side_by_side(layers):
                shared = _layers.SharedInput(layers)
                for layer in shared.layers:
                    layer.siblings = shared
        forward = vars(module).get("forward")
        if forward is not None and not isinstance(forward, _layers.StandInForward):
            continue
        if projections := _residual.find_projections(module):
            module.forward = _residual.ResidualForward(module, projections)
        elif pattern := _fusion.find_pattern(module):
            if pattern.value is not None:
                _layers.lay_side_by_side([children[pattern.first], children[pattern.value]])
            module.forward = _fusion.FusedForward(module, pattern)
    return model
