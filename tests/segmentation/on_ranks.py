"""Run under mpirun: prints a digest of each case, which must not depend on the ranks."""

import hashlib
import json
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
from segmentation.scenes import discs, noisy_map, wavy_map

import relaxmpi as rx
from relaxmpi.parallel.world import world_of

from support import random_graph


def cases(folder):
    rng, noisy, rule = np.random.default_rng(0), noisy_map(0), rx.rules.acyclic
    wide = rx.Problem.from_probabilities(rx.Lattice((131, 135)), rng.random((131, 135, 3)), rx.Potts())
    yield "strips", rx.solve(wide, "acyclic", max_rounds=2)
    for partition in ("blocks", "random"):
        yield partition, rx.solve(noisy, rule(trees=5 if partition == "blocks" else 4), max_rounds=1, partition=partition)
    yield "few nodes", rx.solve(noisy.replace(graph=rx.Lattice((1, 3)), unary=rng.random((3, 3))), "acyclic")
    for graph in (rx.Lattice((9, 11)), random_graph(60, 120)):
        costs = rng.random((graph.num_nodes, 3)), rng.random((3, 3)), rng.random(graph.num_edges)
        yield f"tables on {graph}", rx.solve(rx.Problem.from_costs(graph, *costs), "acyclic", max_rounds=2)
    yield "tuned", rx.solve(noisy, rule(trees=2, tune="per-tree"), truth=wavy_map(0), max_rounds=1)
    image, truth = discs(0.1)
    for model in ("contrast", "constrained"):
        yield model, rx.apps.segment(image, 5, model=model, max_rounds=3)
    world_of().on_root(lambda: rx.apps.train_texture(image, truth + 1).save(folder))
    yield "texture", rx.apps.texture(np.tile(image, (1, 3, 1)), model=folder, max_rounds=2)


def digests(folder):
    found = {}
    for name, result in cases(folder):
        learned = result.details.get("parameters"), result.options["params"], result.energy, result.rounds
        if result.rank == 0:
            arrays = result.labels.tobytes() + result.state.tobytes()
            found[name] = hashlib.sha256(arrays + repr(learned).encode()).hexdigest()
    return found


if __name__ == "__main__" and (found := digests(sys.argv[1])):
    print(json.dumps(found))
