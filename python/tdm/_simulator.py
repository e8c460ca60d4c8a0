"""The simulator's stand-in for the HIP runtime, called through ctypes."""

import contextlib
import ctypes
import functools
import json
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

LIBRARY = Path(__file__).parent / "lib" / "libtdm_sim.so"
Receiver = ctypes.CFUNCTYPE(None, ctypes.c_char_p)

# There is one simulated device, and it has one listener at a time.
_lock = threading.RLock()


class LaunchAttribute(ctypes.Structure):
    """hipLaunchAttribute, as it gives the shape of a cluster."""

    _fields_ = (("id", ctypes.c_uint64), ("value", ctypes.c_uint * 16))
    CLUSTER_DIMENSION = 4


class LaunchConfiguration(ctypes.Structure):
    """HIP_LAUNCH_CONFIG."""

    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("lds_bytes", ctypes.c_uint),
        ("stream", ctypes.c_void_p),
        ("attributes", ctypes.POINTER(LaunchAttribute)),
        ("attribute_count", ctypes.c_uint),
    )


@functools.cache
def hip() -> ctypes.CDLL:
    if not LIBRARY.exists():
        raise RuntimeError("this build of tdm has no simulator; building it needs LLVM 22")
    return ctypes.CDLL(str(LIBRARY))


def own_call(name: str, *arguments: Any) -> None:
    """Makes one of the calls that the stand-in has beside HIP's."""
    address = ctypes.c_void_p()
    hip().hipGetProcAddress(name.encode(), ctypes.byref(address), 0, ctypes.c_uint64(0), None)
    ctypes.cast(address, ctypes.CFUNCTYPE(None, *map(type, arguments)))(*arguments)


@contextlib.contextmanager
def receiver(into: list[Any]) -> Iterator[Any]:
    """Yields a C function that takes JSON. On exit, the list holds all that it was given."""
    texts: list[bytes] = []
    # No Python code may run in the callback, where ctypes would swallow a KeyboardInterrupt.
    yield Receiver(texts.append)
    into.extend(map(json.loads, texts))


def extent_of(array: Any) -> tuple[int, int]:
    """The first and one past the last address of a NumPy array, or of a CPU tensor's storage."""
    if hasattr(array, "untyped_storage"):
        if array.device.type != "cpu":
            raise ValueError(f"the simulator takes tensors on the CPU, not on {array.device}")
        storage = array.untyped_storage()
        return storage.data_ptr(), storage.data_ptr() + storage.nbytes()
    start = array.ctypes.data
    if array.size == 0:
        return start, start
    reach = [(size - 1) * step for size, step in zip(array.shape, array.strides, strict=True)]
    below, above = sum(min(each, 0) for each in reach), sum(max(each, 0) for each in reach)
    return start + below, start + above + array.itemsize


def _merged(extents: Iterable[tuple[int, int]]) -> list[list[int]]:
    merged: list[list[int]] = []
    for start, end in sorted(extents):
        if merged and start < merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        elif start < end:
            merged.append([start, end])
    return merged


@contextlib.contextmanager
def session(arrays: Iterable[Any] = ()) -> Iterator[list[dict[str, Any]]]:
    """Lends the arrays to the device, and yields a list. On exit that holds the device's log."""
    lines: list[dict[str, Any]] = []
    with _lock, receiver(lines) as listener, contextlib.ExitStack() as undo:
        own_call("tdmSimListen", listener)
        undo.callback(own_call, "tdmSimListen", Receiver())
        # A fault leaves the device unusable until it is reset.
        undo.callback(hip().hipDeviceReset)
        for start, end in _merged(map(extent_of, arrays)):
            if hip().hipHostRegister(ctypes.c_void_p(start), ctypes.c_size_t(end - start), 0) == 0:
                undo.callback(hip().hipHostUnregister, ctypes.c_void_p(start))
        yield lines
