"""The experts' GEMM beside `torch._grouped_mm`. Needs a Hopper GPU; CSV out.

SHAPES.csv has columns tokens, experts, top_k, N and K. Our time includes sorting, gathering and
scattering; `_grouped_mm` gets its rows already sorted. Each token picks distinct experts at random,
and the launches of a graph turn the ids, so that they find their weights cold.
`--peers vllm` adds the Triton kernel of vLLM 0.24 in bf16, with its sorting.
"""

import functools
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


def check(y: Any, x: Any, ids: Any, values: Any) -> None:
    for choice, expert in enumerate(ids[-1].tolist()):
        peers.require_close(y[-1, choice, :128], values(expert) @ x[-1].double(), 2**-8)


def vllm(x: Any, shape: tuple[int, ...], all_ids: list[Any]) -> dict[str, tuple[peers.Launch, int]]:
    """vLLM picks one config for a layer's two products, and the shape may be that of either."""
    from triton.language import bfloat16
    from vllm.model_executor.layers.fused_moe.fused_moe import (
        _prepare_expert_assignment,
        invoke_fused_moe_triton_kernel,
        try_get_optimal_moe_config,
    )

    (experts, n, k), (tokens, top_k) = shape, all_ids[0].shape
    w, values = layer("bf16", shape)

    def launch(config: Any, i: int) -> Any:
        y = x.new_empty(tokens, top_k, n)
        # Runs moe_align_block_size, unless there are at least four experts for each choice.
        blocks = _prepare_expert_assignment(all_ids[i], config, tokens, top_k, experts, None)
        invoke_fused_moe_triton_kernel(
            *(x, w, y, None, None, None, *blocks),
            mul_routed_weight=False,
            top_k=top_k,
            config=config,
            compute_type=bfloat16,
            use_fp8_w8a8=False,
            use_int8_w8a8=False,
            use_int8_w8a16=False,
            use_int4_w4a16=False,
            per_channel_quant=False,
        )
        return y

    found: dict[str, tuple[peers.Launch, int]] = {}
    for name, up, down in (
        ("vllm_as_up", shape, (experts, k, n // 2)),
        ("vllm_as_down", (experts, 2 * k, n), shape),
    ):
        config = try_get_optimal_moe_config(up, down, top_k, None, tokens)
        check(launch(config, 0), x, all_ids[0], values)
        found[name] = functools.partial(launch, config), len(all_ids)
    return found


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
        check(tdm.experts(x, w, all_ids[0]), x, all_ids[0], values)
        found |= {format: ours(w, "launch"), f"{format}_no_overlap": ours(w, "none")}
    return found


def main() -> None:
    given = peers.arguments(__doc__, "vllm")
    torch.manual_seed(0)
    names = "tokens", "experts", "top_k", "N", "K"
    for i, sizes in enumerate(peers.read_shapes(given.shapes, *names)):
        tokens, experts, top_k, n, k = sizes
        x = torch.randn(tokens, k, device="cuda", dtype=torch.bfloat16)
        all_ids = routings(tokens, experts, top_k)
        first = dict(zip(names, sizes, strict=True)) | {"active_experts": len(all_ids[0].unique())}
        found = rivals(x, (experts, n, k), all_ids)
        if "vllm" in given.peers:
            found |= vllm(x, (experts, n, k), all_ids)
        peers.print_row(first, peers.time_in_turns(found), i == 0)


if __name__ == "__main__":
    main()
