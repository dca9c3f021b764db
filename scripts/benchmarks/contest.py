"""An application beside its peer: the two calls, and the command beside the peer's whole script."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import Row, best_time

_PATIENCE = 1.5  # seconds for repeating one measurement
_WATCHED = """
import runpy
try:
    runpy.run_module({!r}, run_name="__main__")
finally:
    print(open("/proc/self/status").read())
"""


def _seconds(work):
    first = best_time(work, 1)
    return min(first, best_time(work, min(5, repeats))) if (repeats := int(_PATIENCE / first)) else first


def _python(*arguments):
    return lambda: subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def peak_memory(module, *arguments):
    """In megabytes, of a whole process."""
    return int(re.search(rb"VmHWM:\s*(\d+)", _python("-c", _WATCHED.format(module), *arguments)().stdout)[1]) / 1024


@dataclass
class File:
    """An input of a command or a script, which its suffix says how to write."""

    name: str
    content: object

    def written(self, folder):
        path = Path(folder, self.name)
        if path.exists():
            return path
        if callable(self.content):
            self.content(path)
        elif path.suffix == ".png":
            Image.fromarray(self.content).save(path, compress_level=1)
        elif path.suffix == ".npy":
            np.save(path, self.content)
        else:
            np.savetxt(path, self.content, "%d" if self.content.dtype.kind in "iu" else "%.9g")
        return path


@dataclass
class Side:
    """`words` start with the name of the command, or of the script in `peers`. The call's `answer` is kept."""

    name: str
    call: Callable
    words: list | None = None
    answer: object = None
    seconds: float = 0.0

    def run(self):
        self.answer = self.call()
        return self.answer

    def line(self, folder):
        return [word.written(folder) if isinstance(word, File) else word for word in self.words]


def ours(call, words):
    """The call is made once, which compiles its kernels."""
    side = Side(f"`{words[0]}`", call, words)
    side.run()
    return side


def part(what, work, peer):
    """A measurement that explains a miss: some of our time, beside all of the peer's."""
    return Row(f"of the call, {what}", _seconds(work), "all of the peer's call", peer.seconds)


def contest(work, own, peer, truth=None):
    mine, theirs, notes = _seconds(own.run), _seconds(peer.run), ["", ""]
    own.seconds, peer.seconds = mine, theirs
    if truth is not None:
        notes = [f": {(labels != truth).mean():.1%} wrong" for labels in (own.answer.labels, peer.answer)]
    yield Row(f"{own.name}, {work}{notes[0]}", mine, peer.name + notes[1], theirs, faster=2)
    with tempfile.TemporaryDirectory() as folder:
        words, (script, *given) = own.line(folder), peer.line(folder)

        def in_new_folder(*line):
            return lambda: _python(*line, tempfile.mkdtemp(dir=folder))()

        command = in_new_folder("-m", "relaxmpi", *words, "--quiet", "--out")
        mine = min(best_time(command, 1), _seconds(command))
        theirs = _seconds(in_new_folder("-m", f"benchmarks.peers.{script}", *given))
    yield Row("the same by the command", mine, "that as a script", theirs, faster=2)
