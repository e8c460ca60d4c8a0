"""The experts' GEMM beside `torch._grouped_mm`. Needs a Hopper GPU; CSV out.

Usage: experts.py SHAPES.csv, with columns tokens, experts, top_k, N and K. Our time includes
sorting, gathering and scattering; the peer gets its rows already sorted. Each token picks distinct
experts at random, and the launches of a graph turn the ids, so that they find their weights cold.
"""

import functools
import sys
from typing import Any

import peers
import tdm
import torch


@functools.lru_cache(maxsize=3)
def layer(format: str, shape: tuple[int, ...]) -> tuple[Any, Any]:
    """The weights, and a function that gives the values of an expert's first rows."""
    if format == "bf16":
        w = torch.randn(shape, device="cuda", dtype=torch.bfloat16)
        return w, lambda expert: w[expert, :128].double()
    tensors = peers.random_layer(format, shape)
    return tdm.Weights.from_tensors(tensors, "x"), functools.partial(peers.first_rows, tensors)


def routings(tokens: int, experts: int, top_k: int) -> list[Any]:
    ids = torch.rand(tokens, experts, device="cuda").argsort()[:, :top_k]
    order = ids.unique(return_inverse=True)[1]
    active = int(order.max()) + 1
    return [((order + i * active) % experts).int() for i in range(max(experts // active, 8))]


def rivals(
    x: Any, shape: tuple[int, ...], all_ids: list[Any]
) -> dict[str, tuple[peers.Launch, int]]:
    def ours(w: Any, overlap: Any) -> tuple[peers.Launch, int]:
        return lambda i: tdm.experts(x, w, all_ids[i], overlap=overlap), len(all_ids)

    wide = layer("bf16", shape)[0]
    rows = [x[ids.flatten().argsort() // ids.shape[1]] for ids in all_ids]
    ends = [ids.flatten().bincount(minlength=shape[0]).cumsum(0).int() for ids in all_ids]
    found: dict[str, tuple[peers.Launch, int]] = {
        "grouped_mm": (lambda i: torch._grouped_mm(rows[i], wide.mT, ends[i]), len(all_ids))
    }
    for format in ("bf16", "fp8_block", "mxfp4"):
        w, values = layer(format, shape)
        y = tdm.experts(x, w, all_ids[0])
        for choice, expert in enumerate(all_ids[0][-1].tolist()):
            peers.require_close(y[-1, choice, :128], values(expert) @ x[-1].double(), 2**-8)
        found |= {format: ours(w, "launch"), f"{format}_no_overlap": ours(w, "none")}
    return found


def main() -> None:
    torch.manual_seed(0)
    names = "tokens", "experts", "top_k", "N", "K"
    for i, sizes in enumerate(peers.read_shapes(sys.argv[1], *names)):
        tokens, experts, top_k, n, k = sizes
        x = torch.randn(tokens, k, device="cuda", dtype=torch.bfloat16)
        all_ids = routings(tokens, experts, top_k)
        first = dict(zip(names, sizes, strict=True)) | {"active_experts": len(all_ids[0].unique())}
        peers.print_row(first, peers.time_in_turns(rivals(x, (experts, n, k), all_ids)), i == 0)


if __name__ == "__main__":
    main()
