"""Opens a problem in whichever format its path names, and writes the answers that belong to that format."""

from __future__ import annotations

from os import PathLike
from pathlib import Path

from relaxmpi.formats.text import plain_suffix
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.model.storage import PROBLEM_FILE, load_problem


def load(path: str | PathLike[str], *, evidence: str | PathLike[str] | bool = True) -> Problem:
    """Open a .uai or .wcsp file, plain or compressed, or a saved problem, whose arrays become memory maps.

    evidence: for a UAI model, a file of observations, or False for none. By default, the .evid file beside it.
    """
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if plain_suffix(path) == ".uai" and not path.is_dir():
        from relaxmpi.formats.uai import read_uai

        return read_uai(path, evidence)
    if not isinstance(evidence, bool):
        raise InputError(f"{path}: evidence goes only with a .uai file")
    if path.name == PROBLEM_FILE or path.is_dir():
        return load_problem(path if path.is_dir() else path.parent)
    if plain_suffix(path) == ".wcsp":
        from relaxmpi.formats.wcsp import read_wcsp

        return read_wcsp(path)
    hint = "; color a graph with 'relaxmpi color', or read it with rx.load_graph" * (plain_suffix(path) == ".col")
    raise InputError(f"{path}: a problem is a .uai or .wcsp file, or a folder written by Problem.save{hint}")


def write_answers(result: Result, path: Path, folder: Path) -> None:
    """For the UAI model at `path`: NAME.uai.MAP, and NAME.uai.MAR if the result has marginals."""
    if plain_suffix(path) == ".uai":
        from relaxmpi.formats import uai

        name = path.name if path.suffix.lower() == ".uai" else path.stem
        uai.write_map(result, folder / f"{name}.MAP")
        (folder / f"{name}.MAR").unlink(missing_ok=True)
        if uai.has_marginals(result):
            uai.write_mar(result, folder / f"{name}.MAR")
