"""Our `fp8_block` product for activations that are already quantised, through the C interface.

`tdm.gemm(..., format="fp8_block")` would quantise A in each call, which the peers do not.
"""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import tdm
import torch

OVERLAPS = {"launch": 0, "none": 1, "weights": 2}


class Problem(ctypes.Structure):
    """The first fields of tdm_gemm_problem."""

    _fields_ = (
        ("size", c_size_t),
        ("m_n_k_batch", c_int64 * 4),
        ("format", c_char_p),
        ("output_to_bf16_partials", c_int * 8),
        ("library", c_void_p),
        ("b_is_kn_and_gate", c_int * 2),
        ("overlap", c_int),
    )


class Matrix(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("pitches", c_int64 * 2), ("shared", c_int))


class Arguments(ctypes.Structure):
    """The first fields of tdm_gemm_arguments."""

    _fields_ = (("size", c_size_t), ("a_b_and_their_scales", Matrix * 4), ("c", c_void_p))


def product(a: Any, a_scales: Any, n: int, overlap: str) -> Callable[[tdm.Weights], Any]:
    """The function that multiplies `a` by some weights. `a_scales` is [K / 128, M]."""
    library = ctypes.CDLL(str(next((Path(tdm.__file__).parent / "lib").glob("*gemm_hopper.so*"))))
    library.tdm_last_error.restype = c_char_p
    library.tdm_gemm_workspace_size.restype = c_size_t

    def check(status: int) -> None:
        if status != 0:
            raise SystemExit(library.tdm_last_error().decode())

    m, k = a.shape
    plan = c_void_p()
    problem = Problem(ctypes.sizeof(Problem), (m, n, k, 1), b"fp8_block", overlap=OVERLAPS[overlap])
    check(library.tdm_gemm_plan_create(byref(problem), byref(plan)))
    scratch = torch.empty(library.tdm_gemm_workspace_size(plan), dtype=torch.uint8, device="cuda")
    c = torch.empty(m, n, dtype=torch.bfloat16, device="cuda")

    def launch(b: Any) -> Any:
        matrices = tuple(Matrix(each.data_ptr()) for each in (a, b.codes, a_scales, b.scales))
        arguments = Arguments(ctypes.sizeof(Arguments), matrices, c.data_ptr())
        workspace = c_void_p(scratch.data_ptr()), c_size_t(len(scratch))
        stream = c_void_p(torch.cuda.current_stream().cuda_stream)
        check(library.tdm_gemm_run(plan, byref(arguments), *workspace, stream))
        return c

    return launch
