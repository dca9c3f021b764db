"""relaxmpi generate"""

from __future__ import annotations

import re
from json import dumps
from pathlib import Path
from typing import Annotated

from relaxmpi.cli.options import Option
from relaxmpi.cli.ranks import on_ranks
from relaxmpi.model.errors import InputError

_PICTURED_NODES = 1 << 22


def _shape(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\d{1,15}([x,]\d{1,15}){0,2}", text.lower()):
        raise InputError(f"--shape takes 1 to 3 sizes, such as 512x512, not {text!r}")
    return tuple(map(int, re.split("[x,]", text.lower())))


def generate(
    out: Annotated[Path, Option(metavar="DIR", help="The problem folder to write. It also gets truth.npy.")],
    shape: Annotated[str | None, Option(metavar="SIZES", help="Of a lattice; by default 64x64.")] = None,
    graph: Annotated[str, Option(metavar="KIND", help="lattice, geometric or power-law.")] = "lattice",
    nodes: Annotated[float | None, Option(metavar="N", help="In place of a shape, such as 1e6.")] = None,
    labels: Annotated[int, Option(help="Their number.")] = 3,
    noise: Annotated[float, Option(help="Standard deviation of the noise on a signal of 1.")] = 0.6,
    neighbors: Annotated[int | None, Option(help="Of a lattice's nodes, or the mean for another graph.")] = None,
    scale: Annotated[float, Option(help="Width of the true regions, in nodes.")] = 12.0,
    form: Annotated[str, Option(metavar="NAME", help="probabilities or costs.")] = "probabilities",
    seed: Annotated[int, Option(min=0, help="Keys every random number.")] = 0,
    ranks: Annotated[int | None, Option("--ranks", "-n", min=1, help="Start this many ranks.")] = None,
    force: Annotated[bool, Option("--force", help="Overwrite a problem.")] = False,
    json: Annotated[bool, Option("--json", help="Print what was made as JSON.")] = False,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Print nothing.")] = False,
) -> None:
    """Make a seeded noisy problem with a known truth.

    Example: relaxmpi generate --shape 512x512 --labels 4 --noise 0.8 --out my-problem
    """
    world = on_ranks(ranks)
    import shlex
    import shutil

    import relaxmpi as rx
    from relaxmpi.model.storage import PROBLEM_FILE, nearest_folder, read_array
    from relaxmpi.parallel.slabs import save_in_slabs

    with world.together():
        if shape is not None and (graph != "lattice" or nodes is not None):
            raise InputError("--shape makes a lattice of that size, so it goes with neither --graph nor --nodes")
        kind = _shape(shape or "64x64") if graph == "lattice" and nodes is None else graph
        count = int(nodes) if nodes is not None and nodes.is_integer() else nodes
        made = rx.generate(kind, labels, noise, seed, nodes=count, neighbors=neighbors, scale=scale, form=form)
        if (out / PROBLEM_FILE).exists() and not force:
            raise InputError(f"{out} already holds a problem: choose another folder, or overwrite it with --force")
        edges = 0 if isinstance(made.graph, rx.Lattice) else made.graph.num_edges
        needed = made.num_nodes * (4 * labels + made.truth_source.dtype.itemsize) + 16 * edges
        free = shutil.disk_usage(nearest_folder(out)).free
        if needed > free:
            raise InputError(f"{out}: this problem takes {needed / 1e9:.3g} GB, but {free / 1e9:.3g} GB are free")
    save_in_slabs(made, out, world, {"truth": made.truth_source})
    with world.together():
        if world.rank == 0:
            (out / "truth.png").unlink(missing_ok=True)
            if len(made.shape) == 2 and made.num_nodes <= _PICTURED_NODES:
                from relaxmpi.report.pictures import write_ordered

                write_ordered(out / "truth.png", read_array(out / "truth.npy"), labels)
            if json:
                sizes = {"nodes": made.num_nodes, "edges": made.graph.num_edges, "labels": labels}
                print(dumps({"problem": str(out), "truth": str(out / "truth.npy"), **sizes, "seed": seed}))
            elif not quiet:
                solving = ["relaxmpi", "solve", str(out), "--truth", str(out / "truth.npy"), "--out", "run"]
                print(f"wrote {made} to {out}\nnext: {shlex.join(solving)}")
