"""The `relaxmpi` command: its list of commands, and its exit status."""

from __future__ import annotations

import gc
import inspect
import io
import sys
from importlib import import_module
from itertools import pairwise
from pkgutil import iter_modules

import typer

from relaxmpi.cli import commands
from relaxmpi.cli.console import Progress, note_terminal
from relaxmpi.model.errors import InputError
from relaxmpi.parallel.failure import launched_ranks

COMMANDS = [module.name for module in iter_modules(commands.__path__)]
BAD_INPUT = 2


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("relaxmpi", version("relaxmpi"))
        raise typer.Exit


def _overview(
    version: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version."),
) -> None:
    """Label graphs as a machine of cooperating processors would. Start with: relaxmpi demo"""


def _listed() -> None:
    """Stands for a command in the list of them, which needs none of its options."""


def application(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False, no_args_is_help=True)
    app.info.context_settings = {"help_option_names": ["-h", "--help"], "max_content_width": 120}
    app.callback()(_overview)
    named = next((word for word in arguments if not word.startswith("-")), None)
    for name in [named] if named in COMMANDS else COMMANDS:
        command = getattr(import_module(f"relaxmpi.cli.commands.{name}"), name)
        text = (inspect.getdoc(command) or "").replace("\n\nExample", "\n\n\b\nExample")  # unwrapped, to be pasted
        app.command(name, help=text, short_help=text.partition("\n")[0])(command if name == named else _listed)
    return app


def with_optional_values(arguments: list[str]) -> list[str]:
    """Typer has no option whose value may be left out."""
    return [
        f"{word}=" if word == "--save-problem" and following.startswith("-") else word
        for word, following in pairwise([*arguments, "-"])
    ]


def run(arguments: list[str]) -> int:
    try:
        return application(arguments)(arguments, prog_name="relaxmpi", standalone_mode=False) or 0
    except Exception as error:
        if not hasattr(error, "format_message"):  # Typer does not export the base class of its usage errors
            raise
        if launched_ranks() == 1:
            error.show()  # type: ignore[attr-defined]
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
