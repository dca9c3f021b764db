"""Runs the groups named on the command line, or all, and prints one Markdown table."""

import argparse
import importlib
import pkgutil

import benchmarks
from benchmarks.harness import GROUPS

for module in pkgutil.iter_modules(benchmarks.__path__):
    if not module.name.startswith("_"):
        importlib.import_module(f"benchmarks.{module.name}")

parser = argparse.ArgumentParser(prog="scripts/benchmark")
parser.add_argument("groups", nargs="*", metavar="GROUP")
parser.add_argument("--list", action="store_true", help="show the groups")
arguments = parser.parse_args()
if unknown := set(arguments.groups) - GROUPS.keys():
    parser.error(f"there is no group {min(unknown)}: choose from {', '.join(GROUPS)}")
if arguments.list:
    print("\n".join(f"{name:20} {rows.__doc__}" for name, rows in GROUPS.items()))
else:
    print("| Work | relaxmpi | Beside | Its figure | Ratio | Target | Copies |\n" + "| --- " * 7 + "|")
    for name in arguments.groups or GROUPS:
        try:
            for row in GROUPS[name]():
                print(row, flush=True)
        except (FileNotFoundError, ImportError) as missing:
            print(f"| {name} | skipped: {missing} | | | | | |", flush=True)
