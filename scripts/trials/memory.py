"""Solves large problems from files on 1 and 4 ranks, and compares the ranks' peak memory and the labels.

The default sizes need 9 GB of memory, and 10 GB of disk in TMPDIR.
"""

import argparse
import filecmp
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import relaxmpi as rx
from relaxmpi.parallel.launch import launcher

# The peak resident size, mapped pages of files included.
MEASURED = """
import atexit, os, pathlib, re
def note():
    peak = re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]
    pathlib.Path(os.environ["PEAKS"], str(os.getpid())).write_text(peak)
atexit.register(note)
from relaxmpi.cli.main import main
main()
"""


def random_costs(graph):
    def costs(block):
        shape = [axis.stop - axis.start for axis in block] if isinstance(block, tuple) else block.shape
        return rng.random((*shape, 4), np.float32)

    rng = np.random.default_rng(0)
    return rx.Problem.from_costs(graph, costs, rx.Potts(0.3))


def shuffled(graph):
    """Neither the ids nor the order of the edges say where a node is."""
    rng = np.random.default_rng(1)
    edges = rng.permutation(graph.num_nodes)[graph.edges()]
    return rx.Graph(edges[rng.permutation(len(edges))], graph.num_nodes)


GRAPHS = {
    "lattice": lambda nodes: rx.Lattice((round(nodes**0.5),) * 2),
    "mesh": lambda nodes: shuffled(rx.generate("geometric", nodes=nodes).graph),
    "power-law": lambda nodes: rx.generate("power-law", nodes=nodes).graph,
}


def peak(ranks, *arguments, status=0):
    """In MB, of the rank that took most."""
    command, environment = launcher(ranks)
    with tempfile.TemporaryDirectory() as peaks:
        line = [*command, sys.executable, "-c", MEASURED, *map(str, arguments), "--quiet"]
        done = subprocess.run(line, env=environment | {"PEAKS": peaks}, capture_output=True, text=True)
        if done.returncode != status:
            sys.exit(f"exit status {done.returncode}: {done.stderr}")
        return max(int(path.read_text()) for path in Path(peaks).iterdir()) * 1024 / 1e6


def compare(problem, rule, rounds, paused, folder):
    def run(ranks, out):
        line = ["solve", problem, "--rule", rule, "--max-rounds", rounds, "--out", out]
        if paused:
            return max(peak(ranks, *line, "--wall-time", 0, status=75), peak(ranks, "resume", out))
        return peak(ranks, *line)

    alone, shared = run(1, folder / "one"), run(4, folder / "four")
    energies = {json.loads((folder / run / "summary.json").read_text())["energy"] for run in ("one", "four")}
    same = len(energies) == 1 and filecmp.cmp(folder / "one/labels.npy", folder / "four/labels.npy", shallow=False)
    return alone, shared, same


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=list(GRAPHS))
    parser.add_argument("--rules", nargs="+", default=["trws", "rhz"])
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--paused", action="store_true", help="pause each run at a checkpoint, and resume it")
    parser.add_argument("--share", type=float, default=1, help="of 10^8 nodes for the lattice and 10^7 for the others")
    arguments, failed = parser.parse_args(), False
    print("| problem | rule | 1 rank | largest of 4 ranks | limit | same bits |\n" + "| --- " * 6 + "|")
    for kind in arguments.graphs:
        nodes = round(arguments.share * (10**8 if kind == "lattice" else 10**7))
        with tempfile.TemporaryDirectory() as scratch:
            random_costs(GRAPHS[kind](nodes)).save(problem := Path(scratch, "problem"))
            for rule in arguments.rules:
                alone, shared, same = compare(problem, rule, arguments.rounds, arguments.paused, Path(scratch, rule))
                limit = 0.35 * alone + 300
                figures = " | ".join(f"{size:,.0f} MB" for size in (alone, shared, limit))
                print(f"| {kind}, {nodes:,} nodes | {rule} | {figures} | {'yes' if same else 'NO'} |", flush=True)
                failed |= shared > limit or not same
    sys.exit(failed)


if __name__ == "__main__":
    main()
