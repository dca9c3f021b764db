"""A path of three nodes, on which every rule's first two rounds are known to six digits."""

import numpy as np
import pytest

import relaxmpi as rx

PATH = rx.Graph([(0, 1), (1, 2)])
P0 = np.array([[0.5, 0.3, 0.2], [0.2, 0.5, 0.3], [0.1, 0.3, 0.6]])
B = np.array([[[0.9, 0.2, 0.1], [0.3, 0.8, 0.4], [0.1, 0.5, 0.7]], [[0.8, 0.1, 0.3], [0.2, 0.9, 0.1], [0.4, 0.3, 0.6]]])
STATES = """
fuzzy      .200000 .300000 .200000 | .200000 .300000 .300000 | .100000 .300000 .300000
fuzzy      .200000 .300000 .200000 | .200000 .300000 .300000 | .100000 .300000 .300000
rhz        .364706 .409412 .225882 | .211180 .490683 .298137 | .100000 .442105 .457895
rhz        .252800 .513258 .233942 | .177461 .547984 .274555 | .092838 .586628 .320534
peleg      .364706 .409412 .225882 | .208080 .489087 .302833 | .100000 .442105 .457895
peleg      .251033 .513642 .235325 | .172864 .546145 .280991 | .092495 .585495 .322010
product    .364706 .409412 .225882 | .209481 .496614 .293905 | .100000 .442105 .457895
product    .251794 .514715 .233492 | .135674 .618018 .246308 | .092298 .590185 .317517
linear     .230128 .412821 .357051 | .355302 .301117 .343581 | .308974 .460897 .230128
linear     .314759 .357116 .328125 | .281837 .391044 .327119 | .392771 .334734 .272494
hz         .353333 .423333 .223333 | .236667 .476667 .286667 | .070000 .450000 .480000
hz         .234778 .534778 .230444 | .111556 .627222 .261222 | .059778 .579111 .361111
fb         .397277 .354883 .247840 | .295504 .383773 .320724 | .121523 .394917 .483560
fb         .358642 .370979 .270379 | .296961 .371063 .331976 | .172042 .412266 .415692
fbq        .390158 .353305 .256536 | .304200 .376654 .319146 | .146363 .384826 .468811
fbq        .353096 .366636 .280268 | .305740 .362490 .331771 | .213105 .392415 .394480
triple     .328604 .418317 .253080 | .209481 .496614 .293905 | .110158 .458755 .431087
triple     .182159 .544046 .273795 | .124060 .629984 .245956 | .095166 .642621 .262214
supervised .444534 .379259 .176207 | .158554 .575634 .265812 | .057724 .372984 .569292
supervised .352414 .493637 .153950 | .106347 .679156 .214497 | .029605 .492609 .477786
broadcast  .364706 .409412 .225882 | .211180 .490683 .298137 | .153465 .415842 .430693
broadcast  .252800 .513258 .233942 | .185557 .540292 .274151 | .143083 .554137 .302780
levels     .437838 .350270 .211892 | .206897 .494253 .298851 | .100000 .361364 .538636 | .450000 .550000
levels     .360215 .405735 .234050 | .192509 .505859 .301632 | .090881 .415551 .493568 | .400239 .599761
"""


def by_columns(tables):
    return tables / tables.sum(axis=1, keepdims=True)


def plain():
    return rx.Problem.from_probabilities(PATH, P0, B)


def signed(initial=P0):
    return rx.Problem.from_probabilities(PATH, initial, 2 * B - 1)


def conditional():
    return rx.Problem.from_probabilities(PATH, P0, by_columns(B), reverse=by_columns(B.swapaxes(1, 2)))


def hyperedge():
    table = B[0][:, :, None] * B[1]
    return rx.Problem.from_probabilities(rx.Graph([], 3), P0, hyperedges=[((0, 1, 2), table)])


def broadcast():
    bias = np.outer([1, 0, 0], np.ones(3))
    return rx.rules.broadcast(triggers=[{"source": 0, "label": 0, "threshold": 0.45, "edge": (2, 1), "bias": bias}])


def levels():
    parent = rx.Problem.from_probabilities(rx.Graph([], 1), [[0.5, 0.5]])
    return rx.rules.levels(above=[(parent, [(0, 0), (1, 0), (2, 0)], [[1, -1], [0, 0], [-1, 1]])])


