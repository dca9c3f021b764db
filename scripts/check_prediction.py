"""Predicted against measured time of a round, on the ranks at hand. Run it on an idle machine:

    mpiexec -n 2 python scripts/check_prediction.py

The link is probed once, and each rule's compute rate is timed at one size that is not among those checked.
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

TOLERANCE = 0.25
CASES = [  # rule, graph, the size that calibrates, the sizes that are checked
    ("rhz", "lattice", 4_000_000, (2_500_000, 9_000_000)),
    ("trws", "lattice", 2_000_000, (1_000_000, 4_000_000)),
    ("icm", "lattice3d", 2_000_000, (1_000_000, 4_000_000)),
    ("rhz", "geometric", 500_000, (300_000, 900_000)),
]

world = world_of()
link, worst = measure_link(world), 0.0
say = print if world.rank == 0 else lambda *_: None
say(link)
for rule, graph, calibrated, checked in CASES:
    series, workload = Series(rule, None, True), Workload(nodes=calibrated, graph=graph)
    problem, local, _ = Protocol(workload).case(series, world.size)
    for nodes in checked:
        # Just before each check, as the speed of a shared machine drifts.
        processor = measure_processor(problem, local, Options(), world.size, world)
        protocol = Protocol(replace(workload, nodes=nodes), rounds=10)
        point = time_point(protocol, series, world)
        if world.rank == 0:
            row = predict(protocol.case(series, world.size)[0], rule, world.size, link, compute_rate=processor)
            measured, predicted = measured_row(point)["seconds_per_round"], row["predicted_seconds_per_round"]
            worst = max(worst, abs(predicted / measured - 1))
            say(
                f"{rule:5} {graph:10} {nodes:10,} nodes: measured {measured * 1e3:7.2f} ms, predicted"
                f" {predicted * 1e3:7.2f} ms ({row['predicted_wait_seconds'] / predicted:4.0%} of it waiting):"
                f" {predicted / measured - 1:+.0%}"
            )
say(f"largest error {worst:.0%}")
raise SystemExit(int(worst > TOLERANCE))
