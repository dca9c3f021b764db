"""Help, progress, --json and --report."""

import json
import os
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi.cli import console, main, parsing
from relaxmpi.report.study import write_study

from support import command


@pytest.mark.parametrize("name", main.COMMANDS)
def test_help_has_an_example_that_parses(name, capsys):
    assert main.run([name, "--help"]) == 0
    lines = re.findall(rf"Example: .*(relaxmpi {name}.*)", capsys.readouterr().out)
    examples = [shlex.split(line, comments=True) for line in lines]
    assert examples
    for example in examples:
        parser = main.application([name]).commands[name]
        parser.make_context(name, main.with_optional_values(example[2:]))


def test_help_loads_nothing_heavy():
    line = [sys.executable, "-X", "importtime", "-m", "relaxmpi", "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "click" in loaded and not loaded & {"numpy", "mpi4py", "llvmlite", "rich", "matplotlib"}
    assert all(f"\n  {name} " in done.stdout for name in main.COMMANDS)


def shown(capsys, seconds):
    progress = console.Progress(iter([0, *seconds]).__next__)
    for number in range(len(seconds)):
        progress({"round": number, "energy": 1000.0 - number, "lower_bound": 5.0, "change": float("nan")})
    progress.clear()
    return capsys.readouterr().err


def test_a_log_gets_few_plain_lines(capsys, monkeypatch):
    monkeypatch.delenv(console.TERMINAL, raising=False)
    lines = shown(capsys, np.arange(36000) / 10).splitlines()
    assert lines[0] == "round     0     0.0 s  energy 1000  bound 5"
    assert 60 <= len(lines) <= 80 and all(line.isprintable() for line in lines)


def test_a_terminal_gets_one_line_that_fits(capsys, monkeypatch):
    monkeypatch.setenv(console.TERMINAL, "30")
    *lines, last = shown(capsys, [1, 2, 3]).split("\r")[1:]
    assert [len(line.removesuffix("\x1b[K")) for line in lines] == [29] * 3 and last == "\x1b[K"


@pytest.fixture
def solve(tmp_path):
    unary = np.random.default_rng(0).random((12, 20, 3), np.float32)
    rx.Problem.from_costs(rx.Lattice((12, 20)), unary, rx.Potts(0.4)).save(tmp_path / "my problem")
    return ["solve", str(tmp_path / "my problem"), "--rule", "trws", "--out", str(tmp_path / "run")]


def test_json_report_and_a_terminal_across_ranks(solve, tmp_path):
    reader, terminal = os.openpty()
    line = [sys.executable, "-m", "relaxmpi", *solve, "-n", "2", "--json", "--report", "--no-gather"]
    done = subprocess.run(
        line, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}, timeout=240
    )
    os.close(terminal)
    assert os.read(reader, 1000).startswith(b"\rround ")
    os.close(reader)
    assert json.loads(done.stdout) == json.loads((tmp_path / "run" / "summary.json").read_text())
    page = (tmp_path / "run" / "report.html").read_text()
    assert shlex.join(solve).replace("'", "&#39;") in page and 'alt="Answer"' in page
    assert command(*solve, "--force").returncode == 0
    assert not (tmp_path / "run" / "report.html").exists()


@pytest.mark.parametrize("flag", ["--truth", "--init"])
def test_given_labels_are_not_written_over(solve, tmp_path, flag):
    (tmp_path / "run").mkdir()
    np.save(tmp_path / "run" / "labels.npy", np.zeros((12, 20), np.uint8))
    with pytest.raises(rx.InputError, match="is an input"):
        main.run([*solve, flag, str(tmp_path / "run" / "labels.npy")])
    assert not np.load(tmp_path / "run" / "labels.npy").any()


def test_report_overwrites_only_reports(tmp_path, capsys):
    write_study(tmp_path, "sweep", "Bits", [{"bits": 4, "rule": "-x", "score": 0.5, "gap": None}])
    console.conclude_study(tmp_path, report=True, json=True)
    assert json.loads(capsys.readouterr().out)["rows"] == [{"bits": 4, "rule": "-x", "score": 0.5, "gap": None}]
    assert main.run(["report", str(tmp_path)]) == 0
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(rx.InputError, match="is no report"):
        main.run(["report", str(tmp_path)])
    assert (tmp_path / "report.html").read_text() == "mine"


@pytest.mark.parametrize(("text", "value"), [("false", False), ("False", False), ("TRUE", True)])
def test_a_switch_may_be_spelled_as_in_python(text, value):
    assert parsing.parsed_rule("exact", [f"marginals={text}"]).params["marginals"] is value


def test_a_malformed_count_is_bad_input(tmp_path):
    with pytest.raises(rx.InputError, match="--nodes takes whole numbers"):
        main.run(["scale", "--nodes", "1_000_", "--out", str(tmp_path)])


def test_running_out_of_memory_is_named(monkeypatch, capsys):
    def run(_):
        raise MemoryError

    monkeypatch.setattr(main, "run", run)
    monkeypatch.setattr(main, "note_terminal", lambda: None)
    with pytest.raises(SystemExit) as stop:
        main.main()
    assert (stop.value.code, capsys.readouterr().err) == (1, "relaxmpi: error: out of memory\n")
