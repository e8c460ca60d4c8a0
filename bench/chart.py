"""Draws the README's chart from the CSV of `tdm bench --peer cublas`. Needs matplotlib."""

import argparse
import csv
import statistics
from pathlib import Path

import matplotlib.pyplot as plt

HERE = Path(__file__).parent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="?", type=Path, default=HERE / "results/benchmark.csv")
    parser.add_argument("--out", type=Path, default=HERE.parent / "docs/speed.svg")
    arguments = parser.parse_args()
    try:
        with arguments.results.open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
        speedups = [float(row["peer_us"]) / float(row["us"]) for row in rows]
        labels = [f"{row['M']} x {row['N']} x {row['K']}" for row in rows]
        device = rows[0]["device"]
    except (OSError, LookupError, TypeError, ValueError) as problem:
        parser.error(f"{arguments.results} is not the output of tdm bench with a peer: {problem}")

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tdm", "text.parse_math": False})
    figure, axes = plt.subplots(figsize=(10, 4), layout="constrained")
    for name in dict.fromkeys(row["set"] for row in rows):
        places = [i for i, row in enumerate(rows) if row["set"] == name]
        values = [speedups[i] for i in places]
        mean = statistics.geometric_mean(values)
        axes.bar(places, values, label=f"{name or 'all'}: geometric mean {mean:.2f}")
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_xticks(range(len(rows)), labels, rotation=90, fontsize=8)
    axes.set(ylabel="cuBLAS time / tdm time", xlabel="M x N x K", title=device, xmargin=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(arguments.out, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
