"""Sweeps, the influence study and test-bench vectors, as a user runs them."""

import csv
import json
from collections import defaultdict

import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi.studies import sweeps
from relaxmpi.studies.sweep_plan import SweepPlan

from support import command, random_graph

PLAN = """
problem = "problem"
truth = "truth.npy"
rules = ["rhz", "trws"]
seeds = 2
max_rounds = 6

[hardware]
word_bits = 6

[grid]
loss = [0.0, 0.5]
"""


def read(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def problem(tmp_path):
    rng, graph = np.random.default_rng(2), random_graph(36, 69)
    unary = rng.integers(0, 20, (36, 3)).astype(float)
    made = rx.Problem.from_costs(graph, unary, rng.integers(0, 8, (3, 3)), rng.integers(1, 3, graph.num_edges))
    made.save(tmp_path / "problem")
    np.save(tmp_path / "truth.npy", unary.argmin(axis=1))
    (tmp_path / "plan.toml").write_text(PLAN)
    return made


def test_sweep_command_gives_the_table_of_single_runs(problem, tmp_path):
    done = command("sweep", tmp_path / "plan.toml", "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    rows = read(tmp_path / "out" / "results.csv")
    assert [(r["rule"], r["loss"], r["seed"]) for r in rows[:3]] == [
        ("rhz", "0.0", "0"),
        ("rhz", "0.0", "1"),
        ("rhz", "0.5", "0"),
    ]
    assert [row["stop_reason"] == "refused" for row in rows] == [False] * 6 + [True] * 2
    assert "word widths only" in rows[-1]["note"]
    single = rx.solve(problem, "rhz", max_rounds=6, seed=1, hardware=rx.Hardware(word_bits=6, loss=0.5))
    assert float(rows[3]["energy"]) == single.energy
    assert float(rows[3]["accuracy"]) == (single.labels == np.load(tmp_path / "truth.npy")).mean()
    plots = json.loads((tmp_path / "out" / "study.json").read_text())["plots"]
    assert plots == ["accuracy-by-loss.png", "energy-by-loss.png"]
    assert all((tmp_path / "out" / name).stat().st_size for name in plots)


def test_sweep_goes_on_grows_and_is_not_overwritten(problem, tmp_path, monkeypatch):
    plan, out = (
        {"problem": problem, "rules": "rhz", "max_rounds": 6, "grid": {"loss": [0.1, 0.3, 0.5]}},
        tmp_path / "out",
    )
    monkeypatch.setattr(sweeps, "_plots", lambda *_: ())
    expected, lines = rx.studies.sweep(plan, tmp_path / "unbroken"), []

    def interrupt(line):
        if line.startswith("run 2"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rx.studies.sweep(plan, out, progress=interrupt)
    assert rx.studies.sweep(plan, out, progress=lines.append) == expected and len(lines) == 1
    assert len(rx.studies.sweep(plan | {"seeds": 2}, out, progress=lines.append)) == 6 and len(lines) == 4
    with pytest.raises(rx.InputError, match="--force"):
        rx.studies.sweep(plan | {"problem": problem.replace(unary=problem.unary + 1)}, out)
    assert rx.studies.sweep(plan, out, force=True, progress=lines.append) == expected and len(lines) == 7
    ideal, lossy = (rx.solve(problem, "rhz", max_rounds=6, hardware=h).labels for h in (None, {"loss": 0.5}))
    assert expected[2]["agreement"] == (ideal == lossy).mean()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("loss =", "los =", "did you mean loss"),
        ("word_bits = 6", "word_bit = 6", "did you mean word_bits"),
        ("0.5]", "5]", "loss must be"),
        ("word_bits = 6", "word_bits = [4, 6]", r"belong under \[grid\]"),
        ("seeds = 2", "seeds = 1000000000", "at most 100000"),
        ("seeds = 2", "loss = 0.1", r"belongs under \[hardware\]"),
        ('"trws"', '"nothing"', "no rule 'nothing'"),
        ('problem = "problem"', "", "needs one problem"),
        ("[grid]", "[grid]\nparams.heat = [1]", "no setting 'heat'"),
        ("[grid]", "ports = 1\n[grid]", "every run of the sweep was refused"),
    ],
)
def test_bad_sweeps(problem, tmp_path, old, new, message):
    (tmp_path / "plan.toml").write_text(PLAN.replace(old, new))
    with pytest.raises(rx.InputError, match=message):
        rx.studies.sweep(tmp_path / "plan.toml", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_grid_completes_the_fixed_settings():
    fixed, grid = {"word_range": [0, 63], "processors": [2, 2]}, {"word_bits": [4], "topology": ["mesh", "torus"]}
    machines = [case.options["hardware"] for case in SweepPlan.of({"hardware": fixed, "grid": grid}).cases]
    assert machines == [rx.Hardware(**fixed, word_bits=4, topology=topology) for topology in ("mesh", "torus")]


def test_an_ideal_parameter_is_the_rules_own():
    plan = SweepPlan.of({"rules": "bp", "grid": {"params": {"damping": ["ideal", 0.125]}}})
    assert [case.rule.params["damping"] for case in plan.cases] == [rx.rules.bp.params["damping"], 0.125]


def test_influence_disturbs_an_array_in_any_order():
    rng = np.random.default_rng(0)
    initial = np.asfortranarray(rng.random((11, 12, 3)))
    problem = rx.Problem.from_probabilities(rx.Lattice((11, 12)), initial, rng.random((3, 3)))
    assert rx.studies.influence(problem, rounds=2).farthest.tolist() == [1, 2]


def test_influence_command(tmp_path):
    rng = np.random.default_rng(0)
    rx.Problem.from_probabilities(rx.Lattice((11, 12)), rng.random((11, 12, 3)), rng.random((3, 3))).save(
        tmp_path / "p"
    )
    done = command("influence", tmp_path / "p", "--node", "5,6", "--rounds", 3, "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    last = [row for row in read(tmp_path / "out" / "results.csv") if row["round"] == "3"]
    assert [(int(row["nodes"]), int(row["changed"])) for row in last] == [(1, 1), (4, 4), (8, 8), (12, 12)]
    assert sorted((float(row["largest"]) for row in last), reverse=True) == [float(row["largest"]) for row in last]
    study = json.loads((tmp_path / "out" / "study.json").read_text())
    assert (study["node"], study["farthest_by_round"], len(study["plots"])) == (66, [1, 2, 3], 3)


@pytest.mark.parametrize("settings", [{}, {"delay": 2, "activity": 0.7, "clock": "colored"}])
def test_a_test_bench_reproduces_the_vectors_from_the_files_alone(problem, tmp_path, settings):
    hardware = rx.Hardware(word_bits=4, word_range=(0, 15), **settings)
    nodes = problem.graph.edges()[0].tolist()
    rx.studies.bench_vectors(problem, rx.rules.bp(damping=0), nodes, tmp_path / "out", hardware=hardware, rounds=8)
    constants, signals = defaultdict(list), defaultdict(list)
    for row in read(tmp_path / "out" / "constants.csv"):
        constants[int(row["node"]), row["constant"], row["port"]].append(int(row["value"]))
    for row in read(tmp_path / "out" / "signals.csv"):
        signals[int(row["round"]), int(row["node"]), row["signal"], row["field"], row["port"]].append(int(row["value"]))
    ports, fired = read(tmp_path / "out" / "ports.csv"), 0
    for node in nodes:
        own = [row["port"] for row in ports if int(row["node"]) == node]
        assert len(own) == (problem.graph.edges() == node).sum()
        state, sent = signals[0, node, "stored", "state", ""], {port: [0, 0, 0] for port in own}
        for number in range(1, 9):
            if signals[number, node, "fires", "", ""] == [1]:
                heard = {port: np.array(signals[number, node, "in", "messages", port]) for port in own}
                belief, fired = constants[node, "unary", ""] + sum(heard.values()), fired + 1
                state = np.minimum(belief - belief.min(), 15).tolist()
                for port in own:
                    table = np.reshape(constants[node, "tables", port], (3, 3)) * constants[node, "weights", port]
                    rest = belief - heard[port]
                    sent[port] = ((rest - rest.min())[:, None] + table).min(axis=0).clip(0, 15).tolist()
            assert signals[number, node, "stored", "state", ""] == state
            assert {port: signals[number, node, "out", "messages", port] for port in own} == sent
    assert 6 < fired <= 16 - bool(settings)
    ends = [next(row["port"] for row in ports if (row["edge"], row["end"]) == ("0", end)) for end in "01"]
    lag = settings.get("delay", 0)
    for earlier, later, (a, b) in ((3, 4 + lag, (0, 1)), (3, 4 + lag, (1, 0))):
        arrived = [signals[number, nodes[b], "in", "messages", ends[b]] for number in (later - bool(settings), later)]
        assert signals[earlier, nodes[a], "out", "messages", ends[a]] in arrived


def test_vectors_need_whole_words(problem, tmp_path):
    with pytest.raises(rx.InputError, match="need word_bits"):
        rx.studies.bench_vectors(problem, "bp", [0], tmp_path / "out")
    with pytest.raises(rx.InputError, match="need input_bits"):
        rx.studies.bench_vectors(problem, "rhz", [0], tmp_path / "out", hardware={"word_bits": 6})
    with pytest.raises(rx.InputError, match="no node 36"):
        rx.studies.bench_vectors(problem, "icm", [36], tmp_path / "out")
    assert not (tmp_path / "out").exists()
    done = command(
        "vectors", tmp_path / "problem", "--rule", "icm", "--node", 3, "--rounds", 2, "--out", tmp_path / "out"
    )
    assert done.returncode == 0, done.stderr
    stored = [row["value"] for row in read(tmp_path / "out" / "signals.csv") if row["signal"] == "stored"]
    assert stored == [str(rx.solve(problem, "icm", max_rounds=n, tol=None).labels[3]) for n in range(3)]


def test_rules_from_one_factory_are_not_taken_for_each_other(problem, tmp_path, monkeypatch):
    def favouring(label):
        return rx.rule(lambda node: node.state * 0 + label, form="costs", state="label", name="fixed")

    monkeypatch.setattr(sweeps, "_plots", lambda *_: ())
    rows = rx.studies.sweep({"problem": problem, "rules": [favouring(0), favouring(2)]}, tmp_path / "out")
    assert [row["energy"] for row in rows] == [problem.energy(np.full(36, label)) for label in (0, 2)]
