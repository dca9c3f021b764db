"""Damages small graph files at random. Each must give a graph or an InputError, within 2 s of CPU and 2 GiB.

The compiled readers, which large files get, must give the same as the careful ones.

Usage: python scripts/fuzz_graph_files.py [CASES [SEED]]
"""

import gzip
import random
import resource
import signal
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np

import relaxmpi as rx
from relaxmpi.formats import scan

SAMPLES = {
    "a.txt": "# Nodes: 4 Edges: 4\n1\t2\n2\t3\n3\t7\n7\t1\n",
    "a.csv": 'source,target,weight\nAl,Bo,1.5\nBo,"Cy, Jr",2\nBo,Al,-3\n',
    "a.tsv": "who\twhom\nAl\tBo\nBo\tCy\n",
    "b.txt": "x y 1.5\ny z 2e-3\nz w -4\nw x 0.1234567890123456789\n",
    "b.csv": ",from,to,kind\n0,1,2,a\n1,2,3,b\n2,3,1,c\n",
    "b.graph": "4 3\n2 3\n1 4\n1\n2\n",
    "a.edges": "1 2 {'weight': 2}\n2 3 {}\n",
    "G0.txt": "4 3\n1 2 1\n2 3 -1\n3 4 1\n",
    "a.col": "c x\np edge 4 3\ne 1 2\ne 2 3\ne 3 4\n",
    "a.graph": "4 2 11\n1 2 5\n1 1 5 4 2\n1\n1 2 2\n",
    "a.mtx": "%%MatrixMarket matrix coordinate real general\n3 3 2\n1 2 .5\n2 3 -1\n",
    "b.mtx": "%%MatrixMarket matrix array real symmetric\n2 2\n0\n1\n0\n",
    "a.gml": 'graph [\nnode [ id 1 label "a" ]\nnode [ id 2 label "b" ]\nedge [ source 1 target 2 weight 2 ]\n]\n',
    "a.graphml": '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">'
    '<key id="w" for="edge" attr.name="weight" attr.type="double"/><graph edgedefault="directed">'
    '<node id="a"/><node id="b"/><edge source="a" target="b"><data key="w">2</data></edge></graph></graphml>',
}
WORDS = [
    "0",
    "-1",
    "1e308",
    "1e999",
    "nan",
    "99999999999",
    "9" * 19,
    "9" * 5000,
    "²",
    "\uff11",
    "\x1c",
    "1.5",
    "[ " * 3000,
]
WORDS += [*" \t\n\r,;|\"'#%{}[]<>&-+.e", " " * 20000, "\n" * 20000, "1," * 10000, "x" * 200000]


def damaged(content: bytes, rng: random.Random) -> bytes:
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(content) + 1)
        end = start + rng.choice([0, 0, 1, 1, 2, 8, len(content)])
        piece = rng.choice([b"", rng.choice(WORDS).encode(), rng.choice(WORDS).encode(), content[start:end] * 2])
        content = content[:start] + (rng.randbytes(1) if rng.random() < 0.05 else piece) + content[end:]
    return content


def outcome(path: Path):
    """The graph's content, or the error's message."""
    try:
        with warnings.catch_warnings(action="error"):
            graph = rx.load_graph(path)
    except rx.InputError as error:
        assert str(error).startswith(str(path)) and len(str(error)) < 600 and "\n" not in str(error)
        return str(error)
    assert len(np.unique(np.sort(graph.edges()), axis=0)) == graph.num_edges
    assert len(set(graph.node_names())) == graph.num_nodes
    assert graph.weights is None or np.isfinite(graph.weights).sum() == graph.num_edges
    return graph.edges().tolist(), graph.names, graph.notes, None if graph.weights is None else graph.weights.tolist()


def fuzz(folder: Path, cases: int, seed: int, before_each=lambda: None) -> Counter:
    rng, outcomes = random.Random(seed), Counter()
    for _ in range(cases):
        name, sample = rng.choice(list(SAMPLES.items()))
        packed = rng.random() < 0.05
        content = damaged(gzip.compress(sample.encode(), mtime=0) if packed else sample.encode(), rng)
        path = folder / (name + ".gz" * packed)
        path.write_bytes(content)
        before_each()
        try:
            found = outcome(path)
            with mock.patch.object(scan, "LEAST_LENGTH", 0):
                assert outcome(path) == found, "the compiled reader differs from the careful one"
            outcomes["refused" if isinstance(found, str) else "read"] += 1
        except BaseException as error:
            error.add_note(f"{path.name}, {len(content)} bytes: {content[:200]!r} ... {content[-60:]!r}")
            raise
    return outcomes


if __name__ == "__main__":
    import networkx  # noqa: F401  (so that importing it is charged to no case)

    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    cases, seed = [*map(int, sys.argv[1:]), *(20000, 1)[len(sys.argv) - 1 :]]
    with tempfile.TemporaryDirectory() as name:
        fuzz(Path(name), 300, 0)  # compiles
        print(dict(fuzz(Path(name), cases, seed, lambda: signal.setitimer(signal.ITIMER_VIRTUAL, 2))))
