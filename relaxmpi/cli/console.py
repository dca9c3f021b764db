"""What commands print: progress on stderr, and at the end a summary, or JSON, on stdout."""

from __future__ import annotations

import math
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from relaxmpi.cli.flags import Flags
    from relaxmpi.model.result import Result
    from relaxmpi.rules.rule import Row

TERMINAL = "RELAXMPI_TERMINAL_COLUMNS"
_SHOWN = {
    "energy": "energy {:.9g}",
    "lower_bound": "bound {:.9g}",
    "objective": "objective {:.9g}",
    "accuracy": "accuracy {:.4f}",
    "change": "change {:.3g}",
    "flips": "flips {:.0f}",
}
_PRINTED_ROWS = 40


def note_terminal() -> None:
    """A rank's stderr is a pipe, so the process that starts the ranks tells them of its terminal."""
    if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        os.environ[TERMINAL] = str(shutil.get_terminal_size().columns)


class Progress:
    """In a terminal, one line that is redrawn. In a log, plain lines, ever fewer as the run goes on."""

    _line_is_open: ClassVar[bool] = False

    def __init__(self, clock: Callable[[], float] = perf_counter) -> None:
        self._clock, self._columns = clock, int(os.environ.get(TERMINAL, 0))
        self._start = self._due = clock()

    def __call__(self, row: Row) -> None:
        now = self._clock()
        if now < self._due:
            return
        self._due = now + (0.1 if self._columns else min(60, 1 + (now - self._start) / 4))
        on_costs = "energy" in row and row.get("objective") == row["energy"]
        hidden = ("objective", "change") if on_costs else ()
        names = (name for name in _SHOWN if name in row and name not in hidden and not math.isnan(row[name]))
        values = "  ".join(_SHOWN[name].format(row[name]) for name in names)
        line = f"round {row['round']:5}  {now - self._start:6.1f} s  {values}"
        Progress._line_is_open = self._columns > 0
        sys.stderr.write(f"\r{line[: self._columns - 1]}\x1b[K" if self._columns else f"{line}\n")
        sys.stderr.flush()

    @staticmethod
    def clear() -> None:
        if Progress._line_is_open:
            Progress._line_is_open = False
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def pictures_written(write: Callable[[Path], None], folder: Path) -> list[str]:
    """Calls `write`. The folder may hold other pictures too: the user's, or those of an overwritten run."""

    def stamps() -> set[tuple[str, int]]:
        paths = [*folder.glob("*.png"), *folder.glob("rounds/*.png")]
        return {(path.relative_to(folder).as_posix(), path.lstat().st_mtime_ns) for path in paths}

    before = stamps()
    write(folder)
    return sorted(name for name, _ in stamps() - before)


def _print_pairs(lines: dict[str, str]) -> None:
    width = max(map(len, lines))
    print("\n".join(f"{name:{width}}  {text}" for name, text in lines.items()), flush=True)


def _print_columns(columns: dict[str, list[str]]) -> None:
    """As many as fit on a line."""
    room, shown = max(120, shutil.get_terminal_size().columns), []
    for name, cells in columns.items():
        width = max(map(len, (name, *cells)))
        room -= width + 2
        if room >= 0:
            shown.append([cell.rjust(width) for cell in (name, *cells)])
    print(*map("  ".join, zip(*shown, strict=True)), "", sep="\n")


def _renew_report(folder: Path, wanted: bool, result: Result | None = None, rule: str | None = None) -> dict[str, str]:
    """The page of an overwritten run would mislead, so it goes."""
    from relaxmpi.report.files import PAGE, is_report

    if is_report(folder / PAGE):
        (folder / PAGE).unlink()
    if not wanted:
        return {}
    from relaxmpi.report.page import write_report
    from relaxmpi.report.subjects import Subject

    write_report(Subject(folder.resolve().name, folder, result), folder / PAGE, rule=rule)
    return {"report": str(folder / PAGE)}


def conclude(result: Result, flags: Flags) -> None:
    """On rank 0, once the run folder is whole."""
    from relaxmpi.model.result import SUMMARY_FILE
    from relaxmpi.report.facts import facts
    from relaxmpi.report.sample import save_sample

    Progress.clear()
    save_sample(result, flags.out, thorough=flags.report)
    page = _renew_report(flags.out, flags.report, result, flags.rule)
    if flags.json:
        print((flags.out / SUMMARY_FILE).read_text(encoding="utf-8"), end="", flush=True)
    else:
        _print_pairs(facts(result) | {"run folder": str(flags.out)} | page)


def conclude_study(folder: Path, *, report: bool = False, json: bool = False) -> None:
    """On one rank, once the study folder is whole. Its JSON is study.json with the table added as `rows`."""
    from json import dumps

    from relaxmpi.model.storage import plain
    from relaxmpi.report.facts import in_words, title
    from relaxmpi.report.study import read_study

    Progress.clear()
    page = _renew_report(folder, report)
    stored, rows = read_study(folder)
    if json:
        print(dumps(plain(stored | {"rows": rows}), indent=1), flush=True)
        return
    columns = {title(name): [in_words(row[name]) for row in rows[:_PRINTED_ROWS]] for name in next(iter(rows), ())}
    whole = f"{folder / stored['table']} ({len(rows)} rows, {len(columns)} columns)"
    lines = {"study": stored["title"]}
    for name, cells in list(columns.items()):
        if 1 < len(rows) <= _PRINTED_ROWS and len({*cells}) == 1:  # the same in every row, so it is said once
            del columns[name]
            lines |= {name: cells[0]} if cells[0] else {}
    _print_columns(columns)
    _print_pairs(lines | {"table": whole} | page)
