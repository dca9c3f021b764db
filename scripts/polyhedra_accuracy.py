"""How often extraction and recognition are right. This makes the tables of docs/polyhedra.md.

Usage: python scripts/polyhedra_accuracy.py [TABLE ...] [--seed N] [--share X]
"""

import argparse
from collections import Counter
from functools import cache

import networkx as nx
import numpy as np
from polyhedra_styles import STYLES, painted

import relaxmpi as rx
from relaxmpi.apps.polyhedra.render import scene_of, view_of
from relaxmpi.apps.polyhedra.solids import random_solid

KNOWN = ["cube", "prism3", "prism5", "prism8", "l-block", "t-block"]
OTHERS = ["prism6", "prism7", "frustum", "octahedron", "dodecahedron", "u-block", "stairs", "chevron", "random"]
VIEWS = 40


@cache
def index_of(seed, kind):
    views = {name: [view_of(name, [seed, 0, k, n]) for n in range(VIEWS)] for k, name in enumerate(KNOWN)}
    return rx.apps.index({name: [getattr(view, kind)() for view in own] for name, own in views.items()})


def names_in(given, index):
    return [(found["name"], found["centre"]) for found in rx.apps.recognize(given, index).details["objects"]]


def answers(scene, given, index):
    """For each solid, the name of the largest object that was found nearer to it than to any other, if there is one."""
    scale = len(given) / scene.size if isinstance(given, np.ndarray) else 1
    centres = np.array([(body.vertices.min(0) + body.vertices.max(0))[:2] / 2 for body in scene.solids]) * scale
    found = {int(np.hypot(*(centres - centre).T).argmin()): name for name, centre in names_in(given, index)[::-1]}
    return [found.get(number, "unknown") for number in range(len(centres))]


def share(flags):
    return f"{sum(flags)} of {len(flags)} ({np.mean(flags):.1%})" if flags else "none"


def report(title, cases, index):
    """A case is a scene, the names of its solids, and its picture or drawing. A tie does not count as right."""
    rows = [
        row
        for scene, names, given in cases
        for row in zip(names, answers(scene, given, index), scene.well_posed, strict=True)
    ]
    right = [share([name == answer for name, answer, well in rows if well or every]) for every in (False, True)]
    misses = Counter(
        "unknown" if answer == "unknown" else "tie" if name in answer.split(" or ") else "wrong"
        for name, answer, _ in rows
        if name != answer
    )
    print(f"| {title} | {' | '.join(right)} | {misses['tie']} | {misses['unknown']} | {misses['wrong']} |", flush=True)


def single_views(seed, count):
    return [(view_of(KNOWN[n % 6], [seed, 1, n]), [KNOWN[n % 6]]) for n in range(count)]


def pairs(seed, count):
    names = np.random.default_rng([seed, 2]).choice(KNOWN, (count, 2)).tolist()
    return [(scene_of(*pair, [seed, 3, n]), pair) for n, pair in enumerate(names)]


def drawings(seed, scaled):
    for title, cases in (("one solid", single_views(seed, scaled(600))), ("two solids", pairs(seed, scaled(200)))):
        report(f"drawings of {title}", [(*case, case[0].drawing()) for case in cases], index_of(seed, "drawing"))


def scenes(seed, scaled):
    cases = [(*case, rx.apps.drawing_of(case[0].picture())) for case in pairs(seed, scaled(200))]
    for kind in ("picture", "drawing"):
        report(f"pictures of two solids, index from {kind}s", cases, index_of(seed, kind))
    report_exact("two solids", {scene: drawing for scene, _, drawing in cases})


def styles(seed, scaled):
    for title, style in STYLES.items():
        cases = ((*case, painted(case[0], [seed, n], **style)) for n, case in enumerate(pairs(seed, scaled(20))))
        report(title, cases, index_of(seed, "drawing"))


