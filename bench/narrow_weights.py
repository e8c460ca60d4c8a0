"""Quantised weights beside PyTorch's bf16 and FP8 products. Needs a Hopper GPU; CSV out.

Usage: narrow_weights.py SHAPES.csv, with columns M, N and K. Ours are timed with the overlap
"weights" and with none. `tdm bench --format fp8_block` times FP8 activations that come quantised.
"""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import peers
import tdm
import torch


def over(copies: list[Any], product: Callable[[Any], Any]) -> tuple[peers.Launch, int]:
    return lambda i: product(copies[i % len(copies)]), math.ceil(10 / len(copies)) * len(copies)


@functools.lru_cache(maxsize=3)
def layer(format: str, n: int, k: int) -> tuple[list[Any], Any]:
    tensors = peers.random_layer(format, (n, k))
    return peers.cold_copies(tdm.Weights.from_tensors(tensors, "x")), peers.first_rows(tensors)


def rivals(m: int, n: int, k: int) -> dict[str, tuple[peers.Launch, int]]:
    a, wide = (torch.randn(rows, k, device="cuda", dtype=torch.bfloat16) for rows in (m, n))
    a8, one = a.to(torch.float8_e4m3fn), torch.ones((), device="cuda")
    fp8 = peers.cold_copies(wide.to(torch.float8_e4m3fn))
    # With block scales, PyTorch needs M and the count of blocks along K to be multiples of 4.
    padded = torch.nn.functional.pad(a, (0, 0, 0, -m % 4)).to(a8.dtype)
    of_a, of_b = (
        torch.ones(shape, device="cuda").T
        for shape in ((k // 128, len(padded)), (-(-n // 128), k // 128))
    )
    scaled_mm = functools.partial(torch._scaled_mm, out_dtype=torch.bfloat16)
    found = {
        "torch_bf16": over(peers.cold_copies(wide), lambda b: a @ b.T),
        "torch_fp8_tensor": over(fp8, lambda b: scaled_mm(a8, b.T, one, one)),
        "torch_fp8_block": over(fp8, lambda b: scaled_mm(padded, b.T, of_a, of_b)),
    }
    for format in ("fp8_block", "mxfp4", "nvfp4"):
        copies, values = layer(format, n, k)
        for overlap in ("weights", "none"):
            product = functools.partial(tdm.gemm, a, overlap=overlap)
            peers.require_close(product(copies[0])[:, :128], a.double() @ values.T, 2**-8)
            found[format if overlap == "weights" else f"{format}_no_overlap"] = over(
                copies, product
            )
    return found


def main() -> None:
    for i, (m, n, k) in enumerate(peers.read_shapes(sys.argv[1], "M", "N", "K")):
        peers.print_row({"M": m, "N": n, "K": k}, peers.time_in_turns(rivals(m, n, k)), i == 0)


if __name__ == "__main__":
    main()
