"""The things that format-1 holds, from synthetic data.

That folder was written by release 0.1.0, running this file in an empty folder. Never write it again: a later format
gets a folder of its own.
"""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

import relaxmpi as rx
from relaxmpi.apps.polyhedra.render import view_of
from relaxmpi.apps.texture_model import train_texture
from relaxmpi.cli.main import run

FIXED = {"max_rounds": 9, "tol": None}
EFFECTS = {"word_bits": 6, "delay": 1, "jitter": 2, "loss": 0.2, "activity": 0.7, "dead": [3], "dead_from": 1}
SWEEP = {"generate": {"graph": [6, 5]}, "rules": ["rhz"], "max_rounds": 5, "grid": {"word_bits": [4, 6]}}
SOLIDS = ("cube", "prism3")


def numbers(*shape):
    """In (0, 1), and the same under any version of NumPy's generators."""
    return ((np.arange(1, np.prod(shape) + 1) ** 2 * 37 % 101 + 1) / 103).reshape(shape).astype(np.float32)


def problems():
    lattice, torus = rx.Lattice((5, 4)), rx.Lattice((3, 3, 3), periodic=True)
    graph = rx.Graph([(0, 1), (2, 1), (2, 3), (3, 0), (4, 2), (0, 4)], 6)
    named = rx.Graph(graph.edges(), 6, names=list("abcdef"))
    return {
        "costs-lattice": rx.Problem.from_costs(lattice, numbers(5, 4, 3), rx.TruncatedLinear(0.3, 2), numbers(31)),
        "costs-graph": rx.Problem.from_costs(
            graph, numbers(6, 3), numbers(6, 3, 3), hyperedges=[([(0, 2, 5)], numbers(3, 3, 3))]
        ),
        "probabilities-lattice": rx.Problem.from_probabilities(torus, numbers(27, 2), list(numbers(3, 2, 2))),
        "probabilities-graph": rx.Problem.from_probabilities(
            graph, numbers(6, 3), numbers(3, 3), kind="ratio", reverse=numbers(3, 3) + 1
        ),
        "constraints-lattice": rx.Problem.from_constraints(lattice, numbers(5, 4, 3) > 0.1, ~np.eye(3, dtype=bool)),
        "constraints-graph": rx.Problem.from_constraints(
            named, numbers(6, 3) > 0.2, numbers(3, 3) > 0.2, label_names=["x", "y", "z"]
        ),
        "generated-lattice": rx.generate((6, 5), labels=3, seed=1),
        "generated-graph": rx.generate("geometric", nodes=20, neighbors=4, form="costs", seed=2),
    }


def paused_calls():
    """By name: the problem, the rule and the options."""
    made, glass = problems(), rx.Lattice((34, 30), neighbors=4)
    unary, weights = (np.round(part * 9).astype(np.int8) for part in (numbers(34, 30, 2), numbers(glass.num_edges)))
    return {
        "trws": (made["costs-lattice"], "trws", FIXED | {"truth": np.zeros((5, 4), int)}),
        "rhz": (made["generated-graph"], "rhz", FIXED | {"keep": "energy"}),
        "auto": (rx.Problem.from_costs(glass, unary, 1 - np.eye(2), weights - 4), "auto", {}),
        "hardware": (made["costs-lattice"], "bp", FIXED | {"hardware": rx.Hardware(**EFFECTS), "seed": 3}),
    }


def mosaic():
    """A picture of two textures, and marks on both."""
    rows, columns = np.indices((48, 64))
    image = np.where(columns < 32, rows // 2 % 2, columns // 2 % 2) * 150 + numbers(48, 64) * 60
    marks = np.zeros((48, 64), np.uint8)
    marks[12:36, 6:22], marks[12:36, 42:58] = 1, 2
    return image.astype(np.uint8), marks


def _command(line):
    sys.argv[1:] = line.split()
    with suppress(rx.Paused):
        run(sys.argv[1:])


def _write_all():
    for name, problem in problems().items():
        problem.save(f"problems/{name}")
    _command("solve problems/costs-lattice --out run --rule trws --max-rounds 4 --tol none --state -q")
    for name, (problem, rule, options) in paused_calls().items():
        with suppress(rx.Paused):
            rx.solve(problem, rule, checkpoint=f"paused/{name}", wall_time=0, **options)
    _command("solve problems/costs-graph --out paused/command --rule bp --max-rounds 9 --tol none --wall-time 0 -q")
    request = Path("paused/command/checkpoint/request.json")
    request.write_text(request.read_text().replace(json.dumps(os.getcwd()), '"."'))
    rx.studies.sweep(SWEEP, "study")
    train_texture(*mosaic()).save("texture")
    rx.apps.index({name: [view_of(name, [0, n]).drawing() for n in range(3)] for name in SOLIDS}, "index")


if __name__ == "__main__":
    _write_all()
