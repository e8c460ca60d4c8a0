"""Calls a kernel of one's own from PyTorch: the paged attention of 13_from_pytorch.hip.

Usage: 13_from_pytorch.py LIBRARY. Without a GPU, run it under `tdm sim` with the gfx1250 library.
"""

import contextlib
import ctypes
import sys
from collections.abc import Iterator
from typing import Any

import torch

KEYS_PER_STEP, COMPUTING_WAVES = 64, 2


class Problem(ctypes.Structure):
    """attention::problem."""

    _fields_ = (
        ("arrays", ctypes.c_void_p * 6),
        ("counts", ctypes.c_int * 5),
        ("scale", ctypes.c_float),
    )


class Cache(ctypes.Structure):
    """tdm::tensor of rank 4."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("shape", ctypes.c_int64 * 4),
        ("pitch", ctypes.c_int64 * 4),
    )


@contextlib.contextmanager
def stream_for(tensors: list[Any]) -> Iterator[int]:
    """PyTorch's current stream. CPU tensors are lent to the simulator instead, for one call."""
    if tensors[0].is_cuda:
        with torch.cuda.device(tensors[0].device):
            yield torch.cuda.current_stream().cuda_stream
        return
    hip = ctypes.CDLL(None)
    if not hasattr(hip, "hipHostRegister"):
        raise ValueError("the tensors are on the CPU; move them to a GPU, or run under `tdm sim`")
    lent = {t.untyped_storage().data_ptr(): t.untyped_storage().nbytes() for t in tensors}
    for start, size in lent.items():
        hip.hipHostRegister(ctypes.c_void_p(start), ctypes.c_size_t(size), 0)
    try:
        yield 0
    finally:
        hip.hipDeviceSynchronize()
        for start in lent:
            hip.hipHostUnregister(ctypes.c_void_p(start))


def check(q: Any, k: Any, v: Any, tables: Any, lengths: Any) -> None:
    """The kernel sees only pointers, so types and shapes are checked here."""
    for name, given, dtype, shape in (
        ("q", q, torch.bfloat16, (len(q), q.shape[1], k.shape[3])),
        ("k", k, torch.bfloat16, k.shape[:4]),
        ("v", v, torch.bfloat16, k.shape),
        ("tables", tables, torch.int32, (len(q), tables.shape[-1])),
        ("lengths", lengths, torch.int32, (len(q),)),
    ):
        found, wanted = (given.dtype, given.shape, given.device), (dtype, shape, q.device)
        if found != wanted:
            raise ValueError(f"{name} is {found}; it must be {wanted}")


def register(path: str) -> None:
    """Loads the library, and defines torch.ops.example.paged_attention."""
    kernel = ctypes.CDLL(path).paged_attention
    kernel.restype = ctypes.c_char_p

    def attend(q: Any, k: Any, v: Any, tables: Any, lengths: Any, overlap: bool = False) -> Any:
        check(q, k, v, tables, lengths)
        (sequences, heads, size), (_, page_rows, key_heads, _) = q.shape, k.shape
        out = q.new_empty(q.shape)
        if sequences == 0:
            return out
        # Enough splits to give each compute unit a workgroup, and no more than there are steps.
        units = torch.cuda.get_device_properties(q.device).multi_processor_count if q.is_cuda else 8
        steps = tables.shape[1] * page_rows // KEYS_PER_STEP
        splits = max(1, min(units // (sequences * key_heads), steps))
        parts = sequences * heads * splits * COMPUTING_WAVES
        sums, weights = (q.new_empty(n, dtype=torch.float32) for n in (parts * size, parts))
        arrays = [q.contiguous(), tables.contiguous(), lengths.contiguous(), out, sums, weights]
        counts = (sequences, heads, key_heads, tables.shape[1], splits)
        problem = Problem(tuple(each.data_ptr() for each in arrays), counts, size**-0.5)
        caches = [ctypes.byref(Cache(c.data_ptr(), tuple(c.shape), c.stride())) for c in (k, v)]
        with stream_for([*arrays, k, v]) as stream:
            refusal = kernel(ctypes.byref(problem), *caches, ctypes.c_void_p(stream), overlap)
        if refusal:
            raise ValueError(refusal.decode())
        return out

    # As an operator, it can be captured in a graph and traced by torch.compile.
    schema = "(Tensor q, Tensor k, Tensor v, Tensor tables, Tensor lengths, bool overlap=False)"
    operator = torch.library.custom_op(
        "example::paged_attention", attend, mutates_args=(), schema=schema + " -> Tensor"
    )
    operator.register_fake(lambda q, *rest: q.new_empty(q.shape))


def main() -> None:
    register(sys.argv[1])
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        q = torch.randn(2, 8, 64, dtype=torch.bfloat16)
        k, v = torch.randn(2, 20, 16, 2, 64, dtype=torch.bfloat16)
        tables = torch.randperm(20, dtype=torch.int32).view(2, 10)
        lengths = torch.tensor([150, 17], dtype=torch.int32)
    out = torch.ops.example.paged_attention(q, k, v, tables, lengths)
    for i, length in enumerate(lengths.tolist()):
        keys, values = (c[tables[i]].flatten(0, 1)[:length].transpose(0, 1) for c in (k, v))
        scores = q[i].view(2, 4, 64).double() @ keys.double().mT / 8
        expected = (scores.softmax(-1) @ values.double()).flatten(0, 1)
        torch.testing.assert_close(out[i].double(), expected, atol=0.01, rtol=0)
    print(f"all {out.numel()} elements are right")


if __name__ == "__main__":
    main()