def unknown(seed, scaled):
    kinds = [OTHERS[n % len(OTHERS)] for n in range(scaled(180))]
    solids = [random_solid([seed, n], 6) if kind == "random" else kind for n, kind in enumerate(kinds)]
    alone = [(view_of(body, [seed, 4, n]), 0) for n, body in enumerate(solids)]
    mixed = [(scene_of(*(body, KNOWN[n % 6])[:: (-1) ** n], [seed, 5, n]), n % 2) for n, body in enumerate(solids)]
    for title, cases, kind in (
        ("drawing, alone", alone, "drawing"),
        ("picture, alone", alone, "picture"),
        ("picture, in front of or behind a known solid", mixed, "picture"),
    ):
        named = [answers(scene, getattr(scene, kind)(), index_of(seed, kind))[k] != "unknown" for scene, k in cases]
        well = [flag for flag, (scene, k) in zip(named, cases, strict=True) if scene.well_posed[k]]
        which = Counter(kind for kind, flag in zip(kinds, named, strict=True) if flag)
        print(f"| {title} | {share(well)} | {share(named)} | {dict(which)}", flush=True)


def convex(seed, scaled):
    """Six convex solids, two of which look alike from behind: whole drawings, and with a random line deleted."""
    rng, names = np.random.default_rng(seed), ["cube", "prism3", "prism5", "prism8", "cut-cube", "dodecahedron"]
    index = rx.apps.index({name: [view_of(name, [seed, 6, n]).drawing() for n in range(100)] for name in names})
    print(index)
    owners, queries = np.array([view.object for view in index.views]), names * scaled(20)
    whole = [view_of(name, [seed, 7, n]).drawing() for n, name in enumerate(queries)]
    damaged = [one.with_edges(np.delete(one.edges, rng.integers(len(one.edges)), 0)) for one in whole]
    for title, cases in (("whole", whole), ("one line deleted", damaged)):
        tally = Counter()
        for name, drawing in zip(queries, cases, strict=True):
            keys = index.keys(drawing)
            best = {mode: index.votes(keys, mode) for mode in ("tuple", "coefficient")}
            best = {mode: set(owners[(votes == votes.max()) & (votes > 0)]) for mode, votes in best.items()}
            objects = rx.apps.recognize(drawing, index).details["objects"]
            best["recognize"] = set(objects[0]["name"].split(" or ")) if objects else set()
            tally.update((way, len(top) > 1) for way, top in best.items() if name in top)
            tally["matched"] += any(one["matched"] == 1 for found in objects for one in found["candidates"])
        cells = (f"{tally[way, False]} + {tally[way, True]}" for way in ("coefficient", "tuple", "recognize"))
        print(f"| {title} | {' | '.join(cells)} | {tally['matched']} |", flush=True)


def is_exact(found, truth, pixels=4):
    """Whether two drawings are the same graph, with each vertex in much the same place."""
    graphs = [nx.Graph(drawing.edges.tolist()) for drawing in (found, truth)]
    for graph, drawing in zip(graphs, (found, truth), strict=True):
        nx.set_node_attributes(graph, dict(enumerate(drawing.points)), "at")
    return nx.is_isomorphic(*graphs, node_match=lambda a, b: np.hypot(*(a["at"] - b["at"])) < pixels)


def report_exact(title, found):
    exact = {scene: is_exact(drawing, scene.drawing()) for scene, drawing in found.items()}
    columns = ([flag for scene, flag in exact.items() if all(scene.well_posed) == well] for well in (True, False))
    print(f"| exact drawings of {title} | {' | '.join(map(share, columns))} |", flush=True)


def extraction(seed, scaled):
    report_exact(
        "one solid", {scene: rx.apps.drawing_of(scene.picture()) for scene, _ in single_views(seed, scaled(120))}
    )


if __name__ == "__main__":
    tables = {table.__name__: table for table in (drawings, scenes, unknown, convex, extraction, styles)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables), help=", ".join(tables))
    parser.add_argument("--seed", type=int, default=2000)
    parser.add_argument("--share", type=float, default=1.0, help="run only this share of the cases")
    given = parser.parse_args()
    for name in given.tables:
        tables[name](given.seed, lambda count: max(1, round(count * given.share)))
