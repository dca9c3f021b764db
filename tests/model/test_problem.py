"""Ways to give a problem, what is refused, and storing it."""

import networkx as nx
import numpy as np
import pytest
from scipy.sparse import csr_array

import relaxmpi as rx

GRID, PAIR = rx.Lattice((3, 4)), rx.Graph([(0, 1)])
UNARY = np.random.default_rng(0).integers(0, 50, (3, 4, 3))
costs, chances = rx.Problem.from_costs, rx.Problem.from_probabilities


@pytest.mark.parametrize("periodic", [False, True])
def test_lattice_edges_are_networkx_grid_edges(periodic):
    expected = nx.convert_node_labels_to_integers(nx.grid_2d_graph(3, 4, periodic), ordering="sorted")
    assert nx.utils.edges_equal(rx.Lattice((3, 4), periodic=periodic).to_networkx().edges, expected.edges)


def test_scipy_matrices_give_each_pair_once():
    matrix = csr_array([[1, 2, 0], [2, 0, 0], [0, 3, 0]])
    assert rx.Graph.from_scipy(matrix).edges().tolist() == [[0, 1], [2, 1]]


@pytest.mark.parametrize("dtype", ["u1", "i8", "f2", "f4", ">f8", "g"])
def test_any_dtype_and_layout_gives_the_same_answer(dtype):
    expected = rx.solve(costs(GRID, UNARY.astype(float), rx.Potts(9)), "trws")
    given = np.asfortranarray(UNARY.astype(dtype))
    result = rx.solve(costs(GRID, given, rx.Potts(9)), "trws")
    assert (result.energy, result.labels.shape, result.labels.dtype) == (expected.energy, (3, 4), np.uint8)
    assert rx.solve(costs(GRID, given.reshape(12, 3), rx.Potts(9)), "rhz").state.shape == (12, 3)
    np.testing.assert_array_equal(given, UNARY)


def test_weights_by_direction_are_weights_by_edge():
    across, down = np.arange(12.0).reshape(3, 4), np.arange(8.0).reshape(2, 4)
    by_edge = np.concatenate([across[:, :3].ravel(), down.ravel()])
    labels = UNARY.argmax(-1)
    differ = np.diff(labels.ravel()[GRID.edges()]).ravel() != 0
    expected = UNARY.max(-1).sum() + by_edge[differ].sum()
    assert costs(GRID, UNARY, rx.Potts(1), [across, down]).energy(labels) == expected


def test_nodes_with_fewer_labels_never_take_others():
    problem = costs(PAIR, [[3, 1], [4, 5, 6]], [np.array([[0, 0, -9], [0, 0, 0]])])
    assert rx.solve(problem, "trws").labels.tolist() == [0, 2]
    assert problem.energy([2, 0]) == np.inf
    assert rx.solve(costs(PAIR, [[3, 1, 0], [4, 5, 0]], rx.Potts(0), label_counts=[2, 1]), "icm").energy == 5


def test_hyperedge_costs_reach_icm_and_the_energy():
    rng = np.random.default_rng(0)
    small, large = rng.random((3, 3, 3)), rng.random((3, 3, 3, 3))
    problem = costs(GRID, UNARY / 50, rx.Potts(0.1), hyperedges=[((7, 0, 3), small, 2.0), ((1, 11, 0, 5), large)])
    result = rx.solve(problem, "icm")
    x = result.labels.ravel()
    expected = problem.replace(hyperedges=[]).energy(x) + 2 * small[x[7], x[0], x[3]] + large[x[1], x[11], x[0], x[5]]
    assert result.energy == pytest.approx(expected) == problem.energy(x)
    moves = (np.where(np.arange(12) == node, label, x) for node in range(12) for label in range(3))
    assert min(map(problem.energy, moves)) == pytest.approx(expected)


