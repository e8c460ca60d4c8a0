"""What tdm gives a PyTorch user: the host time of a call, and a decode step of Llama-3.2-1B.

Needs a GPU. The model has that one's sizes and random weights, which together are far larger than
L2. Times on the GPU are medians of 15 replays of a graph, with the rivals taking turns.
"""

import copy
import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import tdm
import torch
import transformers
from torch.nn import functional
from transformer_block import capture, microseconds

LLAMA = {
    "vocab_size": 128256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "tie_word_embeddings": True,
}
CONTEXT = 128
OVERLAPS: tuple[Any, ...] = ("none", "launch", "weights")


def host_microseconds(call: Callable[[], Any], calls: int) -> float:
    """The calls are too few to fill the stream's queue, so the GPU never holds the host up."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        call()
    return (time.perf_counter() - start) / calls * 1e6


def time_the_host() -> None:
    weight, bias = torch.randn(3072, 2048).bfloat16().cuda(), torch.randn(3072).bfloat16().cuda()
    inputs = [torch.randn(m, 2048).bfloat16().cuda() for m in range(1, 129)]
    rivals: dict[str, Any] = {"torch": functional.linear, "tdm": tdm.gemm}
    for name, linear in rivals.items():
        linear(inputs[0], weight)
        firsts = [host_microseconds(functools.partial(linear, x, weight), 1) for x in inputs[1:]]
        median, worst = statistics.median(firsts), max(firsts)
        print(f"first call at a new M, {name}: median {median:.0f} us, worst {worst:.0f} us")
    for label, added in (("no bias", None), ("bias", bias)):
        calls = [functools.partial(f, inputs[15], weight, added) for f in rivals.values()]
        samples = [[host_microseconds(call, 200) for call in calls] for _ in range(25)]
        theirs, ours = (statistics.median(each) for each in zip(*samples, strict=True))
        print(f"eager call, {label}: torch {theirs:.1f} us, tdm {ours:.1f} us: {theirs / ours:.2f}")


def compare(label: str, steps: dict[str, Callable[[], Any]]) -> None:
    captured = {name: capture(step) for name, step in steps.items()}
    samples = [{name: microseconds(each[0]) for name, each in captured.items()} for _ in range(15)]
    times = {name: statistics.median(sample[name] for sample in samples) for name in steps}
    theirs = captured["torch"][1].float()
    for name, (_, result) in captured.items():
        difference = float((result - theirs).norm() / theirs.norm())
        print(
            f"{label}, {name:7}: {times[name]:7.1f} us, {times['torch'] / times[name]:.3f}; "
            f"differs from torch by {difference:.1e}"
        )


def linear_layers(linear: Any, weights: list[Any], inputs: dict[int, Any]) -> Any:
    return [linear(inputs[weight.shape[1]], weight) for weight in weights][-1]


class FixedCache:
    """Keys and values of a context whose last token is the one being decoded, on every replay."""

    def __init__(self, sequences: int) -> None:
        shape = LLAMA["num_hidden_layers"], 2, sequences, LLAMA["num_key_value_heads"], CONTEXT, 64
        self.stored = torch.randn(shape, device="cuda", dtype=torch.bfloat16)

    def update(self, key: Any, value: Any, layer: int, *rest: Any, **keywords: Any) -> Any:
        keys, values = self.stored[layer]
        keys[:, :, -1:], values[:, :, -1:] = key, value
        return keys, values


def decode_step(model: Any, tokens: Any, positions: Any, cache: FixedCache) -> Any:
    """The model's own layers. One new token attends to the whole context, so there is no mask."""
    body = model.model
    x = body.embed_tokens(tokens)
    rotation = body.rotary_emb(x, positions)
    for layer in body.layers:
        x = layer(x, None, positions, cache, position_embeddings=rotation)
    return model.lm_head(body.norm(x))


def time_the_model() -> None:
    with torch.device("cuda"):
        config = transformers.AutoConfig.for_model("llama", **LLAMA)
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    weights = [m.weight for m in model.model.layers.modules() if isinstance(m, torch.nn.Linear)]
    inputs = {k: torch.randn(16, k).bfloat16().cuda() for k in (2048, 8192)}
    linears = {"torch": functional.linear}
    linears |= {each: functools.partial(tdm.gemm, overlap=each) for each in OVERLAPS}
    compare(
        "linear layers, 16 tokens",
        {name: functools.partial(linear_layers, f, weights, inputs) for name, f in linears.items()},
    )

    models = {"torch": model}
    models |= {each: tdm.accelerate(copy.deepcopy(model), overlap=each) for each in OVERLAPS}
    for sequences in (1, 16):
        tokens = torch.randint(1000, (sequences, 1), device="cuda")
        given = tokens, torch.full_like(tokens, CONTEXT - 1), FixedCache(sequences)
        compare(
            f"decode step, {sequences:2} tokens",
            {name: functools.partial(decode_step, each, *given) for name, each in models.items()},
        )


def main() -> None:
    torch.manual_seed(0)
    print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
    with torch.no_grad():
        time_the_host()
        time_the_model()


if __name__ == "__main__":
    main()
