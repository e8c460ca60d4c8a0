"""Trains the network of gemm/plan/correction.cpp on what `fit_constants` printed. It needs no GPU.

It prints how much slower the first choice is than the best measured plan, under each overlap,
before and after the correction.
"""

import argparse
import csv
import textwrap
from pathlib import Path
from typing import Any

import torch
from torch import nn

HIDDEN_UNITS = 32
STEPS = 15_000
PROBLEMS_IN_A_STEP = 24
# How much the loss of a wrong first choice counts beside the error in the times. With five times as
# much, the network learns its problems by heart and chooses worse on others.
CHOICE_WEIGHT = 0.01
# The loss treats costs within about this fraction of each other as a tie.
TIE = 0.02
WEIGHTS = Path(__file__).resolve().parents[1] / "gemm/plan/correction_weights.inc"


def read_times(paths: list[str]) -> tuple[Any, Any, Any]:
    """For each plan: the number of its problem, the logarithms of its times, and its features."""
    rows = [row for path in paths for row in csv.reader(Path(path).read_text().splitlines())]
    numbers: dict[str, int] = {}
    problems = torch.tensor([numbers.setdefault(row[0], len(numbers)) for row in rows])
    values = torch.tensor([[float(cell) for cell in row[1:]] for row in rows])
    return problems, values[:, :3].log(), values[:, 3:]


def least_of_problem(problems: Any, values: Any) -> Any:
    """For each plan, the least value among those of its problem."""
    index = problems[:, None].expand_as(values)
    return torch.full_like(values, torch.inf).scatter_reduce(0, index, values, "amin")[problems]


def regret(problems: Any, times: Any, costs: Any) -> list[str]:
    chosen = costs == least_of_problem(problems, costs)
    excess = ((times - least_of_problem(problems, times)) * chosen).sum(0) / chosen.sum(0)
    return [f"{each:.1%}" for each in excess.expm1().tolist()]


def train(problems: Any, times: Any, features: Any) -> Any:
    mean, spread = features.mean(0), features.std(0) + 1e-3
    inputs, errors = (features - mean) / spread, times - features[:, :3]
    # It matters most to rank the fast plans well.
    excess = times - least_of_problem(problems, times)
    importance = 0.1 + (-6 * excess).exp()
    # One row for each problem, with the numbers of its plans, and then -1.
    rows = [(problems == each).nonzero()[:, 0] for each in problems.unique()]
    plans_of = nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1)
    network = nn.Sequential(
        nn.Linear(features.shape[1], HIDDEN_UNITS),
        nn.ReLU(),
        nn.Linear(HIDDEN_UNITS, HIDDEN_UNITS),
        nn.ReLU(),
        nn.Linear(HIDDEN_UNITS, 3),
    )
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 8e-3, total_steps=STEPS)
    for _ in range(STEPS):
        batch = plans_of[torch.randint(len(plans_of), (PROBLEMS_IN_A_STEP,))]
        plans = batch[batch >= 0]
        corrections = network(inputs[plans])
        losses = nn.functional.huber_loss(corrections, errors[plans], "none", 0.05)
        costs = torch.full((*batch.shape, 3), torch.inf)
        costs[batch >= 0] = features[plans, :3] + corrections
        lost_by_choice = ((-costs / TIE).softmax(1) * excess[batch]).sum(1).mean()
        optimiser.zero_grad()
        ((importance[plans] * losses).mean() + CHOICE_WEIGHT * lost_by_choice).backward()
        optimiser.step()
        schedule.step()
    # From here on it takes the features as they are.
    network.requires_grad_(False)
    network[0].weight /= spread
    network[0].bias -= network[0].weight @ mean
    return network


def initialiser(values: Any) -> str:
    if values.dim() == 1:
        return "{{" + ", ".join(f"{round(each, 4) + 0:.4f}F" for each in values.tolist()) + "}}"
    return "{{" + ", ".join(map(initialiser, values)) + "}}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("times", nargs="+", help="CSV files from fit_constants")
    parser.add_argument("--check", action="store_true", help="hold out a quarter; write nothing")
    given = parser.parse_args()
    torch.manual_seed(0)
    problems, times, features = read_times(given.times)
    # The kinds of problem come in a fixed cycle, so every fourth would be no fair sample.
    quarters = torch.randperm(int(problems.max()) + 1)[problems] % 4
    judged = quarters == 0 if given.check else problems >= 0
    seen = ~judged if given.check else judged
    network = train(problems[seen], times[seen], features[seen])
    before = features[:, :3]
    for name, costs in (("before", before), ("after", before + network(features))):
        print(name, *regret(problems, times, costs.where(judged[:, None], torch.nan)))
    if not given.check:
        members = [initialiser(features.amin(0)), initialiser(features.amax(0))]
        members += [f"{{{initialiser(x.bias)}, {initialiser(x.weight.T)}}}" for x in network[::2]]
        text = ",\n".join(textwrap.fill(each, 100) for each in members)
        WEIGHTS.write_text(
            f"// Written by bench/fit_correction.py, from times on an H200.\n{text}\n"
        )


if __name__ == "__main__":
    main()
