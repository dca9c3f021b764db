"""Name the six regions of a picture of a room by discrete relaxation (Waltz filtering)."""

import relaxmpi as rx

POSSIBLE = {  # by each region's own look
    1: {"ceiling", "wall"},
    2: {"wall", "door", "ceiling"},
    3: {"floor", "table"},
    4: {"door", "wall", "bin"},
    5: {"floor", "table"},
    6: {"bin", "door", "table"},
}
LABELS = ["ceiling", "wall", "floor", "door", "table", "bin"]
ABOVE = {("ceiling", "wall"), ("wall", "floor"), ("door", "floor"), ("table", "floor"), ("wall", "table")}
WITHIN = {("door", "wall"), ("bin", "floor"), ("table", "floor")}
DIFFERS = {(a, b) for a in LABELS for b in LABELS if a != b}
FACTS = {(1, 2): ABOVE, (2, 3): ABOVE, (4, 3): ABOVE, (4, 2): WITHIN, (5, 3): WITHIN, (6, 3): WITHIN, (6, 5): DIFFERS}


def room():
    graph = rx.Graph([(u - 1, v - 1) for u, v in FACTS], names=list(POSSIBLE))
    return rx.Problem.from_constraints(graph, POSSIBLE, FACTS, label_names=LABELS)


if __name__ == "__main__":
    for step in rx.steps(room(), "discrete"):
        print(f"round {step.rounds}:", *("/".join(sorted(labels)) for labels in step.named_state.values()))
    result = rx.solve(room())
    print(result.verdict, result.named_labels)
