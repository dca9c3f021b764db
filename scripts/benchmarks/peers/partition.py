"""A graph cut in two by METIS. The script reads a problem's edges, and writes a rank per node."""

import sys

import numpy as np
import pymetis
from scipy.sparse import csr_array


def metis_lists(edges):
    ends, nodes = edges.T.astype(np.int32), int(edges.max()) + 1
    links = csr_array((np.ones(ends.size, np.int8), (ends.reshape(-1), ends[::-1].reshape(-1))), (nodes, nodes))
    return pymetis.CSRAdjacency(*(part.astype(pymetis.zero_copy_dtype()) for part in (links.indptr, links.indices)))


if __name__ == "__main__":
    parts = pymetis.part_graph(2, metis_lists(np.load(f"{sys.argv[1]}/edges.npy")))[1]
    np.save(f"{sys.argv[2]}/ranks.npy", np.asarray(parts, np.uint8))
