"""When a run stops and which round it returns: the options `stop` and `keep`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from relaxmpi.engine.options import Options
from relaxmpi.model.errors import InputError
from relaxmpi.rules.rule import Row, Rule

STOPS = ("change", "objective", "labels", "gap", "cycle", "evaluation", "truth")
KEEPS = ("last", "best", "objective", "energy", "evaluation", "truth", "score")
_STEADY_ROUNDS = 3  # for which the labels must stand, unless a number is given
_PATIENCE = 5  # rounds without a better evaluation or accuracy
_AGREEMENT = 0.5  # the evaluation's log prior for equal neighbours
_COLUMNS = {"truth": "accuracy"}


def _parsed(given: Any, option: str, known: Sequence[str]) -> dict[str, float | None]:
    """Entries "name" or "name:number", in a list or between commas."""
    found: dict[str, float | None] = {}
    entries = given.split(",") if isinstance(given, str) else given if isinstance(given, list | tuple) else [given]
    for entry in () if given is None else entries:
        name, colon, text = str(entry).strip().partition(":")
        try:
            number = float(text) if colon else None
        except ValueError:
            number = math.nan
        if name not in known or not 0 <= (number or 0) < math.inf:
            raise InputError(f"{option} takes {', '.join(known)}, each as NAME or NAME:NUMBER, not {entry!r}")
        found[name] = number
    return found


class Criteria:
    """A function of the history alone, so a run that is continued stops where an unbroken one does."""

    def __init__(self, rule: Rule, options: Options) -> None:
        self.rule, self.stops, keeps = rule, _parsed(options.stop, "stop", STOPS), _parsed(options.keep, "keep", KEEPS)
        if len(keeps) > 1:
            raise InputError(f"keep takes one measure, not {', '.join(keeps)}")
        self.keep = next(iter(keeps), next((name for name in self.stops if name in ("evaluation", "truth")), "last"))
        if self.keep == "best":
            on_probabilities = rule.form not in ("costs", "constraints")
            self.keep = "truth" if options.truth is not None else "evaluation" if on_probabilities else "energy"
        self.measures = {*self.stops, self.keep}
        if "truth" in self.measures and options.truth is None:
            raise InputError("to stop by the truth or keep its best round, give the true labels as truth")
        given = (keeps.get("evaluation"), self.stops.get("evaluation"), _AGREEMENT)
        self.agreement = next(number for number in given if number is not None)

    def score(self, row: Row, measure: str) -> float:
        """Higher is better."""
        column = _COLUMNS.get(measure, measure)
        if column not in row:
            raise InputError(f"rule {self.rule.name} records no {column}, so it cannot stop or keep by it")
        falls = measure == "energy" or (measure == "objective" and self.rule.objective_falls)
        return -row[column] if falls else row[column]

    def check(self, row: Row) -> None:
        """Refuse measures that the first row lacks. A control may record its score in later rounds only."""
        needed = {"objective", "gap"} if self.rule.is_steered else {"objective", "gap", "score"}
        for measure in sorted(self.measures & needed):
            self.score(row, measure)

    def reason(self, rows: Sequence[Row], tol: float) -> str | None:
        """The first of `stop`'s criteria that holds. Change and cycles are the run's own business."""
        return next((name for name, number in self.stops.items() if self._holds(name, number, rows, tol)), None)

    def _holds(self, name: str, number: float | None, rows: Sequence[Row], tol: float) -> bool:
        last, limit = rows[-1], tol if number is None else number
        if name == "gap":
            return last["gap"] <= limit
        if name == "objective":
            now, before = self.score(last, name), self.score(rows[-2], name)
            return now == before or (math.isfinite(before) and now - before <= limit * abs(before))
        if name == "labels":
            moved = next((row for row in reversed(rows) if row.get("flips")), rows[0])
            return last["round"] - moved["round"] >= (limit if limit >= 1 else _STEADY_ROUNDS)
        if name in ("evaluation", "truth"):
            scored = (row for row in rows if _COLUMNS.get(name, name) in row)
            return last["round"] - max(scored, key=lambda row: self.score(row, name))["round"] >= _PATIENCE
        return False
