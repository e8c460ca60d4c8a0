"""A whole mixture-of-experts layer of Qwen3 in two calls, beside the module of transformers.

With no GPU, it runs as gfx1250 code on the simulator.
"""

import sys
from typing import Any

import tdm
import torch
from transformers.models.qwen3_moe import Qwen3MoeConfig, modeling_qwen3_moe


def layer(block: Any, x: Any, ids: Any, gates: Any) -> Any:
    experts = block.experts
    hidden = tdm.experts(x, experts.gate_up_proj, ids, activation="silu", gated=True)
    return tdm.experts(hidden, experts.down_proj, ids, gates)


def main() -> int:
    torch.manual_seed(0)
    config = Qwen3MoeConfig(
        hidden_size=256, moe_intermediate_size=96, num_experts=16, num_experts_per_tok=4
    )
    block = modeling_qwen3_moe.Qwen3MoeSparseMoeBlock(config).requires_grad_(False)
    for weight in block.parameters():
        weight.normal_(std=0.06)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    block.to(device, torch.bfloat16)
    x = torch.randn(10, 256).to(device, torch.bfloat16)

    _, gates, ids = block.gate(x)
    ours, theirs = layer(block, x, ids, gates).float(), block(x[None])[0].float()
    difference = float((ours - theirs).norm() / theirs.norm())
    print(f"tdm differs from transformers by {difference:.1e} of the result's norm")
    # Each of the module's own steps is rounded to bfloat16.
    return 0 if difference < 2**-6 else 1


if __name__ == "__main__":
    sys.exit(main())
