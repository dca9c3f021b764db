"""The predicted time of a round against SimGrid's replay of every rank's real layout, at 64 and 1,000 ranks.

It needs `smpirun` (Debian: libsimgrid-dev). The traces come from the engine's own layouts and halo plans, so they share
only the rates with the prediction. SimGrid's corrections for a particular Ethernet are switched off.
"""

import math
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from relaxmpi.parallel.blocks import BlockLayout
from relaxmpi.parallel.deal import lattice_blocks
from relaxmpi.studies import Link, predict
from relaxmpi.studies.workload import Workload

TOLERANCE, ROUNDS, LABELS, NODES_PER_SECOND = 0.25, 5, 8, 1e8
LINKS = [Link(2e-6, 10e9, math.inf), Link(50e-6, 125e6, math.inf)]
RULES = {"rhz": ("lockstep", "node", [False]), "trws": ("sweep", "edge", [False, True])}
PLATFORM = """<?xml version="1.0"?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
  <cluster id="c" prefix="h" suffix="" radical="0-{last}" speed="{speed}f" bw="{link.bandwidth}Bps" lat="{half}s"
           sharing_policy="SPLITDUPLEX"/>
</platform>
"""
SETTINGS = ["smpi/privatization:no", "smpi/bw-factor:0:1", "smpi/lat-factor:0:1", "network/crosstraffic:0"]
SETTINGS += ["smpi/async-small-thresh:1000000000", "smpi/send-is-detached-thresh:1000000000"]


def round_of(layout, space, steps):
    for backward in steps:
        for phase in layout.phases[:: -1 if backward else 1]:
            before, after = ((b[:, 3:] - b[:, :3]).prod(axis=1).sum() / len(steps) for b in phase[1:])
            yield f"compute {before}"
            for call, side in zip(("isend", "irecv"), layout.transfers(space), strict=True):
                ahead = side.receiver < side.sender if backward else side.receiver > side.sender
                peers = side.ordered((side.sender == phase.number) & (ahead | (space == "node")))[0]
                for peer, rows in zip(*np.unique(peers, return_counts=True), strict=True):
                    yield f"{call} {peer} 1 {rows * LABELS * 4} 6"  # tag 1, and type 6 is a byte
            yield from (f"compute {after}", "waitall")


def write_traces(folder, problem, rule, ranks):
    schedule, space, steps = RULES[rule]
    blocks = lattice_blocks(problem, schedule, "blocks", ranks)
    for rank in range(ranks):
        actions = ["init", *list(round_of(BlockLayout(*blocks, schedule, rank), space, steps)) * ROUNDS, "finalize"]
        (folder / f"{rank}.txt").write_text("".join(f"{rank} {action}\n" for action in actions))
    (folder / "traces").write_text("".join(f"{folder}/{rank}.txt\n" for rank in range(ranks)))
    (folder / "hosts").write_text("".join(f"h{rank}\n" for rank in range(ranks)))


def replayed_seconds(folder, ranks, link):
    platform = PLATFORM.format(last=ranks - 1, speed=NODES_PER_SECOND, link=link, half=link.latency / 2)
    (folder / "platform.xml").write_text(platform)
    line = ["smpirun", "-np", str(ranks), "-platform", "platform.xml", "-hostfile", "hosts", "-replay", "traces"]
    done = subprocess.run([*line, *(f"--cfg={s}" for s in SETTINGS)], cwd=folder, capture_output=True, text=True)
    if "Simulation time" not in done.stderr:
        sys.exit(done.stdout + done.stderr)
    return float(done.stderr.split("Simulation time")[1].split()[0]) / ROUNDS


worst = 0.0
for ranks in (64, 1000):
    for rule, workload in [
        ("rhz", Workload(nodes_per_rank=10_000, labels=LABELS)),
        ("rhz", Workload(nodes_per_rank=125_000, graph="lattice3d", labels=LABELS)),
        ("trws", Workload(nodes_per_rank=1_000_000, labels=LABELS)),
    ]:
        problem = workload.problem(ranks, costs=rule == "trws")
        with tempfile.TemporaryDirectory() as name:
            write_traces(Path(name), problem, rule, ranks)
            for link in LINKS:
                replayed = replayed_seconds(Path(name), ranks, link)
                predicted = predict(problem, rule, ranks, link, compute_rate=NODES_PER_SECOND)
                error = predicted["predicted_seconds_per_round"] / replayed - 1
                worst = max(worst, abs(error))
                print(f"{ranks:5} ranks, {rule}, {workload}, {link.bandwidth:.3g} B/s: {replayed:.4g} s, {error:+.1%}")
print(f"largest error {worst:.1%}")
sys.exit(int(worst > TOLERANCE))