def test_conversions_keep_the_energy_and_are_named():
    ratio = np.array([[2.0, 0.5], [0.25, 1.0]])
    problem = chances(PAIR, [[0.5, 0.5], [0.1, 0.9]], ratio, kind="ratio")
    assert problem.energy([1, 0]) == pytest.approx(-np.log(0.5 * 0.1 * 0.25))
    result = rx.solve(problem, "trws")
    assert (result.conversion, result.energy) == ("ratio to costs", pytest.approx(-np.log(0.45)))
    np.testing.assert_allclose(problem.terms("correlation").pair.values[0], ratio - 1)


REFUSED = {
    r"edges\[1\] names node 5": lambda: rx.Graph([(0, 1), (1, 5)], 3),
    "to itself": lambda: rx.Graph([(1, 1)]),
    r"shape \(E, 2\)": lambda: rx.Graph([(0, 1, 2)]),
    "takes neighbors": lambda: rx.Lattice((3, 3), neighbors=6),
    r"unary\[1, 0\] is NaN": lambda: costs(PAIR, [[0, 1], [np.nan, 1]], rx.Potts(1)),
    "is -inf": lambda: costs(PAIR, [[0, 1], [0, 1]], [[0, -np.inf], [0, 0]]),
    r"unary must have shape \(3, 4, m\)": lambda: costs(GRID, UNARY[:2], rx.Potts(1)),
    r"pairwise must have shape \(3, 3\)": lambda: costs(GRID, UNARY, np.eye(2)),
    "each of the 17 edges": lambda: costs(GRID, UNARY, rx.Potts(1), np.ones(5)),
    r"initial\[0\] is all zero": lambda: chances(PAIR, [[0, 0], [1, 0]], np.eye(2)),
    "0 or more": lambda: chances(PAIR, [[2, -1], [1, 0]], np.eye(2)),
    r"must be in \[-1, 1\]": lambda: rx.solve(chances(PAIR, np.eye(2), 2 * np.eye(2)), "rhz"),
    "not symmetric": lambda: costs(rx.Graph.from_networkx(nx.path_graph(2)), np.eye(2), [[0, 1], [2, 0]]),
    "each way round": lambda: costs(PAIR, np.eye(2), {(0, 1): np.eye(2), (1, 0): 2 * np.eye(2)}),
    "rules that fit.*rhz": lambda: rx.solve(chances(PAIR, np.eye(2), -np.eye(2)), "discrete"),
    "no rule 'nope'": lambda: rx.solve(costs(GRID, UNARY, rx.Potts(1)), "nope"),
    "max_rounds must be": lambda: rx.solve(costs(GRID, UNARY, rx.Potts(1)), max_rounds=-1),
    r"init\[0\] is 7": lambda: rx.solve(costs(PAIR, np.eye(2), rx.Potts(1)), "icm", init=[7, 0]),
    "partition must be": lambda: rx.solve(costs(GRID, UNARY, rx.Potts(1)), "icm", partition="scotch"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_input_is_refused_with_its_cause(message):
    with pytest.raises(rx.InputError, match=message):
        REFUSED[message]()


STORED = {
    "lattice": lambda: costs(rx.Lattice((3, 4), 8, True), UNARY, rx.TruncatedLinear(7), np.arange(48)),
    "function": lambda: costs(GRID, lambda block: UNARY[block], [np.eye(3), 9 - np.eye(3)]),
    "reverse": lambda: chances(PAIR, [[1, 2], [3, 1]], np.eye(2), reverse=-np.eye(2), kind="correlation"),
    "names": lambda: rx.Problem.from_constraints(
        rx.Graph([(0, 1)], names=[(0, "a"), "b", 3]),
        {"b": {"x"}},
        {("y", "x")},
        label_names="xy",
        hyperedges=[((3, "b", (0, "a")), {"yxy"})],
    ),
}


@pytest.mark.parametrize("name", STORED)
def test_a_saved_problem_solves_alike_even_after_saving_over_itself(name, tmp_path):
    problem = STORED[name]()
    problem.save(tmp_path / "p")
    rx.load(tmp_path / "p").save(tmp_path / "p")
    first, second = (rx.solve(each, "icm") for each in (problem, rx.load(tmp_path / "p")))
    assert (first.energy, first.named_labels) == (second.energy, second.named_labels)


def test_saving_spares_other_folders_and_loading_notices_damage(tmp_path):
    problem = STORED["lattice"]()
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(rx.InputError, match="not overwritten"):
        problem.save(tmp_path)
    problem.save(tmp_path / "p")
    unary = tmp_path / "p" / "unary.npy"
    unary.write_bytes(unary.read_bytes()[:-8])
    with pytest.raises(rx.InputError, match=r"unary\.npy: not a whole"):
        rx.load(tmp_path / "p")


@pytest.mark.parametrize(
    ("name", "array", "message"),
    [
        ("hyperedges3_nodes", [[0, 2, 6]], "names node 6"),
        ("hyperedges3_numbers", [1], "hyperedges3_numbers"),
        ("hyperedges3_tables", np.zeros((1, 3, 3)), "do not fit"),
        ("unary", np.zeros((6, 3), complex), "real numbers"),
    ],
)
def test_stored_arrays_that_kernels_would_trust_are_checked(tmp_path, name, array, message):
    triple = [([(0, 2, 5)], np.ones((3, 3, 3)))]
    rx.Problem.from_costs(rx.Graph([(0, 1)], 6), np.zeros((6, 3)), rx.Potts(), hyperedges=triple).save(tmp_path)
    np.save(tmp_path / f"{name}.npy", array)
    with pytest.raises(rx.InputError, match=message):
        rx.load(tmp_path)


def test_saving_over_a_problem_keeps_the_users_arrays_and_drops_its_own(tmp_path):
    STORED["lattice"]().save(tmp_path / "p")
    for name in ("ranks", "truth"):
        np.save(tmp_path / "p" / f"{name}.npy", np.zeros(12, int))
    costs(GRID, UNARY, rx.Potts(1)).save(tmp_path / "p")
    assert {path.name for path in (tmp_path / "p").iterdir()} == {"problem.json", "ranks.npy", "truth.npy", "unary.npy"}


def test_a_generated_problem_keeps_its_truth_when_it_is_changed_and_saved_again(tmp_path):
    (made := rx.generate((5, 4))).save(tmp_path)
    rx.load(tmp_path).replace(pairwise=rx.Potts(2)).save(tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "truth.npy"), made.truth)


def test_new_ranks_make_their_own_parts_of_a_generated_problem(monkeypatch):
    changed = rx.generate(GRID.shape, form="costs").replace(pairwise=rx.Potts(2))
    monkeypatch.delattr(rx.Problem, "save")
    assert rx.solve(changed, "icm", ranks=2).energy == rx.solve(changed, "icm").energy


def test_new_ranks_solve_a_loaded_problem_and_not_what_replaced_its_folder(tmp_path):
    costs(GRID, UNARY, rx.Potts(1)).save(tmp_path / "p")
    loaded = rx.load(tmp_path / "p")
    loaded.replace(unary=UNARY + 1).save(tmp_path / "p")
    assert rx.solve(loaded, "icm", ranks=2).energy == rx.solve(loaded, "icm").energy


@pytest.mark.parametrize(("container", "energy"), [(np.array, 1 + 10), (list, 1 + 1)])
def test_as_many_edges_as_directions(container, energy, tmp_path):
    tables = container([np.full((2, 2), 1.0), np.full((2, 2), 10.0)])
    problem = rx.Problem.from_costs(rx.Lattice((1, 3)), np.zeros((1, 3, 2)), tables)
    problem.save(tmp_path / "problem")
    assert [each.energy([0, 0, 0]) for each in (problem, rx.load(tmp_path / "problem"))] == [energy, energy]
