"""Damages small files of every kind at random. Each must be read, or refused by an InputError of one short line.

As a script, it allows each case 2 s of CPU and all 3 GiB, and lists every different failure.

Usage: python scripts/fuzz_files.py [CASES [SEED [KIND...]]]
"""

import gzip
import io
import json
import logging
import random
import resource
import shutil
import signal
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from functools import cache, partial
from pathlib import Path

import fuzz_samples as samples
import numpy as np

import relaxmpi as rx
from relaxmpi.apps.color_fields import SegmentParameters
from relaxmpi.apps.polyhedra.database import load_index
from relaxmpi.apps.polyhedra.drawing import read_drawing
from relaxmpi.apps.texture_model import TextureModel
from relaxmpi.formats.images import open_raster
from relaxmpi.formats.items import read_items
from relaxmpi.formats.known import read_known
from relaxmpi.model.sources import whole
from relaxmpi.studies.sweep_plan import SweepPlan

STORED = Path(__file__).parents[1] / "tests" / "stored" / "format-1"
WORDS = [
    *" \t\n\r,;:=/|\"'#%{}[]<>&-+.e0123\x01\x1c\xa0²\uff11",
    "-1",
    "1e308",
    "1e999",
    "nan",
    "1.5",
    "9" * 11,
    "9" * 19,
]
WORDS += ["<!--", "]]>", "&#0;", "&x;", "<a>", "</a>", '""', " #", "true"]
LONG_WORDS = ["9" * 5000, "[ " * 3000, "a [ " * 3000, " " * 20000, "\n" * 20000, "1," * 1000, "x" * 200000]
VALUES = [
    None,
    True,
    -1,
    0,
    1,
    3,
    0.5,
    1e308,
    10**11,
    10**400,
    "",
    "x",
    "../x",
    [],
    [[]],
    [0],
    [None, "x"],
    {},
    {"x": 1},
]
_MOST_PIXELS = 1 << 22  # that are read of an image; applications read a large one in boxes, or refuse it


def damaged(content: bytes, rng: random.Random, binary: bool = False) -> bytes:
    for _ in range(rng.choice([1, 1, 2, 3])):
        start = rng.randrange(len(content) + 1)
        end = start + rng.choice([0, 0, 1, 1, 1, 2, 8, 8, len(content)])
        word = rng.choice(LONG_WORDS if rng.random() < 0.1 else WORDS).encode()
        piece = rng.choice([b"", word, word, content[start:end] * 2])
        if rng.random() < (0.9 if binary else 0.03):
            piece, end = rng.choice([rng.randbytes(1), b"\0", b"\1", b"\xff"]), start + 1
        content = content[:start] + piece + content[end:]
    return content


def altered(value, rng: random.Random):
    """JSON that is still JSON: one value replaced, or one entry left out."""
    if not isinstance(value, dict | list) or not value or rng.random() < 0.08:
        return rng.choice(VALUES)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = altered(value[key], rng)
    return value


def altered_array(content: bytes, rng: random.Random) -> bytes:
    array, file = np.load(io.BytesIO(content)), io.BytesIO()
    kind = rng.choice([np.float16, np.int8, np.bool_, np.complex64, "U1"])
    with warnings.catch_warnings(action="ignore"):
        choices = [
            array[1:],
            array[:0],
            array[None],
            array.T,
            array.sum(),
            array.astype(kind),
            array * 1e3,
            1.0 - array,
        ]
    np.save(file, rng.choice(choices))
    return file.getvalue()


def graph_in(path):
    graph = rx.load_graph(path)
    edges = graph.edges()
    assert len(np.unique(np.sort(edges), axis=0)) == graph.num_edges
    assert len(set(graph.node_names())) == rx.Graph(edges, graph.num_nodes).num_nodes
    assert graph.weights is None or np.isfinite(graph.weights).sum() == graph.num_edges
    assert all(len(column) == graph.num_nodes for column in graph.node_data.values())
    return graph


def problem_in(path, **options):
    problem = rx.load(path, **options)
    assert not np.isnan(problem.energy(np.zeros(problem.num_nodes, int)))
    return problem


def evidence_in(path):
    (model := path.with_name("model.uai")).write_text(samples.MODELS["a.uai"])
    return problem_in(model, evidence=path)


def known_in(path):
    graph = rx.Graph([(0, 1)], names=[1, 2, 3, "Bo", "Cy"])
    assert read_known(path, graph).keys() <= set(graph.names)


def image_in(path):
    values = open_raster(path).values
    return values[whole(values.shape)] if np.prod(values.shape, dtype=float) <= _MOST_PIXELS else None


def report_of(path):
    return rx.write_report([path], path.with_name("page.html"))


@cache
def tiffs():
    import tifffile

    pixels = np.arange(2 * 20 * 18, dtype=np.uint8).reshape(2, 20, 18) % 7
    ways = {
        "plain": (pixels[0], {}),
        "tiled": (pixels[0], {"tile": (16, 16), "compression": "zlib", "extratags": [(42113, "s", 0, "3", True)]}),
        "strips": (pixels, {"rowsperstrip": 8, "compression": "lzw", "photometric": "minisblack"}),
        "imagej": (pixels, {"imagej": True, "metadata": {"axes": "ZYX", "spacing": 2}}),
        "ome": (pixels, {"ome": True, "metadata": {"axes": "ZYX", "PhysicalSizeZ": 2, "UUID": "1"}}),
    }
    files = {f"{name}.tif": io.BytesIO() for name in ways}
    for file, (values, options) in zip(files.values(), ways.values(), strict=True):
        tifffile.imwrite(file, values, **options)
    return {name: file.getvalue() for name, file in files.items()}


