"""The `relaxmpi` command: its list of commands, and its exit status."""

from __future__ import annotations

import gc
import inspect
import io
import sys
from importlib import import_module
from itertools import pairwise
from pkgutil import iter_modules

import click

from relaxmpi.cli import commands
from relaxmpi.cli.console import Progress, note_terminal
from relaxmpi.cli.options import click_parameter
from relaxmpi.model.errors import InputError
from relaxmpi.parallel.failure import launched_ranks

COMMANDS = [module.name for module in iter_modules(commands.__path__)]
BAD_INPUT = 2
INTERRUPTED = 130  # as a shell reports Ctrl-C


def _command(name: str, *, parsed: bool) -> click.Command:
    """The list of commands needs none of their options."""
    function = getattr(import_module(f"relaxmpi.cli.commands.{name}"), name)
    text = (inspect.getdoc(function) or "").replace("\n\nExample", "\n\n\b\nExample")  # unwrapped, to be pasted
    parameters = inspect.signature(function, eval_str=True).parameters.values() if parsed else ()
    options = list(map(click_parameter, parameters))
    return click.Command(name, callback=function, params=options, help=text, short_help=text.partition("\n")[0])


def application(arguments: list[str]) -> click.Group:
    named = next((word for word in arguments if not word.startswith("-")), None)
    group = click.Group(
        commands=[_command(name, parsed=name == named) for name in ([named] if named in COMMANDS else COMMANDS)],
        help="Label graphs as a machine of cooperating processors would. Start with: relaxmpi demo",
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    versioned = click.version_option(package_name="relaxmpi", message="%(prog)s %(version)s", help="Show the version.")
    return versioned(group)


def with_optional_values(arguments: list[str]) -> list[str]:
    """--save-problem may go without its path."""
    return [
        f"{word}=" if word == "--save-problem" and following.startswith("-") else word
        for word, following in pairwise([*arguments, "-"])
    ]


def run(arguments: list[str]) -> int:
    try:
        return application(arguments)(arguments, prog_name="relaxmpi", standalone_mode=False) or 0
    except click.Abort as error:
        if isinstance(error.__cause__, EOFError):  # which Click takes for Ctrl-D
            raise
        return INTERRUPTED
    except click.UsageError as error:
        if launched_ranks() == 1:
            error.show()
            return BAD_INPUT
        from relaxmpi.parallel.world import world_of

        with world_of().together():
            raise InputError(error.format_message()) from None


def main() -> None:
    note_terminal()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # users' names, under a batch job's locale
    try:
        status = run(with_optional_values(sys.argv[1:]))
    except (InputError, OSError, MemoryError) as error:
        Progress.clear()
        shared_by = getattr(error, "shared_by", None)
        if shared_by is None or shared_by.rank == 0:
            print(f"relaxmpi: error: {str(error) or 'out of memory'}", file=sys.stderr, flush=True)
        status = BAD_INPUT if isinstance(error, InputError) else 1
        if shared_by is None:
            sys.exit(status)  # under a launcher, this ends the other ranks too
    gc.freeze()  # spares the collections at exit, which cost a short run a twentieth of its time
    raise SystemExit(status)
