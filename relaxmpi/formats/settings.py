"""TOML files of settings."""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import Any

from relaxmpi.model.errors import InputError

_LARGEST_BYTES = 1 << 24


def read_settings(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _LARGEST_BYTES:
            raise InputError(f"a file of settings may have {_LARGEST_BYTES >> 20} MiB: put long lists in .npy files")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path}: TOML must be saved as UTF-8") from None
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
