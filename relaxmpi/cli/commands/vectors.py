"""relaxmpi vectors"""

from __future__ import annotations

from typing import Annotated

from relaxmpi.cli import study_flags as flags
from relaxmpi.cli.options import Option


def vectors(
    problem: flags.ProblemPath,
    out: flags.Out,
    node: Annotated[list[str], Option(help="A name, a number or ROW,COLUMN; repeatable.")],
    rule: flags.RuleName = "auto",
    param: flags.Params = None,
    rounds: flags.Rounds = 10,
    hardware: flags.HardwareFile = None,
    seed: flags.Seed = 0,
    force: flags.Force = False,
    report: flags.Report = False,
    json: flags.Json = False,
) -> None:
    """Write test-bench vectors: what some processors hold, hear and send, as integers.

    Example: relaxmpi vectors my-problem --hardware machine.toml --rule bp --node 17 --node 18 --out runs/bench
    """
    import relaxmpi as rx
    from relaxmpi.cli.console import conclude_study
    from relaxmpi.cli.parsing import parsed_rule
    from relaxmpi.parallel.world import world_of

    world = world_of()
    with world.together():
        loaded, chosen = rx.load(problem), parsed_rule(rule, param)
    options = {"hardware": hardware, "rounds": rounds, "seed": seed, "force": force}
    rx.studies.bench_vectors(loaded, chosen, node, out, **options, command=flags.command_line())
    world.on_root(lambda: conclude_study(out, report=report, json=json))
