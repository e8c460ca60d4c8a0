"""A quantised layer's weights."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import _native, _problem

# The names of the safetensors format, by those that NumPy, ml_dtypes and PyTorch share.
_STORED_TYPES = {
    "f32": "F32",
    "bf16": "BF16",
    "f16": "F16",
    "uint8": "U8",
    "int8": "I8",
    "int32": "I32",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e4m3fnuz": "F8_E4M3FNUZ",
    "float8_e5m2": "F8_E5M2",
    "float8_e5m2fnuz": "F8_E5M2FNUZ",
    "float8_e8m0fnu": "F8_E8M0",
    "float4_e2m1fn_x2": "U8",
}


def _host_bytes(tensor: Any) -> Any:
    if isinstance(tensor, (np.ndarray, np.generic)):
        return np.ascontiguousarray(tensor).reshape(-1).view(np.uint8)
    import torch

    return tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()


@dataclass(frozen=True, eq=False)
class Weights:
    """Quantised weights of shape `[N, K]`, or `[E, N, K]` for experts, for `gemm` and `experts`.

    Make them by `load`, `from_tensors` or `quantise`, and move them by `to`.
    """

    format: str
    """fp8_block, fp8_row, mxfp4, nvfp4 and mxfp8; or for other blocks such as fp8_64x64."""
    shape: tuple[int, ...]
    codes: Any = field(repr=False)
    """Bytes, a row for each row: in a NumPy array on the host, and else in a PyTorch tensor."""
    scales: Any = field(repr=False)
    """float32 for the "fp8" formats, and else one-byte codes."""
    factors: Any = field(repr=False)
    """For NVFP4, one float32 for each matrix; otherwise empty."""
    repacked: bool = False
    """Whether the bits of `codes` are in the order that Hopper reads fastest."""

    @staticmethod
    def load(
        path: str | os.PathLike[str], name: str, *, block: Sequence[int] | None = None
    ) -> "Weights":
        """Reads one layer from a safetensors file, the index of a sharded one, or a folder.

        `name` is the layer's, or that of its tensor of codes. A `*` in it stands for the number of
        each expert. `block` is that of FP8 scales, if neither config.json nor the shapes tell.
        """
        return Weights._warned(*_native.load_weights(os.fspath(path), name, block))

    @staticmethod
    def from_tensors(
        tensors: Mapping[str, Any], name: str, *, block: Sequence[int] | None = None
    ) -> "Weights":
        """The same from arrays or tensors with a checkpoint's names, such as a `state_dict`.

        The result is on the device of its tensors.
        """
        devices = []

        def fetch(key: str) -> Any:
            tensor = tensors[key]
            devices.append(getattr(tensor, "device", "cpu"))
            kind = _problem.type_name(tensor.dtype)
            return _STORED_TYPES.get(kind, kind), tuple(tensor.shape), _host_bytes(tensor)

        return Weights._warned(*_native.weights_from_tensors(list(tensors), fetch, name, block)).to(
            devices[0]
        )

    @staticmethod
    def quantise(values: Any, format: str) -> "Weights":
        """Rounds an array or a tensor to codes, on the host. The result is on its device."""
        shape = tuple(values.shape)
        if len(shape) not in (2, 3) or 0 in shape:
            raise ValueError(
                f"the values have shape {shape}; it must be [N, K] or [E, N, K], and not empty"
            )

        def matrix(i: int) -> Any:
            one = values[i] if len(shape) == 3 else values
            return np.ascontiguousarray(
                one if isinstance(one, np.ndarray) else one.detach().float().cpu(), np.float32
            )

        return Weights._of(*_native.quantise_weights(format, shape, matrix)).to(
            getattr(values, "device", "cpu")
        )

    @staticmethod
    def _of(
        format: str, shape: list[int], scale_rows: int, codes: Any, scales: Any, factors: Any
    ) -> "Weights":
        scales = scales.view(np.float32) if format.startswith("fp8") else scales
        return Weights(
            format,
            tuple(shape),
            codes.reshape(*shape[:-1], -1),
            scales.reshape(*shape[:-2], scale_rows, -1),
            factors,
        )

    @staticmethod
    def _warned(parts: Any, messages: list[str]) -> "Weights":
        for message in messages:
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        return Weights._of(*parts)

    @property
    def device(self) -> str:
        return "cpu" if isinstance(self.codes, np.ndarray) else str(self.codes.device)

    @property
    def nbytes(self) -> int:
        return int(self.codes.nbytes + self.scales.nbytes + self.factors.nbytes)

    def to(self, device: Any, *, repack: bool = True) -> "Weights":
        """The weights on a device, by PyTorch's name for it.

        On the way to an NVIDIA GPU, 4-bit codes are repacked for bfloat16 activations. Give
        `repack=False` for float16 ones, or to quantise the activations too.
        """
        on_host = str(device) == "cpu"
        if not on_host:
            import torch

            device = torch.empty(0, device=device).device
        repacks = (
            repack
            and not on_host
            and device.type == "cuda"
            and not torch.version.hip
            and self.format in ("mxfp4", "nvfp4")
            and self.shape[-1] % 32 == 0
        )
        if (str(device), repacks) == (self.device, self.repacked):
            return self
        parts = [
            each if self.device == "cpu" else each.cpu().numpy()
            for each in (self.codes, self.scales, self.factors)
        ]
        if repacks != self.repacked:
            parts[0] = parts[0].copy()
            _native.repack_fp4(parts[0], self.repacked)
        codes, scales, factors = (
            parts if on_host else (torch.from_numpy(each).to(device) for each in parts)
        )
        return Weights(self.format, self.shape, codes, scales, factors, repacks)

    def dequantise(self) -> Any:
        """The values, in a float32 NumPy array."""
        host = self.to("cpu")
        values = np.empty(self.shape, np.float32)
        _native.dequantise_weights(
            self.format,
            host.codes,
            _host_bytes(host.scales),
            host.factors,
            values.reshape(-1, *self.shape[-2:]),
        )
        return values
