"""Prints the seconds that PGMax takes for a round of max-product on a lattice. It needs jax 0.6.2 and about 4 GB."""

import sys
import time

import jax
import numpy as np
from pgmax import fgraph, fgroup, infer, vgroup

ROUNDS = 10

model = np.load(sys.argv[1])
rows, columns, labels = model["unary"].shape
nodes = vgroup.NDVarArray(num_states=labels, shape=(rows, columns))
pairs = [[nodes[y, x], nodes[y, x + 1]] for y in range(rows) for x in range(columns - 1)]
pairs += [[nodes[y, x], nodes[y + 1, x]] for y in range(rows - 1) for x in range(columns)]
graph = fgraph.FactorGraph(variable_groups=nodes)
graph.add_factors(fgroup.PairwiseFactorGroup(variables_for_factors=pairs, log_potential_matrix=-model["table"]))
solver = infer.build_inferer(graph.bp_state, backend="bp")
start = solver.init(evidence_updates={nodes: -model["unary"]})
run = jax.jit(lambda arrays: solver.run(arrays, num_iters=ROUNDS, damping=0.5, temperature=0.0))
seconds = []
for _ in range(3):
    began = time.perf_counter()
    jax.block_until_ready(run(start))
    seconds.append(time.perf_counter() - began)
print(min(seconds) / ROUNDS)
