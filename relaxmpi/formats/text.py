"""Text files, plain or compressed."""

from __future__ import annotations

import bz2
import gzip
import io
import json
import lzma
import os
import zlib
from collections.abc import Callable
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.errors import InputError

Bytes = NDArray[np.uint8]
PADDING = 32  # bytes
MAX_BYTES = 1 << 30  # after unpacking; one rank reads all of a text file
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_CHUNK = 1 << 22


def plain_suffix(path: str | PathLike[str]) -> str:
    """The suffix that names the format, in lower case: ".uai" for both a.uai and a.UAI.gz."""
    stem, suffix = os.path.splitext(os.fspath(path).lower())
    return os.path.splitext(stem)[1] if suffix in _OPENERS else suffix


def room_for(size: int) -> Bytes:
    """Scanners read a little past a text, and write unquoted words behind it. Untouched pages take no memory."""
    return np.empty(2 * (size + PADDING), np.uint8)


def read_bytes(path: str | PathLike[str]) -> tuple[Bytes, int]:
    """The `room_for` a file with its content, unpacked if the name ends in .gz, .bz2 or .xz, and the content's size."""
    opener, size = _OPENERS.get(os.path.splitext(path)[1].lower(), io.FileIO), 0
    try:
        with opener(path, "rb") as file:
            if (capacity := os.fstat(file.fileno()).st_size + 1) <= MAX_BYTES + 1:
                codes = room_for(capacity)
                while size <= MAX_BYTES and (count := file.readinto(codes[size : min(capacity, size + _CHUNK)])):
                    if (size := size + count) == capacity <= MAX_BYTES:
                        capacity = min(8 * capacity + _CHUNK, MAX_BYTES + 1)
                        content, codes = codes[:size], room_for(capacity)
                        codes[:size] = content
                if size <= MAX_BYTES:
                    return codes, size
    except EOFError:
        raise InputError(f"{path}: the compressed file is cut off") from None
    except (OSError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or f'it cannot be unpacked ({error})'}") from None
    raise InputError(f"{path}: it holds over {MAX_BYTES >> 20} MiB of text, which is the limit")


def decoded(content: Bytes, path: str | PathLike[str], encoding: str | None = None) -> str:
    try:
        text = str(content.data, encoding or json.detect_encoding(content[:4].tobytes()))
    except UnicodeDecodeError as error:
        line = np.count_nonzero(content[: error.start] == ord("\n")) + 1
        raise InputError(f"{path}, line {line}: this is not {error.encoding.upper()} text; save it as UTF-8") from None
    except (LookupError, UnicodeError):
        raise InputError(f"{path}: there is no encoding {encoding!r}") from None
    if "\0" in text:
        raise InputError(f"{path}: this is not a text file")
    return text


def read_text(path: str | PathLike[str]) -> str:
    """A plain or compressed file in UTF-8, UTF-16 or UTF-32, with every kind of line end as a newline."""
    codes, size = read_bytes(path)
    text = decoded(codes[:size], path)
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
