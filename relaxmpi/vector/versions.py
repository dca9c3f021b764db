"""The versions of installed packages, kept in the cache: reading their metadata takes longer than a short run."""

from __future__ import annotations

import hashlib
import json
import os
from functools import cache
from importlib.util import find_spec

from relaxmpi.vector.cache import cache_folder, read_entry, write_entry

_PACKAGES = ("relaxmpi", "numpy", "llvmlite", "numba", "mpi4py")


@cache
def installed_versions() -> dict[str, str]:
    """Installing a package changes the folder that holds it, and so does an editable install beside the others."""
    files = [str(spec.origin) for spec in map(find_spec, _PACKAGES) if spec is not None]
    folders = [os.path.dirname(os.path.dirname(file)) for file in files[1:]]
    stamps = [os.stat(place).st_ctime_ns for place in (*files, *folders)]
    path = cache_folder() / f"versions_{hashlib.sha256(repr(files).encode()).hexdigest()[:40]}"
    stored_stamps, versions = json.loads(read_entry(path) or "[null, null]")
    if stored_stamps != stamps:
        from importlib.metadata import version

        versions = {name: version(name) for name in _PACKAGES}
        write_entry(path, json.dumps([stamps, versions]).encode())
    return dict(versions)
