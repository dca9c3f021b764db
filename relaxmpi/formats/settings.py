"""TOML files of settings."""

from __future__ import annotations

import difflib
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from relaxmpi.model.errors import InputError

_LARGEST_BYTES = 1 << 24


def _read(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size <= _LARGEST_BYTES:
            return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError("TOML must be saved as UTF-8") from None
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(getattr(error, "strerror", None) or f"this is not TOML: {error}") from None
    raise InputError(f"a file of settings may have {_LARGEST_BYTES >> 20} MiB: put long lists in .npy files")


@contextmanager
def settings_in(path: str | PathLike[str]) -> Iterator[dict[str, Any]]:
    """Any error about them, in reading or in use, gets the file's name."""
    try:
        yield _read(Path(path))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def suggestion(name: object, known: Iterable[str]) -> str:
    """The end of a message about an unknown name; empty if no known one is like it."""
    near = difflib.get_close_matches(str(name), list(known), 1)
    return f": did you mean {near[0]}?" if near else ""