CASES = {
    "fuzzy": (plain, lambda: "fuzzy"),
    "rhz": (signed, lambda: "rhz"),
    "sum": (plain, lambda: "sum"),
    "peleg": (plain, lambda: "peleg"),
    "product": (plain, lambda: "product"),
    "linear": (conditional, lambda: "linear"),
    "hz": (signed, lambda: rx.rules.hz(h=0.5)),
    "fb": (conditional, lambda: "fb"),
    "fbq": (conditional, lambda: "fbq"),
    "triple": (hyperedge, lambda: "triple"),
    "supervised": (signed, lambda: rx.rules.supervised(beta=0.5)),
    "broadcast": (signed, broadcast),
    "levels": (signed, levels),
}


@pytest.mark.parametrize("name", CASES)
def test_first_two_rounds(name):
    lines = [line.replace("|", "").split() for line in STATES.strip().splitlines()]
    expected = np.array([line[1:] for line in lines if line[0] == {"sum": "rhz"}.get(name, name)], float)
    problem, rule = (make() for make in CASES[name])
    result = None
    for state in expected:
        result = rx.solve(problem, rule, max_rounds=1, tol=None, init=result)
        found = result.array("all_state").ravel()[:-1] if name == "levels" else result.state.ravel()
        np.testing.assert_allclose(found, state, atol=1e-6)


def test_measurements():
    history = rx.solve(signed(), "rhz", max_rounds=2).history
    np.testing.assert_allclose(history["consistency"], [-0.78, -0.500301, -0.136164], atol=1e-6)
    assert history["gap"][0] == pytest.approx(0.76)
    assert history["entropy"][0] == pytest.approx(-(P0 * np.log(P0)).sum() / 3)
    descent = rx.solve(conditional(), "fb", max_rounds=2).history["objective"]
    np.testing.assert_allclose(descent[:2], [0.897178, 0.736337], atol=1e-6)


@pytest.mark.parametrize("name", ["rhz", "sum", "peleg", "product", "hz", "triple"])
def test_limit(name):
    problem, rule = (make() for make in CASES[name])
    result = rx.solve(problem, rule, max_rounds=500)
    assert (result.labels.tolist(), result.stop_reason) == ([1, 1, 1], "converged")


def test_linear_forgets_its_start():
    for initial in (P0, P0[::-1]):
        result = rx.solve(conditional().replace(initial=initial), "linear", tol=1e-10)
        np.testing.assert_allclose(result.state[0], [0.296314, 0.371342, 0.332344], atol=1e-6)


def test_fuzzy_counts_the_rounds_that_change_something():
    assert rx.solve(plain(), "fuzzy").rounds == 1


def test_perturbation_leaves_a_poor_fixed_point():
    problem = signed(np.tile([0.05, 0.05, 0.9], (3, 1)))
    assert rx.solve(problem, "rhz").labels.tolist() == [2, 2, 2]
    for seed in range(5):
        result = rx.solve(problem, rx.rules.perturb(rounds=30, strength=0.9, repeats=10), seed=seed)
        assert result.details["score"] == pytest.approx(2.8)
        assert result.labels.tolist() in ([0, 0, 0], [1, 1, 1])


def test_gibbs_marginals():
    copies = 40_000
    edges = (PATH.edges() + 3 * np.arange(copies)[:, None, None]).reshape(-1, 2)
    tables = np.tile(2 * B - 1, (copies, 1, 1))
    labels = rx.solve(
        rx.Problem.from_probabilities(rx.Graph(edges), np.tile(P0, (copies, 1)), tables), "gibbs", max_rounds=30
    ).labels
    found = (labels.reshape(copies, 3, 1) == np.arange(3)).mean(axis=0)
    exact = [[0.386831, 0.397752, 0.215417], [0.214195, 0.537317, 0.248488], [0.104017, 0.450926, 0.445057]]
    np.testing.assert_allclose(found, exact, atol=0.01)


def test_unrelated_directions_make_rhz_wander():
    table = np.array([[0.5, -0.5], [-0.5, 0.5]])
    problem = rx.Problem.from_probabilities(rx.Graph([(0, 1)]), [[0.6, 0.4], [0.5, 0.5]], table, reverse=-table)
    first = [step.state[0, 0] for step in rx.steps(problem, "rhz", max_rounds=23)]
    np.testing.assert_allclose(first[6::8], [0.296, 0.853, 0.034], atol=1e-3)
