# SPDX-License-Identifier: BSD-3-Clause
"""Samples, their medians and their targets, as the JSON of `redoubt bench`, which shows it."""

import dataclasses
import math
import statistics
from collections.abc import Sequence
from typing import Any

Json = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Unit:
    key: str  # of its columns, and the name of its table
    name: str  # as bench/command/report.c knows it
    title: str


THROUGHPUT = Unit("throughput", "bytes_per_second", "Throughput")
REQUESTS = Unit("requests", "per_second", "Requests")
TIME = Unit("seconds", "seconds", "Time")
SIZE = Unit("bytes", "bytes", "Size")
COUNT = Unit("count", "count", "Counts")
RATIO = Unit("ratio", "ratio", "Ratios of medians")


@dataclasses.dataclass(frozen=True)
class Target:
    at_least: float | None = None
    at_most: float | None = None

    def verdict(self, values: Sequence[float]) -> str | None:
        if self.at_least is None and self.at_most is None:
            return None
        least = -math.inf if self.at_least is None else self.at_least
        most = math.inf if self.at_most is None else self.at_most
        return "met" if all(least <= value <= most for value in values) else "MISSED"


@dataclasses.dataclass
class Figure:
    unit: Unit
    target: Target
    samples: list[float] = dataclasses.field(default_factory=list)


def _row(measure: str, subject: str, value: float, figure: Figure, judged: list[float]) -> Json:
    key = figure.unit.key
    return {"measure": measure, "subject": subject, key: value, f"{key}_by_run": figure.samples,
            f"{key}_min": min(figure.samples), f"{key}_max": max(figure.samples),
            f"{key}_at_least": figure.target.at_least, f"{key}_at_most": figure.target.at_most,
            "verdict": figure.target.verdict(judged)}


def _table(unit: Unit, rows: list[Json]) -> Json:
    key, is_ratio = unit.key, unit.name == RATIO.name
    value = RATIO.key if is_ratio else key
    columns = [("measure", "Measure", "text"), ("subject", "Of", "text"),
               ("reference", "Against", "text"),
               (value, "Ratio" if is_ratio else "Median", unit.name),
               (f"{value}_min", "Least", unit.name), (f"{value}_max", "Most", unit.name),
               (f"{value}_at_least", "At least", unit.name),
               (f"{value}_at_most", "At most", unit.name), ("verdict", "Target", "text")]
    return {"name": key, "title": unit.title, "note": None, "summary": is_ratio, "rows": rows,
            "columns": [{"key": name, "heading": heading, "unit": kind, "detail": False}
                        for name, heading, kind in columns
                        if any(row.get(name) is not None for row in rows)],
            "charts": [{"kind": "bars", "title": unit.title, "label": "measure", "value": value,
                        "series": "subject", "low": f"{value}_min", "high": f"{value}_max"}]}


def ratio_table(name: str, title: str) -> Unit:
    """For comparisons that want a table and a chart to themselves."""
    return Unit(name, RATIO.name, title)


class Results:
    def __init__(self) -> None:
        self.figures: dict[tuple[str, str], Figure] = {}
        self.ratios: list[tuple[Unit, Json]] = []

    def record(self, measure: str, subject: str, unit: Unit, value: float,
               target: Target = Target()) -> None:
        """Adds a sample. Each one must meet the target."""
        self.figures.setdefault((measure, subject), Figure(unit, target)).samples.append(value)

    def median(self, measure: str, subject: str) -> float:
        return statistics.median(self.figures[measure, subject].samples)

    def compare(self, measure: str, subject: str, reference: str, target: Target = Target(),
                table: Unit = RATIO, shown_as: str = "") -> None:
        """The ratio of the medians must meet the target. Those of single rounds show its spread."""
        ratio = self.median(measure, subject) / self.median(measure, reference)
        by_round = [ours / theirs for ours, theirs in zip(self.figures[measure, subject].samples,
                                                          self.figures[measure, reference].samples)]
        row = _row(measure, shown_as or subject, ratio, Figure(RATIO, target, by_round), [ratio])
        self.ratios.append((table, row | {"reference": reference}))

    def _rows(self) -> list[tuple[Unit, Json]]:
        return [(figure.unit, _row(*names, self.median(*names), figure, figure.samples))
                for names, figure in self.figures.items()] + self.ratios

    def tables(self) -> list[Json]:
        grouped: dict[Unit, list[Json]] = {}
        for unit, row in self._rows():
            grouped.setdefault(unit, []).append(row)
        return [_table(unit, rows) for unit, rows in grouped.items()]

    def missed(self) -> list[str]:
        return [f"Target missed: {row['measure']}; {row['subject']}"
                + (f" against {row['reference']}." if "reference" in row else ".")
                for _, row in self._rows() if row["verdict"] == "MISSED"]
