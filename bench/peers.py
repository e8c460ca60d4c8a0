"""What the benchmarks of quantised weights, of experts and of small M share."""

import argparse
import csv
import dataclasses
import math
import os
import statistics
from collections.abc import Callable
from typing import Any

import tdm
import torch
from transformer_block import capture, microseconds

# Makes launch number i.
Launch = Callable[[int], Any]

# vLLM would log among the rows of the CSV.
os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")


def arguments(description: str | None, *optional_peers: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("shapes", metavar="SHAPES.csv")
    if optional_peers:
        parser.add_argument("--peers", nargs="+", choices=optional_peers, default=[])
    return parser.parse_args()


def read_shapes(path: str, *columns: str) -> list[tuple[int, ...]]:
    with open(path, newline="") as file:
        return [tuple(int(row[name]) for name in columns) for row in csv.DictReader(file)]


def random_layer(format: str, shape: tuple[int, ...]) -> dict[str, Any]:
    """The tensors of a checkpoint's layer "x", with random codes."""
    *experts, n, k = shape
    if format == "fp8_block":
        return {
            "x.weight": torch.randn(shape, device="cuda", dtype=torch.bfloat16).to(
                torch.float8_e4m3fn
            ),
            "x.weight_scale_inv": torch.rand(*experts, -(-n // 128), -(-k // 128)) + 0.5,
        }
    codes = torch.randint(256, (*experts, n, k // 2), device="cuda", dtype=torch.uint8)
    if format == "mxfp4":
        return {
            "x.weight_packed": codes,
            "x.weight_scale": torch.randint(120, 126, (*experts, n, k // 32), dtype=torch.uint8),
        }
    scales = (torch.rand(*experts, n, k // 16) * 400).to(torch.float8_e4m3fn)
    return {"x.weight": codes, "x.weight_scale": scales, "x.weight_scale_2": torch.tensor(1e-3)}


def first_rows(layer: dict[str, Any], expert: int | None = None) -> Any:
    """The values of the first 128 rows, in float64, to check a result against."""
    part = {
        name: each if expert is None or each.dim() == 0 else each[expert]
        for name, each in layer.items()
    }
    part = {
        name: each if each.dim() == 0 else each[: 1 if name.endswith("_inv") else 128]
        for name, each in part.items()
    }
    return torch.from_numpy(tdm.Weights.from_tensors(part, "x").dequantise()).cuda().double()


def require_close(got: Any, wanted: Any, relative: float) -> None:
    if not (got.double() - wanted).norm() <= relative * wanted.norm():
        raise SystemExit("a result is wrong")


def cold_copies(weights: Any) -> list[Any]:
    """Enough to fill 256 MB, so that launches that take turns over them miss L2."""
    parts = weights if isinstance(weights, tuple) else (weights,)
    count = min(math.ceil(256e6 / sum(each.nbytes for each in parts)), 400)
    if isinstance(weights, tuple):
        return [tuple(each.clone() for each in weights) for _ in range(count)]
    if isinstance(weights, tdm.Weights):
        return [
            dataclasses.replace(weights, codes=weights.codes.clone(), scales=weights.scales.clone())
            for _ in range(count)
        ]
    return [weights.clone() for _ in range(count)]


def over(copies: list[Any], product: Callable[[Any], Any]) -> tuple[Launch, int]:
    return lambda i: product(copies[i % len(copies)]), math.ceil(10 / len(copies)) * len(copies)


def time_in_turns(rivals: dict[str, tuple[Launch, int]]) -> dict[str, float]:
    """Microseconds for a launch of each, in a graph of so many: the median of 15 replays."""

    def graph_of(launch: Launch, count: int) -> Any:
        def launch_all() -> None:
            for i in range(count):
                launch(i)

        return capture(launch_all)[0]

    graphs = {name: graph_of(*each) for name, each in rivals.items()}
    samples = [{name: microseconds(graph) for name, graph in graphs.items()} for _ in range(15)]
    return {
        name: statistics.median(each[name] for each in samples) / rivals[name][1] for name in rivals
    }


def print_row(first: dict[str, Any], times: dict[str, float], is_first: bool) -> None:
    if is_first:
        print(",".join([*first, *(f"{name}_us" for name in times), "device"]))
    cells = [*map(str, first.values()), *(f"{each:.2f}" for each in times.values())]
    print(",".join([*cells, torch.cuda.get_device_name()]), flush=True)
