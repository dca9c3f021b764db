"""relaxmpi color"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from relaxmpi.cli.flags import solving_command
from relaxmpi.cli.inputs import protect_inputs
from relaxmpi.cli.options import Argument, Option

if TYPE_CHECKING:
    from relaxmpi.cli.job import Job


@solving_command()
def color(
    job: Job,
    graph: Annotated[Path, Argument(help="A graph file: DIMACS .col, an edge list, METIS, GraphML and others.")],
    colors: Annotated[int, Option(min=1, metavar="K", help="How many colours may be used.")],
    graph_format: Annotated[
        str | None, Option("--format", metavar="NAME", help="edges, dimacs, gset, metis, mtx, graphml or gml.")
    ] = None,
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether an edge list starts with a row of titles.")
    ] = None,
) -> None:
    """Colour a graph so that neighbours differ: yes, no or unknown.

    After a yes, colors.csv has each node's colour, counted from 0.

    Example: relaxmpi color queen8_8.col --colors 9 --out runs/queens
    """
    import relaxmpi as rx
    from relaxmpi.apps.node_table import write_by_node

    protect_inputs(job, [graph], "colors.csv")
    with job.world.together():
        loaded = rx.load_graph(graph, graph_format, weight=False, header=header)
    result = rx.apps.color(loaded, colors, **job.options | {"gather": True})

    def table(folder: Path) -> None:
        (folder / "colors.csv").unlink(missing_ok=True)
        if result.verdict == "yes":
            write_by_node(folder / "colors.csv", ("node", "color"), loaded.node_names(), result.labels, lambda k: [k])

    job.finish(result, table)
