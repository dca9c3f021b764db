"""The two ways in: `solve` and `steps`."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from relaxmpi.engine.journal import Journal, check_unused
from relaxmpi.engine.options import Options
from relaxmpi.engine.run import Run
from relaxmpi.engine.start import rule_for_machine, start_run
from relaxmpi.model.errors import InputError
from relaxmpi.model.generate import is_generated
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result, load_result
from relaxmpi.model.storage import content_digest, digest, load_problem, plain, saved_at
from relaxmpi.parallel.pieces import save_together, with_all_gathered
from relaxmpi.parallel.world import World, world_of
from relaxmpi.rules.rule import Rule
from relaxmpi.solvers.catalog import check_fit, find
from relaxmpi.solvers.footprint import check_fits, check_memory
from relaxmpi.solvers.plan import Plan, carry_out
from relaxmpi.solvers.request import describe_call, input_writer


def solve(
    problem: Problem,
    rule: Any = "auto",
    *,
    comm: Any = None,
    ranks: int | None = None,
    preview: Callable[[Problem, Rule | Plan, Options], None] | None = None,
    **options: Any,
) -> Result:
    """Label a problem. Under mpirun, every rank calls this with the same arguments.

    rule: a name, `rx.rules.NAME(**params)`, or a function under `@rx.rule`.
    max_rounds: the most rounds to run; by default the rule's own cap.
    tol: when to stop early; None runs exactly `max_rounds` rounds.
    seed: keys every random number.
    init: labels to start from, or an earlier result to go on from.
    schedule: "lockstep", "colored" or "sweep"; by default the rule's own.
    stop, keep: other criteria for stopping, and the measure whose best round is returned; see docs/rules.md.
    truth: known labels, with -1 for the others; the history then has the accuracy.
    hardware: an `rx.Hardware` to simulate.
    partition: "blocks", "metis", "clusters", "random", a process grid, or a rank per node.
    comm: the mpi4py communicator to run on; by default all ranks that the launcher started.
    ranks: start this many ranks, from a plain script or a notebook.
    gather: if false, the labels and state stay in pieces on their ranks.
    measure_every: measure and test for stopping on every so many rounds.
    time_limit: stop at the first measured round after this many seconds. Only this can change a result.
    dtype: float32 or float64 for the state; by default float64 only for float64 input or very large costs.
    overlap: if false, exchanges wait for the interior work, for scaling studies.
    progress: called on rank 0 with the measurements of each measured round.
    checkpoint: a run folder, which gets checkpoints for `rx.resume` and in the end the result.
    checkpoint_every: rounds between checkpoints, or 0 for none; by default one every ten minutes, and on SIGUSR1.
    wall_time: write a checkpoint before this many seconds have passed, and raise `Paused`.
    preview: called with the problem, rule and options once they are checked, before anything is allocated.
    """
    journal = options.get("checkpoint")
    of_command = isinstance(journal, Journal) and "command" in journal.request
    world = journal.world if isinstance(journal, Journal) and comm is None else world_of(comm)
    chosen, settings = _agreed(world, problem, rule, options, ranks)
    if preview is not None:
        preview(problem, chosen, settings)
    if ranks is not None and ranks != world.size:
        check_memory(problem, chosen, settings, ranks, ranks)
        return _solve_on_new_ranks(problem, chosen, settings, ranks)
    check_fits(problem, chosen, settings, world)
    settings = _with_known_init(problem, settings, world)
    if of_command:  # which gathers and saves what it needs
        return _journaled(chosen, problem, settings, world)
    return _solve_here(chosen, problem, settings, world)


def _journaled(rule: Rule | Plan, problem: Problem, options: Options, world: World) -> Result:
    journal = options.checkpoint
    try:
        if journal.world is world:
            journal.every, journal.wall_time = options.checkpoint_every, options.wall_time
            journal.open()
        result = carry_out(rule, problem, options, world)
    except InputError:
        if journal.world is world:
            journal.withdraw()
        raise
    result.options["checkpoint"] = str(journal.out)
    return result


def _solve_here(rule: Rule | Plan, problem: Problem, options: Options, world: World) -> Result:
    journal = options.checkpoint
    if journal is None:
        return with_all_gathered(carry_out(rule, problem, options, world), world)
    if not isinstance(journal, Journal):
        out = Path(journal)
        world.on_root(lambda: check_unused(out, force=False))
        journal = Journal(out, world, describe_call(problem, rule, options))
    if not (journal.resuming and journal.has_written):
        journal.store_inputs = input_writer(journal.shelf.folder, problem, options, world)
    try:
        result = with_all_gathered(_journaled(rule, problem, replace(options, checkpoint=journal), world), world)
        save_together(result, journal.out, world)
        journal.discard()
        return result
    finally:
        journal.close()


def _with_known_init(problem: Problem, options: Options, world: World) -> Options:
    """A stored result knows its problem by digest. If that is this one, the run goes on as if never stopped."""
    init = options.init
    stored = isinstance(init, Result) and init.problem is None and init.problem_digest is not None
    if stored and init.problem_digest == content_digest(problem, world):
        return replace(options, init=replace(init, problem=problem))
    return options


def steps(problem: Problem, rule: Any = "auto", *, comm: Any = None, **options: Any) -> Iterator[Result]:
    """A result after every round, with its labels, state and messages.

    Takes the options of `solve` but `ranks`, `preview` and those of checkpoints.
    """
    world = world_of(comm)
    chosen, settings = _agreed(world, problem, rule, options, None)
    if settings.checkpoint is not None:
        raise InputError("steps writes no checkpoints: use solve, or save a step and go on from it with init=")
    if isinstance(chosen, Plan):
        if chosen.local_rule is None:
            raise InputError(f"rule {chosen.name} is a plan of several runs, so it has no steps: use solve")
        chosen = rule_for_machine(chosen.local_rule(problem), settings)
    check_fits(problem, chosen, settings, world)
    settings = _with_known_init(problem, settings, world)
    return _steps(start_run(problem, chosen, replace(settings, measure_every=settings.measure_every or 1), world))


def _steps(run: Run) -> Iterator[Result]:
    try:
        while run.stop_reason is None:
            with run.world.together():  # notices a rank that left during the caller's loop body
                before = run.round
            run.advance(measure=True)
            if run.round > before:
                yield run.result(snapshot=True)
    finally:
        run.close()


def check_ranks(ranks: Any, world: World) -> None:
    if ranks is not None and not (isinstance(ranks, int | np.integer) and ranks > 0):
        raise InputError(f"ranks must be a whole number, 1 or more, not {ranks!r}")
    if world.size > 1 and ranks not in (None, world.size):
        raise InputError(f"ranks is {ranks}, but the launcher has started {world.size}")


def _agreed(world: World, problem: Any, rule: Any, options: dict[str, Any], ranks: Any) -> tuple[Rule | Plan, Options]:
    """Check the arguments, and that every rank passed the same."""
    with world.together():
        if not isinstance(problem, Problem):
            raise InputError(f"problem must be an rx.Problem, not {type(problem).__name__}")
        if unknown := options.keys() - {field.name for field in fields(Options)}:
            raise InputError(f"there is no option {min(unknown)!r}")
        check_ranks(ranks, world)
        chosen, settings = find(rule), Options(**options)
        if not isinstance(settings.checkpoint, str | PathLike | Journal | None):
            raise InputError(f"checkpoint must be the path of a folder, not {settings.checkpoint!r}")
        if settings.checkpoint is None and (settings.checkpoint_every or settings.wall_time is not None):
            raise InputError("checkpoint_every and wall_time need a folder to write to: pass checkpoint=")
        check_fit(chosen, problem)
        fingerprints = _fingerprints(problem, chosen, settings) if world.size > 1 else {}
    first = world.broadcast(fingerprints)
    with world.together():
        for what in fingerprints:
            if fingerprints[what] != first[what]:
                raise InputError(f"ranks 0 and {world.rank} passed different {what}: all ranks must pass the same")
    return chosen, settings


def _fingerprints(problem: Problem, rule: Rule | Plan, options: Options) -> dict[str, Any]:
    import xxhash

    init = options.init
    if isinstance(init, Result):
        init = [init.rounds, init.energy]
    elif init is not None:
        init = problem.checked_labels(init, "init")
    arrays = [
        a.shape
        if isinstance(a, np.memmap)
        else xxhash.xxh3_64_hexdigest(np.array(str(a) if a is None else a).tobytes())
        for a in (init, options.partition)
    ]
    return {
        "problems": digest(problem, read_files=False),
        "rules": (rule.name, {name: value for name, value in rule.params.items() if np.isscalar(value)}),
        "options": (plain(options.described()), arrays),
    }


def _solve_on_new_ranks(problem: Problem, rule: Rule | Plan, options: Options, ranks: int) -> Result:
    from relaxmpi.parallel.launch import call_on_ranks

    with tempfile.TemporaryDirectory(prefix="relaxmpi-") as name:
        folder, init = Path(name), options.init
        source = problem if is_generated(problem) else saved_at.get(problem)  # either is small to send
        if source is None:
            problem.save(folder / "problem")
        same = isinstance(init, Result) and init.problem is problem
        if isinstance(init, Result):
            init.save(folder / "init")
        labels = None if init is None or isinstance(init, Result) else problem.checked_labels(init, "init")
        sent = replace(options, init=labels, gather=False)
        call_on_ranks(ranks, _solve_stored, folder, source, rule, sent, same)
        result = load_result(options.checkpoint or folder / "run", problem, in_memory=options.checkpoint is None)
    result.options["gather"] = options.gather
    return result


def _solve_stored(
    folder: Path, source: Path | Problem | None, rule: Rule | Plan, options: Options, same_problem: bool
) -> None:
    problem, world = source if isinstance(source, Problem) else load_problem(source or folder / "problem"), world_of()
    if source is None:
        saved_at.forget(problem)  # that folder will not outlast a kill
    if (folder / "init").exists():
        options = replace(options, init=load_result(folder / "init", problem if same_problem else None))
    result = _solve_here(rule, problem, _with_known_init(problem, options, world), world)
    if options.checkpoint is None:
        save_together(result, folder / "run", world)
