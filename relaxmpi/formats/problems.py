"""Opens a problem in whichever format its path names."""

from __future__ import annotations

from os import PathLike
from pathlib import Path

from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.model.storage import PROBLEM_FILE, load_problem


def load(path: str | PathLike[str]) -> Problem:
    """Open a saved problem. Its arrays are memory maps, so each rank reads only its own part."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.name == PROBLEM_FILE or path.is_dir():
        return load_problem(path if path.is_dir() else path.parent)
    raise InputError(f"{path}: a problem is a folder written by Problem.save")
