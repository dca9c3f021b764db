"""Run under mpirun: prints a digest of each case, which must not depend on the ranks."""

import hashlib
import json
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
from segmentation.scenes import discs

import relaxmpi as rx

from support import random_graph


def cases():
    rng, rule = np.random.default_rng(0), rx.rules.acyclic

    def posed(*shape):
        return rx.Problem.from_probabilities(rx.Lattice(shape), rng.random((*shape, 3)), rx.Potts())

    yield "strips", rx.solve(posed(131, 135), "acyclic", max_rounds=1)
    for partition in ("blocks", "random"):
        yield partition, rx.solve(posed(4, 5), rule(trees=5), max_rounds=1, partition=partition)
    yield "few nodes", rx.solve(posed(1, 3), "acyclic", max_rounds=1)
    for graph in (rx.Lattice((9, 11)), random_graph(20, 40)):
        costs = rng.random((graph.num_nodes, 3)), rng.random((3, 3)), rng.random(graph.num_edges)
        yield f"tables on {graph}", rx.solve(rx.Problem.from_costs(graph, *costs), rule(trees=2), max_rounds=1)
    problem = posed(8, 8)
    yield "tuned", rx.solve(problem, rule(trees=1, tune="shared"), truth=problem.unary.argmax(axis=2), max_rounds=1)
    image, truth = (each[::3, ::3] for each in discs(0.1))
    for model in ("contrast", "constrained"):
        yield model, rx.apps.segment(image, 5, model=model, max_rounds=1)
    yield "texture", rx.apps.texture(*(np.concatenate([each] * 9, axis=1) for each in (image, truth + 1)), max_rounds=1)


def digests():
    found = {}
    for name, result in cases():
        learned = result.details.get("parameters"), result.options["params"], result.energy, result.rounds
        if result.rank == 0:
            arrays = result.labels.tobytes() + result.state.tobytes()
            found[name] = hashlib.sha256(arrays + repr(learned).encode()).hexdigest()
    return found


if __name__ == "__main__" and (found := digests()):
    print(json.dumps(found))
