"""The hardware model beside a plain round."""

import relaxmpi as rx
from benchmarks.harness import Row, group, random_inputs, round_time


@group
def hardware():
    """`rhz` on 1024 x 1024 nodes with 8 labels, in float32: a whole solve of 100 rounds, divided by 100."""
    lattice = rx.Lattice((1024, 1024))
    problem = rx.Problem.from_probabilities(lattice, *random_inputs(lattice, 8))
    machines = {
        "8-bit words, delay 2, 10% loss, activity 0.5": (rx.Hardware(word_bits=8, delay=2, loss=0.1, activity=0.5), 4),
        "8-bit words alone": (rx.Hardware(word_bits=8), 4),
        "every effect off": (rx.Hardware(), 1.1),
    }
    for name, (machine, target) in machines.items():
        ours, plain = (round_time(problem, "rhz", repeats=3, hardware=each) for each in (machine, None))
        yield Row(f"`rhz` round with {name}", ours, "a plain round", plain, within=target)