def text_case(texts, folder, rng):
    name, sample = rng.choice(list(texts.items()))
    packed, content = rng.random() < 0.05, sample.encode()
    if name.endswith(".json") and rng.random() < 0.7:
        content = json.dumps(altered(json.loads(content), rng)).encode()
    else:
        content = damaged(gzip.compress(content, mtime=0) if packed else content, rng, packed)
        name += ".gz" * packed
    (folder / name).write_bytes(content)
    return folder / name, folder / name


def tiff_case(folder, rng):
    name, sample = rng.choice(list(tiffs().items()))
    (folder / name).write_bytes(damaged(sample, rng, binary=True))
    return folder / name, folder / name


def stored_case(pattern, folder, rng):
    """A copy of a stored folder, in which one file is damaged or missing."""
    shutil.rmtree(folder / "stored", ignore_errors=True)
    copy = shutil.copytree(rng.choice(sorted(STORED.glob(pattern))), folder / "stored")
    suffixes = rng.choice([(".json",), (".json",), (".json", ".npy", ".csv")])
    path = rng.choice([path for path in sorted(copy.rglob("*")) if path.suffix in suffixes])
    content, way = path.read_bytes(), rng.random()
    if way < 0.03:
        path.unlink()
    elif way < 0.3 or path.suffix == ".csv":
        path.write_bytes(damaged(content, rng, path.suffix == ".npy"))
    elif path.suffix == ".npy":
        path.write_bytes(altered_array(content, rng))
    else:
        path.write_text(json.dumps(altered(json.loads(content), rng)))
    return copy, path


KINDS = {
    "graphs": (partial(text_case, samples.GRAPHS), graph_in),
    "models": (partial(text_case, samples.MODELS), problem_in),
    "evidence": (partial(text_case, samples.EVIDENCE), evidence_in),
    "known": (partial(text_case, samples.KNOWN), known_in),
    "items": (partial(text_case, samples.ITEMS), read_items),
    "drawings": (partial(text_case, samples.DRAWINGS), read_drawing),
    "parameters": (partial(text_case, samples.SEGMENT_PARAMETERS), SegmentParameters.load),
    "hardware": (partial(text_case, samples.HARDWARE), rx.Hardware.load),
    "sweeps": (partial(text_case, samples.SWEEPS), SweepPlan.of),
    "tiff": (tiff_case, image_in),
    "problems": (partial(stored_case, "problems/*"), problem_in),
    "runs": (partial(stored_case, "run"), rx.load_result),
    "indexes": (partial(stored_case, "index"), load_index),
    "textures": (partial(stored_case, "texture"), TextureModel.load),
    "checkpoints": (partial(stored_case, "paused/[rt]*"), rx.resume),
    "reports": (partial(stored_case, "[rs][ut]*"), report_of),
}
SLOW = {"checkpoints": 0.1, "reports": 0.01}  # shares of the cases


def outcome(kind, path):
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            KINDS[kind][1](path)
    except rx.InputError as error:
        # A checkpoint holds the arguments of a call, whose own checks name the argument.
        assert str(path.parent) in str(error) or kind == "checkpoints", f"the message names no file: {error}"
        assert len(str(error)) < 2100 and "\n" not in str(error), f"the message is no short line: {error}"
        return "refused"
    return "read"


def _place(error):
    """In relaxmpi, where it was raised; for a poor message, where that was."""
    error = error.__context__ if isinstance(error.__context__, rx.InputError) else error
    frames = traceback.extract_tb(error.__traceback__)
    last = [frame for frame in frames if Path(rx.__file__).parent in Path(frame.filename).parents] or frames
    return f"{Path(last[-1].filename).name}:{last[-1].lineno}"


def fuzz(kind: str, folder: Path, cases: int, seed: int, set_timer=lambda seconds: None) -> tuple[Counter, list[str]]:
    """How many were read and refused, and an account of the first failure at each place in the code."""
    outcomes, failures = Counter(), {}
    for case in range(cases):
        path, changed = KINDS[kind][0](folder, random.Random(f"{kind} {seed} {case}"))
        content = changed.read_bytes() if changed.exists() else b""
        try:
            set_timer(2)
            outcomes[outcome(kind, path)] += 1
        except Exception as error:
            cause = f"{type(error).__name__}: {error!s:.200} at {_place(error)}"
            account = f"seed {seed}, case {case}, {changed.name}: {cause}; {content[:100]!r}"
            failures.setdefault((type(error), _place(error)), account)
        finally:
            set_timer(0)
    return outcomes, list(failures.values())


def _time_out(*_):
    raise TimeoutError("over 2 s of CPU")


def main(cases="2000", seed="1", *kinds):
    resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
    signal.signal(signal.SIGVTALRM, _time_out)
    logging.disable()  # tifffile reports each odd tag
    failed = False
    for kind in kinds or KINDS:
        share = SLOW.get(kind, 1)
        with tempfile.TemporaryDirectory() as name:
            fuzz(kind, Path(name), int(300 * share), 0)  # imports and compiles, which is charged to no case
            timer = partial(signal.setitimer, signal.ITIMER_VIRTUAL)
            outcomes, failures = fuzz(kind, Path(name), int(int(cases) * share), int(seed), timer)
        print(f"{kind}: {outcomes['read']} read, {outcomes['refused']} refused", *failures, sep="\n  ", flush=True)
        failed |= bool(failures)
    return failed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
