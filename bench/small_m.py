"""The bf16 GEMM beside `tinygemm_bf16` of FlashInfer 0.6.14. Needs a Hopper GPU; CSV out.

Version 0.6.13 of the peer has a race that hangs this benchmark.

SHAPES.csv has columns M, N and K. The peer is meant for M up to 8, and reads the weights again for
each 8 rows; it is timed for M up to 64, where N is a multiple of 16 and K of 64. With programmatic
dependent launch it reads the weights early, as ours does with the overlap "weights".
"""

import functools
from typing import Any

import peers
import tdm
import torch
from flashinfer.gemm import tinygemm_bf16


def rivals(m: int, n: int, k: int) -> dict[str, tuple[peers.Launch, int]]:
    a, wide = (torch.randn(rows, k, device="cuda", dtype=torch.bfloat16) for rows in (m, n))
    copies, wanted, c = peers.cold_copies(wide), a.double() @ wide.double().T, a.new_empty(m, n)

    def tinygemm(pdl: bool, b: Any) -> Any:
        tinygemm_bf16(a, b, c, use_pdl=pdl)
        return c

    products = {
        "tinygemm": functools.partial(tinygemm, True),
        "tinygemm_no_pdl": functools.partial(tinygemm, False),
    }
    for overlap in ("none", "launch", "weights"):
        products[f"tdm_{overlap}"] = functools.partial(tdm.gemm, a, overlap=overlap)
    for product in products.values():
        c.zero_()
        peers.require_close(product(copies[0]), wanted, 2**-8)
    return {name: peers.over(copies, product) for name, product in products.items()}


def main() -> None:
    shapes = peers.read_shapes(peers.arguments(__doc__).shapes, "M", "N", "K")
    fitting = [(m, n, k) for m, n, k in shapes if m <= 64 and n % 16 == 0 and k % 64 == 0]
    for i, (m, n, k) in enumerate(dict.fromkeys(fitting)):
        peers.print_row({"M": m, "N": n, "K": k}, peers.time_in_turns(rivals(m, n, k)), i == 0)


if __name__ == "__main__":
    main()
