"""relaxmpi influence"""

from __future__ import annotations

from typing import Annotated

from relaxmpi.cli import study_flags as flags
from relaxmpi.cli.options import Option
from relaxmpi.cli.ranks import on_ranks


def influence(
    problem: flags.ProblemPath,
    out: flags.Out,
    node: Annotated[str | None, Option(help="A name, a number or ROW,COLUMN; by default the middle one.")] = None,
    label: Annotated[str | None, Option(help="What it is made to favour; by default what it likes least.")] = None,
    rule: flags.RuleName = "auto",
    param: flags.Params = None,
    rounds: flags.Rounds = 20,
    schedule: flags.Schedule = None,
    hardware: flags.HardwareFile = None,
    seed: flags.Seed = 0,
    ranks: flags.Ranks = None,
    force: flags.Force = False,
    report: flags.Report = False,
    json: flags.Json = False,
) -> None:
    """Disturb one node, and plot how far and how strongly that spreads.

    Example: relaxmpi influence my-problem --node 20,30 --rule rhz --out runs/influence
    """
    world = on_ranks(ranks)
    import relaxmpi as rx
    from relaxmpi.cli.console import conclude_study
    from relaxmpi.cli.parsing import parsed_rule
    from relaxmpi.report.study import check_no_study

    with world.together():
        check_no_study(out, force)
        loaded, chosen = rx.load(problem), parsed_rule(rule, param)
    options = {"schedule": schedule, "hardware": hardware, "seed": seed}
    found = rx.studies.influence(loaded, chosen, node, label=label, rounds=rounds, **options)

    def conclude() -> None:
        found.save(out, force=force, command=flags.command_line())
        conclude_study(out, report=report, json=json)

    world.on_root(conclude)
