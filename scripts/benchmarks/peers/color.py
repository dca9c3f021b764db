"""Colouring: igraph's DSATUR, and where that needs too many colours, the SAT solver Glucose 4."""

import sys

import igraph


def color(graph, colors):
    """A colour for each vertex of an igraph graph, or None if there is no such colouring."""
    found = graph.vertex_coloring_greedy("dsatur")
    if max(found) < colors:
        return found
    from pysat.solvers import Glucose4

    literals = [range(1 + vertex * colors, 1 + (vertex + 1) * colors) for vertex in range(graph.vcount())]
    with Glucose4(literals) as solver:
        for a, b in graph.get_edgelist():
            solver.append_formula([-one, -other] for one, other in zip(literals[a], literals[b], strict=True))
        clique = [0]
        for vertex in graph.neighbors(0):  # whose colours may be fixed, which breaks the symmetry
            clique += [vertex] if all(graph.are_adjacent(vertex, member) for member in clique) else []
        if not solver.solve([literals[vertex][place] for place, vertex in enumerate(clique[:colors])]):
            return None
        model = solver.get_model()
    return [next(place for place, literal in enumerate(own) if model[literal - 1] > 0) for own in literals]


if __name__ == "__main__":
    found = color(igraph.Graph.Read_Edgelist(sys.argv[1], directed=False), int(sys.argv[2]))
    with open(f"{sys.argv[3]}/colors.csv", "w") as table:
        table.writelines(f"{vertex},{own}\n" for vertex, own in enumerate(found or ()))
