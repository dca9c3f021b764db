"""Text files, plain or compressed."""

from __future__ import annotations

import bz2
import gzip
import json
import lzma
import zlib
from collections.abc import Callable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

from relaxmpi.model.errors import InputError

MAX_BYTES = 1 << 30  # after unpacking; one rank reads all of a text file
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_CHUNK = 1 << 22


def plain_suffix(path: str | PathLike[str]) -> str:
    """The suffix that names the format, in lower case: ".uai" for both a.uai and a.UAI.gz."""
    name = Path(Path(path).name.lower())
    return Path(name.stem).suffix if name.suffix in _OPENERS else name.suffix


def read_bytes(path: str | PathLike[str]) -> bytes:
    """The content of a file, unpacked if its name ends in .gz, .bz2 or .xz."""
    path, chunks, length = Path(path), list[bytes](), 0
    too_large = InputError(f"{path}: it holds over {MAX_BYTES >> 20} MiB of text, which is the limit")
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            raise too_large
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            while chunk := file.read(max(size, _CHUNK)):
                chunks.append(chunk)
                if (length := length + len(chunk)) > MAX_BYTES:
                    raise too_large
    except EOFError:
        raise InputError(f"{path}: the compressed file is cut off") from None
    except (OSError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or f'it cannot be unpacked ({error})'}") from None
    return b"".join(chunks)


def decoded(content: bytes | bytearray, path: str | PathLike[str], encoding: str | None = None) -> str:
    try:
        text = content.decode(encoding or json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not {error.encoding.upper()} text; save it as UTF-8") from None
    except LookupError:
        raise InputError(f"there is no encoding {encoding!r}") from None
    if "\0" in text:
        raise InputError(f"{path}: this is not a text file")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_text(path: str | PathLike[str], encoding: str | None = None) -> str:
    """A plain or compressed file in UTF-8, UTF-16 or UTF-32, with every kind of line end as a newline."""
    return decoded(read_bytes(path), path, encoding)


def lines_of(text: str, start: int = 0) -> Iterator[str]:
    """The lines from an offset on, without a list of all of them in memory."""
    while start < len(text):
        end = text.find("\n", start + (1 << 16))
        end = len(text) if end < 0 else end
        yield from text[start:end].split("\n")
        start = end + 1
