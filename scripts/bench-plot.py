#!/usr/bin/env python3
"""Sums up the CSV files that bench.sh leaves in a directory, and draws them.

scripts/bench-plot.py target/bench docs/images
"""

import csv
import statistics
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from bench_support import parser_with
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# From this depth on, a load counts as pipelined.
LEAST_PIPELINE = 8
WIN, NARROW_WIN, LOSS = "#1b7f5c", "#d99a1c", "#c0392b"
WORST_SHOWN = 25
RATIOS = ("ratio", "least", "most")


@dataclass(frozen=True)
class Row:
    group: str
    load: str
    pipeline: int
    ratio: float
    least: float
    most: float


def read(directory: Path, *patterns: str) -> list[Row]:
    paths = [path for pattern in patterns for path in sorted(directory.glob(f"{pattern}.csv"))]
    return [
        Row(it["group"], it["load"], int(it["pipeline"]), *(float(it[name]) for name in RATIOS))
        for path in paths
        for it in csv.DictReader(path.read_text().splitlines())
    ]


def colour(ratio: float, goal: float) -> str:
    return LOSS if ratio < 1 else NARROW_WIN if ratio < goal else WIN


def ratio_axes(labels: list[str], title: str, goal: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(9, 1.2 + 0.19 * len(labels)), layout="constrained")
    axes = figure.subplots()
    axes.set_xscale("log")
    ticks = [0.25, 0.5, 1, 2, 4, 8, 16]
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.minorticks_off()
    axes.set_yticks(range(len(labels)), labels, fontsize=8)
    axes.set_ylim(len(labels) - 0.3, -0.7)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.axvline(goal, color="grey", linewidth=0.8, linestyle=":")
    axes.grid(axis="y", alpha=0.2)
    figure.suptitle(title, fontsize=10)
    return figure, axes


def each_load(rows: list[Row], title: str, goal: float) -> Figure:
    groups = list(dict.fromkeys(row.group for row in rows))
    rows = sorted(rows, key=lambda row: groups.index(row.group))
    figure, axes = ratio_axes([f"{row.group}: {row.load}" for row in rows], title, goal)
    for place, row in enumerate(rows):
        axes.plot([row.least, row.most], [place, place], color=colour(row.ratio, goal))
        axes.plot(row.ratio, place, "o", color=colour(row.ratio, goal), markersize=4)
    return figure


def each_group(rows: list[Row], title: str, goal: float) -> Figure:
    groups = defaultdict(list)
    for row in rows:
        groups[row.group].append(row.ratio)
    figure, axes = ratio_axes(list(groups), title, goal)
    for place, ratios in enumerate(groups.values()):
        colours = [colour(ratio, goal) for ratio in ratios]
        axes.scatter(ratios, [place] * len(ratios), c=colours, s=14, alpha=0.8)
    return figure


def sum_up(what: str, rows: list[Row]) -> None:
    if ratios := [row.ratio for row in rows]:
        print(
            f"{what}: {len(ratios)} loads, geometric mean {statistics.geometric_mean(ratios):.2f}x,"
            f" {sum(it < 2 for it in ratios)} below 2x, {sum(it < 1 for it in ratios)} below 1x"
        )


def main() -> None:
    parser = parser_with(__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("images", type=Path)
    options = parser.parse_args()
    general, types, latency = (
        [row for row in read(options.results, *names) if row.group != "memory"]
        for names in (("sweep", "pubsub", "cluster"), ("types*",), ("latency",))
    )
    for what, rows in {"general": general, "types": types, "all": general + types}.items():
        sum_up(f"Pipelined, {what}", [row for row in rows if row.pipeline >= LEAST_PIPELINE])
    sum_up("Shallower", [row for row in general if row.pipeline < LEAST_PIPELINE])
    for row in sorted(read(options.results, "*"), key=lambda row: row.ratio)[:WORST_SHOWN]:
        print(f"{row.ratio:6.2f}  {row.group}: {row.load}")
    work = "Work per CPU-second over the better of Redis and Valkey"
    spread = "the median and range of the rounds"
    plots = [
        ("sweep", each_load, general, f"{work}: {spread}", 2),
        ("types", each_group, types, f"{work}: a dot for each load", 2),
        ("latency", each_load, latency, f"The better peer's latency over Mortise's: {spread}", 1),
    ]
    for name, draw, rows, title, goal in plots:
        if rows:
            draw(rows, title, goal).savefig(options.images / f"{name}.png", dpi=100)


if __name__ == "__main__":
    main()
