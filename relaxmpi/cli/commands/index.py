"""relaxmpi index"""

from __future__ import annotations

import sys
from json import dumps
from pathlib import Path
from typing import Annotated

from relaxmpi.cli.options import Argument, Option


def index(
    views: Annotated[Path, Argument(help="A folder with a folder of pictures or drawings for each object.")],
    out: Annotated[Path, Option(metavar="INDEX", help="The index to write. An existing one is added to.")],
    radius: Annotated[int | None, Option(min=1, help="Of the subgraphs, in edges; by default 2.")] = None,
    sizes: Annotated[
        tuple[int, int] | None, Option(metavar="LEAST MOST", help="Vertices of a subgraph; by default 5 10.")
    ] = None,
    ranks: Annotated[int | None, Option("--ranks", "-n", min=1, help="Start this many ranks.")] = None,
    json: Annotated[bool, Option("--json", help="Print the counts as JSON.")] = False,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Print only warnings.")] = False,
) -> None:
    """Index views of polyhedra, for `relaxmpi recognize`.

    Example: relaxmpi index views --out solids
    """
    from relaxmpi.apps.polyhedra import indexing
    from relaxmpi.model.storage import FORMAT
    from relaxmpi.parallel.world import world_of

    built = indexing.index(views, out, radius=radius, sizes=sizes, ranks=ranks)
    if world_of().rank == 0:
        for name in built.skipped:
            print(f"relaxmpi: warning: {views / name} shows no whole face, so it is left out", file=sys.stderr)
        given = sum(len(view.sources) for view in built.views)
        if json:
            counts = {"objects": built.objects, "views": len(built.views), "views_given": given}
            print(dumps({"format": FORMAT, "index": str(out), **counts, "skipped": built.skipped}, indent=1))
        elif not quiet:
            print(f"{out}: {len(built.objects)} objects, {len(built.views)} distinct views of {given}")
