"""A result as a notebook shows it."""

from __future__ import annotations

from relaxmpi.model.result import Result
from relaxmpi.report.embedding import embedded, render
from relaxmpi.report.facts import facts
from relaxmpi.report.panels import Panels
from relaxmpi.report.sample import STORED, take_sample


def result_html(result: Result) -> str:
    sample = None if result.problem is None else take_sample(result, result.problem, STORED)
    answer = Panels(result, sample).answer()
    return render("result.html", facts=facts(result), picture=answer and embedded(answer))
