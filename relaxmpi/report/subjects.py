"""What a page or a figure is about: results in memory, and folders."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

from relaxmpi.model.errors import InputError
from relaxmpi.model.result import SUMMARY_FILE, Result, load_result
from relaxmpi.model.storage import PROBLEM_FILE, load_problem
from relaxmpi.report.panels import Panels
from relaxmpi.report.sample import IN_MEMORY, load_sample, take_sample
from relaxmpi.report.study import STUDY_FILE


@dataclass
class Subject:
    name: str
    folder: Path | None = None
    held: Result | None = None

    @property
    def is_study(self) -> bool:
        return self.held is None and self.folder is not None and (self.folder / STUDY_FILE).exists()

    @cached_property
    def result(self) -> Result:
        """With its problem, if this run saved it: one left by an overwritten run may be another."""
        if self.held is not None and self.held.labels is None and self.folder is not None:  # they were not gathered
            return load_result(self.folder, self.held.problem)
        if self.held is not None:
            return self.held
        assert self.folder is not None
        if not (self.folder / SUMMARY_FILE).exists():
            cause = f"it holds no finished run ({SUMMARY_FILE})"
            raise InputError(f"{self.folder}: {cause if self.folder.exists() else 'there is no such folder'}")
        result = load_result(self.folder)
        words = [*result.details.get("command", ["--save-problem"]), "-"]
        saved = any(word == "--save-problem" and then.startswith("-") for word, then in pairwise(words))
        if saved and (self.folder / "problem" / PROBLEM_FILE).exists():
            result.problem = load_problem(self.folder / "problem")
        return result

    def panels(self) -> Panels:
        if self.result.problem is not None:
            return Panels(self.result, take_sample(self.result, self.result.problem, IN_MEMORY))
        return Panels(self.result, None if self.folder is None else load_sample(self.folder))


def _subject(item: Any, name: Any = None) -> Subject:
    if isinstance(item, Subject):
        return item
    if isinstance(item, Result):
        return Subject(item.rule if name is None else str(name), held=item)
    if isinstance(item, str | PathLike):
        return Subject(Path(item).resolve().name if name is None else str(name), Path(item))
    raise InputError(f"expected results or their folders, not {type(item).__name__}")


def subjects_of(given: Any) -> list[Subject]:
    """From one result or folder, a list of them, or a dict by name. Equal names are numbered."""
    if isinstance(given, Mapping):
        subjects = [_subject(item, name) for name, item in given.items()]
    else:
        subjects = list(map(_subject, given if isinstance(given, Iterable) and not isinstance(given, str) else [given]))
    if not subjects:
        raise InputError("at least one result is needed")
    uses = Counter(subject.name for subject in subjects)
    for place, subject in enumerate(subjects, 1):
        subject.name += f" ({place})" * (uses[subject.name] > 1)
    return subjects
