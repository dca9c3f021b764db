"""Rules that users write: their results, their parameters, and their mistakes."""

import inspect
import json

import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi.cli import main
from relaxmpi.ops import MIN_SUM, argmax, log, normalize, smallest
from relaxmpi.vector import cache

from support import assert_same_bits, random_graph

RNG = np.random.default_rng(0)
GRAPH = random_graph(9, 14)
PROBLEM = rx.Problem.from_probabilities(GRAPH, RNG.dirichlet(np.ones(3), 9), RNG.uniform(-1, 1, (3, 3)))


@rx.rule
def my_rhz(node, gain=1.0):
    return normalize(node.state * (1 + gain * node.mean_support()))


@rx.rule
def min_sum(node):
    belief = node.unary + node.edges.sum(lambda edge: edge.received)
    for edge in node.edges:
        message = edge.offer(belief - edge.received, MIN_SUM)
        edge.send(message - smallest(message))
    return belief


def test_rhz_as_a_users_rule_compiled_or_not():
    expected = rx.solve(PROBLEM, "rhz", max_rounds=4).state
    for rule in (my_rhz, my_rhz.uncompiled()):
        np.testing.assert_allclose(rx.solve(PROBLEM, rule, max_rounds=4).state, expected, atol=1e-14)


def test_parameters_change_without_compiling(monkeypatch):
    first = rx.solve(PROBLEM, my_rhz, max_rounds=2)
    monkeypatch.setattr(cache, "_compile", None)
    still = rx.solve(PROBLEM, my_rhz(gain=0), max_rounds=2)
    np.testing.assert_allclose(still.state, PROBLEM.unary)
    assert not np.allclose(first.state, still.state)


def test_an_uncompiled_rule_can_print(capsys):
    @rx.rule
    def talking(node):
        print(node.id, node.state)
        return node.state

    rx.solve(PROBLEM, talking.uncompiled(), max_rounds=1)
    assert f"4 {PROBLEM.unary[4]!r}" in capsys.readouterr().out


def test_a_message_rule_solves_a_tree():
    tree = rx.Graph([(0, 1), (1, 2), (1, 3), (3, 4)])
    problem = rx.Problem.from_costs(tree, RNG.random((5, 3)), RNG.random((3, 3)))
    result = rx.solve(problem, min_sum)
    assert result.energy == pytest.approx(min(map(problem.energy, np.ndindex(*[3] * 5))))
    assert result.stop_reason == "converged"


def test_numpy_spellings_mean_what_numpy_means():
    matrix = RNG.random((3, 3))

    def formula(p):
        mixed = np.where(p > 0.3, np.exp(-p), matrix @ p**1.5) * [1, 2, 3] + np.maximum(p @ matrix, 0.5) + 2**p
        mixed = mixed + (p - 0.5) ** 2.0
        return mixed / np.sum(mixed) + np.float64(0.5) * np.dot(p, p) + (np.argmax(p) - 2) % 3 + (np.argmin(p) - 1) // 2

    found = rx.solve(PROBLEM, lambda node: formula(node.state), max_rounds=1).state
    np.testing.assert_allclose(found, [formula(p) for p in PROBLEM.unary], rtol=1e-13)


def branches(node):
    return node.state if node.state[0] > 0.5 else node.unary  # cannot branch


def misspells(node):
    return node.neighbours  # no attribute 'neighbours'


def adds_in_a_loop(node):
    heard = node.state
    for edge in node.edges:
        heard = heard + edge.state
    return normalize(heard)  # fold with node.edges.sum


def returns_a_tuple(node):
    return node.state, 1  # must be a vector


def returns_nothing(node):
    node.state * 2  # must return


def uses_other_numpy(node):
    return np.sort(node.state)  # np.sort does not work


def makes_nan(node):
    return log(node.state - 1)  # NaN by round 1


def leaves_the_labels(node):
    return argmax(node.unary) + 1  # a label must be 0 to 2


def reads_past_the_table(node):
    return node.edges.sum(lambda edge: edge.given(node.id * 10**9))  # a label must be 0 to 2


MISTAKES = [branches, misspells, adds_in_a_loop, returns_a_tuple, returns_nothing, uses_other_numpy, makes_nan]


@pytest.mark.parametrize("function", [*MISTAKES, leaves_the_labels, reads_past_the_table])
def test_a_mistake_is_told_in_one_line_with_its_place(function):
    lines, start = inspect.getsourcelines(function)
    with pytest.raises(rx.InputError) as caught:
        rx.solve(PROBLEM, function)
    message = str(caught.value)
    assert f"test_own_rules.py, line {start + len(lines) - 1}" in message and "\n" not in message
    assert lines[-1].split("# ")[1].strip() in message.replace(lines[-1].strip(), "")


def counts(node):
    degree = 0
    for _ in node.edges:
        degree += 1
    return node.state * degree


@pytest.mark.parametrize(
    "function",
    [
        counts,
        lambda node: node.state * sum(1 for _ in node.edges),
        lambda node: node.state * max(place for place, _ in enumerate(node.edges)),
        lambda node: sum(edge.state for edge in node.edges),
    ],
)
def test_counting_edges_in_python_is_refused(function):
    with pytest.raises(rx.InputError, match=r"test_own_rules.py, line .* node.edges.count"):
        rx.solve(PROBLEM, function)


def test_from_a_file_on_the_command_line(tmp_path):
    PROBLEM.save(tmp_path / "problem")
    source = "import relaxmpi as rx\nfrom relaxmpi.ops import normalize\n" + inspect.getsource(my_rhz.steps[0].function)
    (tmp_path / "mine.py").write_text(source)
    line = ["solve", tmp_path / "problem", "--out", tmp_path / "run", "--rule", f"{tmp_path}/mine.py:my_rhz"]
    assert main.run([*map(str, line), "--param", "gain=0.5", "--max-rounds", "3", "-q"]) == 0
    summary = json.loads((tmp_path / "run" / "summary.json").read_text())
    assert (summary["rule"], summary["energy"]) == ("my_rhz", rx.solve(PROBLEM, my_rhz(gain=0.5), max_rounds=3).energy)
    with pytest.raises(rx.InputError, match="it has my_rhz"):
        rx.solve(PROBLEM, f"{tmp_path}/mine.py:other")


def test_a_rule_that_is_in_no_file_travels_to_new_ranks():
    scope = {"rx": rx, "__name__": "__main__"}
    exec("@rx.rule\ndef mine(node, k=2):\n    return rx.ops.normalize(node.state * (k + node.mean_support()))", scope)
    result = rx.solve(PROBLEM, scope["mine"](k=3), max_rounds=3, ranks=2)
    assert result.ranks == 2
    assert_same_bits(result, rx.solve(PROBLEM, scope["mine"](k=3), max_rounds=3))


@pytest.mark.parametrize("schedules", ["colored", ("Lockstep",), ()])
def test_unknown_schedules_are_refused(schedules):
    with pytest.raises(rx.InputError, match="schedules must list"):
        rx.rule(lambda node: node.state, schedules=schedules)


def test_steps_must_be_steps():
    with pytest.raises(rx.InputError, match=r"one or more rx\.Step"):
        rx.Rule("mine", (lambda node: node.state,))
