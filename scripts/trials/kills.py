"""Kills runs at random moments, resumes each on another number of ranks, and compares with an unbroken run.

Every third kill waits until a checkpoint is being written. The victim is one rank, so the time that the rest of the job
takes to end is measured too. Linux only.
"""

import argparse
import filecmp
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import relaxmpi as rx
from relaxmpi.parallel.launch import launcher

RANK = """
import os, pathlib
pathlib.Path(os.environ["RANK_IDS"], str(os.getpid())).touch()
from relaxmpi.cli.main import main
main()
"""
FIXED = ["--tol", "none", "--max-rounds", "150"]
CASES = {
    "trws, lattice": ["lattice", "--rule", "trws", *FIXED],
    "gibbs, mesh": ["mesh", "--rule", "gibbs", "--seed", "7", *FIXED],
    "bp, hardware": ["lattice", "--rule", "bp", "--hardware", "machine.toml", *FIXED],
    "auto, lattice": ["lattice"],
}
EVERY = 10


def write_inputs():
    rng = np.random.default_rng(0)
    graphs = {"lattice": rx.Lattice((340, 300)), "mesh": rx.generate("geometric", nodes=60_000).graph}
    for name, graph in graphs.items():
        unary = rng.random((*graph.shape, 4), np.float32)
        rx.Problem.from_costs(graph, unary, rx.Potts(1), rng.normal(0.2, 0.6, graph.num_edges)).save(name)
    Path("machine.toml").write_text("word_bits = 8\ndelay = 1\njitter = 2\nloss = 0.1\nactivity = 0.8\n")


def start(ranks, *arguments):
    command, environment = launcher(ranks)
    ids = Path(tempfile.mkdtemp(dir="."))
    line = [*command, sys.executable, "-c", RANK, *map(str, arguments), "--quiet"]
    with open("log", "w") as log:
        return subprocess.Popen(line, env=environment | {"RANK_IDS": str(ids)}, stdout=log, stderr=log), ids


def finish(ranks, *arguments):
    if start(ranks, *arguments)[0].wait():
        sys.exit(Path("log").read_text())


def kill_one(job, ids, out, rng, in_write):
    """The seconds from the kill to the job's end, or None if it finished first."""
    shelf = out / "checkpoint"
    before, wanted, new = {*shelf.glob("run-*")}, rng.randrange(1, 4), set()
    while job.poll() is None and len(new) < wanted:
        new |= {*shelf.glob("run-*")} - before
        time.sleep(0.005)
    while in_write and job.poll() is None and not (shelf / "draft").exists():
        time.sleep(0.0005)
    time.sleep(rng.uniform(0, 0.01 if in_write else 0.4))
    try:
        os.kill(int(rng.choice(os.listdir(ids))), signal.SIGKILL) if job.poll() is None else job.wait()
    except ProcessLookupError:
        job.wait()
    began = time.monotonic()
    return time.monotonic() - began if job.wait(timeout=60) and shelf.exists() else None


def same_run(first, second):
    summaries = [json.loads((folder / "summary.json").read_text()) for folder in (first, second)]
    scalars = all(summaries[0][n] == summaries[1][n] for n in ("rounds", "energy", "lower_bound", "stop_reason"))
    return scalars and all(filecmp.cmp(path, second / path.name, shallow=False) for path in first.glob("*.npy"))


def try_case(name, kills, rng):
    """A run is killed again and again. If it finishes too soon, another is started."""
    line, unbroken = ["solve", *CASES[name], "--state", "--out"], Path(tempfile.mkdtemp(dir="."))
    finish(1, *line, unbroken)
    delays, writes, same, ranks = [], 0, True, 1
    while len(delays) < kills:
        out = Path(tempfile.mkdtemp(dir="."))
        arguments = [*line, out, "--checkpoint-every", EVERY]
        while not (out / "summary.json").exists() or (out / "checkpoint").exists():
            ranks = rng.choice([count for count in (1, 2, 3, 4) if count != ranks])
            if len(delays) == kills:
                finish(ranks, *arguments)
                break
            if (delay := kill_one(*start(ranks, *arguments), out, rng, len(delays) % 3 == 0)) is not None:
                if "relaxmpi: error" in (log := Path("log").read_text()) or "Traceback" in log:
                    sys.exit(log)
                delays.append(delay)
                writes += (out / "checkpoint" / "draft").exists()
            arguments = ["resume", out]
        same &= same_run(unbroken, out)
    print(f"| {name} | {len(delays)} | {writes} | {max(delays):.2f} s | {'yes' if same else 'NO'} |", flush=True)
    return same and max(delays) < 10


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=5, help="of each of the four runs")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print("| run | kills | during a write | longest until the job ended | same bits |\n" + "| --- " * 5 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_inputs()
        passed = [try_case(name, arguments.kills, random.Random(f"{name}{arguments.seed}")) for name in CASES]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
