"""`tdm.compile`: the functions and the epilogues that a user's own file exports."""

import math
import os
import re
import sys
import types
import weakref
from typing import Any, NamedTuple

import numpy as np

from . import _arrays, _gemm, _native

_CPP_TYPES = {
    "bf16": "tdm::bf16",
    "f16": "tdm::f16",
    "f32": "float",
    "float64": "double",
    "bool": "bool",
    "float8_e4m3fn": "tdm::fp8_e4m3",
    "float8_e5m2": "tdm::fp8_e5m2",
    "float8_e8m0fnu": "tdm::scale_e8m0",
    **{f"{u}int{bits}": f"std::{u}int{bits}_t" for u in ("", "u") for bits in (8, 16, 32, 64)},
}

#: Exports that were made before PyTorch was imported. `_torch` gives them their operators.
made_before_torch: "weakref.WeakSet[Export]" = weakref.WeakSet()


def compile(path: str | os.PathLike[str], /, **definitions: Any) -> Any:
    """Compiles a `.hip` file, or finds it in the cache, and returns what it exports.

    The result has an attribute for each `TDM_EXPORT` and `TDM_EXPORT_EPILOGUE` in the file. A
    function takes PyTorch tensors on a GPU, where it runs on the current stream. With CPU tensors
    or NumPy arrays it runs on the simulator. An epilogue takes the values of its members, and gives
    what `tdm.gemm(..., epilogue=...)` takes.

    Each definition becomes a macro. An int, a float or a bool becomes that literal, a str becomes
    a string literal, and a dtype becomes its C++ type.
    """
    lines = {name: _definition(name, value) for name, value in sorted(definitions.items())}
    # Those such as TDM_CHECKED are meant for tdm's own headers.
    settings = "".join(lines.pop(name) for name in list(lines) if name.startswith("TDM_"))
    file = _native.File(os.path.abspath(path), settings, "".join(lines.values()))
    backend = _native.default_backend()
    exports = {each.name: Export(file, backend, each) for each in reversed(file.load(backend))}
    if not exports:
        raise ValueError(f"{path} exports nothing; name its functions with TDM_EXPORT")
    return types.SimpleNamespace(**exports)


def _definition(name: str, value: Any) -> str:
    if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f"a definition is named {name!r}; it must be a C++ identifier")
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, type) and issubclass(value, np.generic):
        value = np.dtype(value)
    if isinstance(value, bool):
        literal = "true" if value else "false"
    elif isinstance(value, int | float):
        if not (abs(value) < 2**63 if isinstance(value, int) else math.isfinite(value)):
            raise ValueError(f"{name} is {value}; it must be finite, and fit in 64 bits")
        number = int(value) if isinstance(value, int) else float(value)
        literal = f"({number})" if str(number).startswith("-") else str(number)
    elif isinstance(value, str):
        # With every byte escaped, no text can end the literal.
        literal = '"' + "".join(f"\\{byte:03o}" for byte in value.encode()) + '"'
    elif _arrays.type_name(value) in _CPP_TYPES:
        literal = _CPP_TYPES[_arrays.type_name(value)]
    else:
        raise TypeError(f"{name} is {value!r}; it must be a number, a bool, a str or a dtype")
    return f"#define {name} {literal}\n"


class Export:
    """A function or an epilogue of a compiled file. Arguments go by position or by name."""

    def __init__(self, file: _native.File, backend: str, first: _native.Export) -> None:
        self.name, self.is_epilogue = first.name, first.is_epilogue
        self.parameters, self.stores_itself = first.parameters, first.stores_itself
        self.tensor_places = [i for i, each in enumerate(self.parameters) if each[1] == "Tensor"]
        self.written_places = [i for i, each in enumerate(self.parameters) if each[2]]
        self.key, self._file, self._loaded = file.key, file, {backend: first}
        self.operator: Any = None
        if not self.is_epilogue and not self.tensor_places:
            raise ValueError(
                f"{self.name} takes no tensor, so nothing says on which device it runs"
            )
        if "torch" in sys.modules:
            _gemm.torch_support().define_operator(self)
        else:
            made_before_torch.add(self)

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(each[0] for each in self.parameters)})"

    def __call__(self, /, *values: Any, **named: Any) -> Any:
        if named or len(values) != len(self.parameters):
            values = self._in_order(values, named)
        if self.is_epilogue:
            return Epilogue(self, values)
        tensors = self.tensors_in(values)
        if "torch" in sys.modules and not isinstance(tensors[0], np.ndarray):
            return _gemm.torch_support().call_function(self, values, tensors)
        return self.run(*values)

    def _in_order(self, values: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        if len(values) > len(self.parameters):
            raise TypeError(f"{self!r} was given {len(values)} arguments")
        for name, _, _, is_optional in self.parameters[len(values) :]:
            if name not in named and not is_optional:
                raise TypeError(f"{self!r} was given no {name}")
            values += (named.pop(name, None),)
        for name in named:
            raise TypeError(f"{self!r} was given {name}, which is unknown or given twice")
        return values

    def written_in(self, values: Any) -> list[Any]:
        return [values[i] for i in self.written_places]

    def tensors_in(self, values: tuple[Any, ...]) -> list[Any]:
        return [values[i] for i in self.tensor_places]

    def compiled_for(self, values: tuple[Any, ...], a: Any = None) -> tuple[Any, tuple[str, int]]:
        """The native export for the device of these arguments and of a GEMM's `a`, and that device.

        The native module checks the rest.
        """
        places, tensor = set(), None
        for x in (a, *self.tensors_in(values)):
            if isinstance(x, np.ndarray):
                places.add("cpu")
            elif hasattr(x, "data_ptr"):
                places.add("cpu" if x.is_cpu else x.get_device() if x.is_cuda else "other")
                tensor = x
        if len(places) > 1 or "other" in places:
            named = [("a", a)] if self.is_epilogue else []
            named += [(self.parameters[i][0], values[i]) for i in self.tensor_places]
            _arrays.require_one_device([each for each in named if _arrays.is_array(each[1])])
        device = _arrays.device_of(tensor) if places - {"cpu"} else ("sim", 0)
        if device[0] not in self._loaded:
            found = [each for each in self._file.load(device[0]) if each.name == self.name]
            if [each.parameters for each in found] != [self.parameters]:
                raise ValueError(f"{self!r} must have the same parameters on every target")
            self._loaded[device[0]] = found[0]
        return self._loaded[device[0]], device

    def run(self, *values: Any) -> None:
        native, device = self.compiled_for(values)
        _arrays.on_device(device, native.call, values, device[1])


class Epilogue(NamedTuple):
    """A user's functor with the values of its members, for `tdm.gemm(..., epilogue=...)`."""

    functor: Export
    members: tuple[Any, ...]

    def for_gemm_on(self, a: Any) -> tuple[_native.Export, tuple[Any, ...]]:
        return self.functor.compiled_for(self.members, a)[0], self.members
