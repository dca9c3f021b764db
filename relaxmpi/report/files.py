"""Where the page goes, and how one is known again."""

from __future__ import annotations

from pathlib import Path

PAGE = "report.html"
_MARK = b'<meta name="generator" content="relaxmpi">'


def is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with open(path, "rb") as file:
        return _MARK in file.read(256)
