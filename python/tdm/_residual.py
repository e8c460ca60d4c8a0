"""Moves a transformer layer's residual additions into the GEMMs before them.

The layer's own `forward` still runs. While it does, a projection whose result is only ever added to
something returns a `PendingProduct`, and the addition then launches the GEMM. Such projections are
found in the source of the two `forward` methods, since `torch.fx` cannot trace attention.
"""

import ast
import functools
import inspect
import itertools
import textwrap
from typing import Any

import torch

from . import _layers


def _statements(kind: Any) -> list[ast.stmt]:
    """The body of the class's `forward`, or nothing if its source is not to be had."""
    try:
        function = ast.parse(textwrap.dedent(inspect.getsource(kind.forward))).body[0]
    except (OSError, TypeError, SyntaxError):
        return []
    return function.body if isinstance(function, ast.FunctionDef) else []


def _first_name(node: Any) -> str | None:
    """`x`, for both `x` and `x, y`."""
    first = node.elts[0] if isinstance(node, ast.Tuple) and node.elts else node
    return first.id if isinstance(first, ast.Name) else None


def _child_called(node: Any, body: list[ast.stmt]) -> str | None:
    """`child`, for `self.child(...)`, if the body calls it nowhere else."""
    match node:
        case ast.Call(func=ast.Attribute(value=ast.Name(id="self"), attr=child)):
            source = "\n".join(map(ast.unparse, body))
            return child if source.count(f"self.{child}(") == 1 else None
    return None


@functools.cache
def _added_children(kind: Any) -> list[str]:
    """The children that are used as in `x = self.child(...)` and, straight after, `x = r + x`."""
    body, found = _statements(kind), []
    for pair in itertools.pairwise(body):
        match pair:
            case (
                ast.Assign(targets=[target], value=call),
                ast.Assign(
                    targets=[ast.Name(id=total)],
                    value=ast.BinOp(ast.Name(), ast.Add(), ast.Name(id=term)),
                ),
            ) if _first_name(target) == total == term and (child := _child_called(call, body)):
                found.append(child)
    return found


@functools.cache
def _returned_child(kind: Any) -> str | None:
    """The child whose result `forward` returns at once, alone or first in a tuple."""
    body = _statements(kind)
    match body:
        case [*_, ast.Assign(targets=[ast.Name(id=name)], value=call), ast.Return(value=result)]:
            if _first_name(result) == name:
                return _child_called(call, body)
    match body:
        case [*_, ast.Return(value=result)]:
            return _child_called(result, body)
    return None


def find_projections(module: Any) -> list[tuple[str, str]]:
    """The names of each child whose result is added to a residual, and of its last linear layer."""
    children = dict(module.named_children())
    if not any(
        type(each) is _layers.Linear for child in children.values() for each in child.children()
    ):
        return []
    kinds: dict[str, Any] = {name: type(each) for name, each in [("", module), *children.items()]}
    blocks = [name for name in _added_children(kinds[""]) if name in children]
    pairs = [(name, _returned_child(kinds[name])) for name in blocks]
    return [(name, last) for name, last in pairs if last in children[name]._modules and last]


class ResidualForward(_layers.StandInForward):
    """Stands in for a module's `forward`, and runs it with its projections deferred."""

    def __init__(self, module: Any, projections: list[tuple[str, str]]) -> None:
        self.module, self.projections = module, projections

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        forward = type(self.module).forward
        if torch.compiler.is_compiling() or torch.is_grad_enabled():
            return forward(self.module, *arguments, **keywords)
        deferred = []
        for name, last in self.projections:
            block = self.module._modules[name]
            layer = block._modules.get(last)
            if layer is not None and not _layers.is_hooked(block) and not _layers.is_hooked(layer):
                deferred.append(layer)
        token = _layers.deferred_layers.set(deferred)
        try:
            return forward(self.module, *arguments, **keywords)
        finally:
            _layers.deferred_layers.reset(token)
