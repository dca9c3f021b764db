"""How many connected graphs share their d2 polynomial, or their Laplacian determinant polynomial, with another.

It needs nauty's `geng` on the PATH, to list the graphs.
"""

import shutil
import subprocess
import sys
from collections import Counter

import numpy as np

from relaxmpi.apps.polyhedra.keys import laplacian_key

# The arguments of geng, the number of graphs, and how many of them share their d2.
EXPECTED = {"8": (11117, 250), "9": (261080, 752), "-D3 8": (194, 2), "-D3 9": (531, 0), "-D3 10": (1733, 0)}


def laplacians(arguments):
    """From graph6, which holds the upper triangle column by column, six bits to a letter."""
    geng = shutil.which("geng") or shutil.which("nauty-geng") or sys.exit("geng was not found: install nauty")
    lines = subprocess.run([geng, "-cq", *arguments.split()], capture_output=True, check=True).stdout.split()
    letters = np.array(lines).view(np.uint8).reshape(len(lines), -1) - 63
    n = int(letters[0, 0])
    bits = np.unpackbits(letters[:, 1:, None], axis=2)[..., 2:].reshape(len(lines), -1)
    adjacency = np.zeros((len(lines), n, n), np.int8)
    adjacency[:, *np.tril_indices(n, -1)] = bits[:, : n * (n - 1) // 2]
    adjacency = adjacency + adjacency.swapaxes(1, 2)
    return adjacency.sum(2, np.int8)[:, None] * np.eye(n, dtype=np.int8) - adjacency


def determinants(matrices):
    """The traces of the powers fix the polynomial."""
    power, traces = matrices.astype(np.int64), []
    for _ in range(matrices.shape[1]):
        traces.append(np.trace(power, axis1=1, axis2=2))
        power = power @ matrices
    return map(bytes, np.column_stack(traces))


def sharing(keys):
    return sum(count for count in Counter(keys).values() if count > 1)


if __name__ == "__main__":
    for arguments, expected in EXPECTED.items():
        matrices = laplacians(arguments)
        found = len(matrices), sharing(map(laplacian_key, matrices))
        others = sharing(determinants(matrices))
        print(f"geng -c {arguments}: {found[0]} graphs; {found[1]} share d2, {others} the determinant")
        if found != expected:
            sys.exit(f"expected {expected}")
