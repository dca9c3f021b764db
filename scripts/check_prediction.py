"""Predicted against measured time of a round, on the ranks at hand. Run it on an idle machine:

    mpiexec -n 2 python scripts/check_prediction.py

The link is probed once, and each rule's compute rate is timed at one size that is not among those checked. The
speed of a shared machine drifts, so each case calibrates and measures three times, and the median error counts.
"""

from dataclasses import replace

from relaxmpi.engine.options import Options
from relaxmpi.parallel.probe import measure_link
from relaxmpi.parallel.world import world_of
from relaxmpi.studies import predict
from relaxmpi.studies.calibration import measure_processor
from relaxmpi.studies.speedup import measured_row
from relaxmpi.studies.timing import Protocol, Series, time_point
from relaxmpi.studies.workload import Workload

TOLERANCE, TRIALS = 0.25, 3
CASES = [  # rule, graph, the size that calibrates, the sizes that are checked
    ("rhz", "lattice", 4_000_000, (2_500_000, 9_000_000)),
    ("trws", "lattice", 2_000_000, (1_000_000, 4_000_000)),
    ("icm", "lattice3d", 2_000_000, (1_000_000, 4_000_000)),
    ("rhz", "geometric", 500_000, (300_000, 900_000)),
]


def trial(series, workload, nodes):
    """Collective. Rank 0 gets the measured and the predicted seconds of a round."""
    problem, rule, _ = Protocol(workload).case(series, world.size)
    processor = measure_processor(problem, rule, Options(), world.size, world)
    protocol = Protocol(replace(workload, nodes=nodes), rounds=10, repeats=3)
    point = time_point(protocol, series, world)
    if world.rank:
        return 1.0, 1.0
    row = predict(protocol.case(series, world.size)[0], rule, world.size, link, compute_rate=processor)
    return measured_row(point)["seconds_per_round"], row["predicted_seconds_per_round"]


world = world_of()
link, worst = measure_link(world), 0.0
say = print if world.rank == 0 else lambda *_: None
say(link)
for name, graph, calibrated, checked in CASES:
    for nodes in checked:
        trials = [
            trial(Series(name, None, True), Workload(nodes=calibrated, graph=graph), nodes) for _ in range(TRIALS)
        ]
        errors = sorted(predicted / measured - 1 for measured, predicted in trials)
        worst = max(worst, abs(errors[TRIALS // 2]))
        shown = ", ".join(f"{error:+.0%}" for error in errors)
        say(f"{name:5} {graph:10} {nodes:10,} nodes, {min(trials)[0] * 1e3:6.2f} ms a round: errors {shown}")
say(f"largest median error {worst:.0%}")
raise SystemExit(int(worst > TOLERANCE))
