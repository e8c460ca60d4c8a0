"""Greedy text from a pretrained model, first through PyTorch and then through tdm's kernels.

With no GPU, every linear layer runs as gfx1250 code on the simulator.
"""

import argparse
import sys
from typing import Any

import tdm
import torch
import transformers


def continuation(model: Any, prompt: Any, count: int) -> list[int]:
    tokens = model.generate(**prompt, max_new_tokens=count, do_sample=False)
    return list(tokens[0, prompt["input_ids"].shape[1] :].tolist())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="One, two, three, four,")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=int, default=3)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    flags = parser.parse_args()

    tokenizer = transformers.AutoTokenizer.from_pretrained(flags.model)
    model = transformers.AutoModelForCausalLM.from_pretrained(flags.model, dtype=torch.bfloat16)
    model.to(flags.device)
    prompt = tokenizer(flags.prompt, return_tensors="pt").to(flags.device)

    theirs = continuation(model, prompt, flags.tokens)
    print(f"PyTorch: {tokenizer.decode(theirs)!r}", flush=True)
    ours = continuation(tdm.accelerate(model), prompt, flags.tokens)
    where = "the gfx1250 simulator" if flags.device == "cpu" else flags.device
    print(f"tdm, on {where}: {tokenizer.decode(ours)!r}")
    return 0 if ours == theirs else 1


if __name__ == "__main__":
    sys.exit(main())
