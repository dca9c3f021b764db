"""Label-vector arithmetic against NumPy, exact sums, and the kernel cache."""

import math
import os
import platform
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest

from relaxmpi.vector import exact, ops
from relaxmpi.vector.kernel import Arguments, Kernel
from relaxmpi.vector.labels import Vector
from relaxmpi.vector.lanes import Lanes

from support import ROOT


def applied(function, values, register=16, **packing):
    arguments, lanes = Arguments(), Lanes(values.shape[1], register, **packing)
    arguments.update({"x": values, "y": np.zeros_like(values)})

    def body(code):
        for row in code.range(0, len(values), lanes.group):
            function(Vector.load(lanes, code["x"], row, values.dtype)).store(code["y"], row)

    kernel = Kernel(body, arguments, values.dtype)
    kernel.link()
    kernel(arguments)
    return arguments["y"]


@pytest.mark.parametrize("labels", [1, 2, 3, 7, 10, 12, 16, 21, 81])
def test_folds_match_numpy_with_the_same_bits_at_any_register_width(labels):
    def mixed(v):
        return ops.normalize(v) + v.shift(1) - v.shift(-2, 5.0) + ops.argmax(v) * ops.smallest(v) + v[0]

    x = np.random.default_rng(labels).random((16, labels), np.float32)
    wide = np.pad(x, [(0, 0), (1, 2)], constant_values=(0, 5))
    expected = x / x.sum(1)[:, None] + wide[:, :-3] - wide[:, 3:] + (x.argmax(1) * x.min(1) + x[:, 0])[:, None]
    packings = [{}, {"packed": True}] + [{"planar": True}] * (1 < labels <= 16)
    first, *others = [applied(mixed, x, register, **packing) for register in (4, 8, 16) for packing in packings]
    np.testing.assert_allclose(first, expected, atol=1e-5)
    assert all(other.tobytes() == first.tobytes() for other in others)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exp_and_log_are_within_a_few_units_in_the_last_place(dtype):
    info = np.finfo(dtype)
    x = np.linspace(-0.97, 0.97, 4000, dtype=dtype).reshape(-1, 8) * np.log(info.max)
    np.testing.assert_allclose(applied(ops.exp, x), np.exp(x), rtol=4 * info.eps)
    np.testing.assert_allclose(applied(ops.log, np.exp(x)), np.log(np.exp(x)), rtol=4 * info.eps)
    edges = np.array([[0, 1, np.inf, info.smallest_subnormal]], dtype)
    np.testing.assert_allclose(applied(ops.log, edges)[0], [-np.inf, 0, np.inf, math.log(edges[0, 3])], rtol=1e-6)
    assert applied(ops.exp, np.array([[-np.inf, 0, np.inf, -1e4]], dtype)).tolist() == [[0, 1, np.inf, 0]]


def exact_total(values, compiled=True):
    arguments = Arguments()
    arguments.update({"x": values, "digits": np.zeros(exact.DIGITS, exact.DIGIT), "count": len(values)})

    def body(code):
        total = exact.ExactSum(code["digits"])
        for place in code.range(0, code["count"], 5):
            total.add(code["x"].load(place))
            total.add(code["x"].load(place + 1, 4))

    kernel = Kernel(body, arguments, values.dtype)
    kernel.link()
    kernel(arguments) if compiled else kernel.interpret(arguments)
    return int.from_bytes(arguments["digits"].tobytes(), "little", signed=True)


@pytest.mark.parametrize("exponents", [(-320, 300), (-3, 3), (-40, 0), (-324, -285), (285, 300), (0, 1)])
@pytest.mark.parametrize("signs", [(1,), (-1,), (1, -1)])
def test_exact_sums_equal_sums_of_fractions(exponents, signs):
    rng = np.random.default_rng(0)
    values = rng.choice(signs, 2000) * (2 - rng.random(2000) ** 9) * 10.0 ** rng.integers(*exponents, 2000)
    assert exact_total(values) == sum(map(Fraction, values)) * 2**1075
    assert exact.rounded(exact_total(values[:15], compiled=False)) == math.fsum(values[:15])
    assert exact.rounded(exact_total(np.append(abs(values), [1, np.inf, 0, 0, -1e-9]))) == math.inf


SCRIPT = """
import hashlib, sys
import numpy as np
import relaxmpi as rx
rng = np.random.default_rng(0)
for graph in (rx.Lattice((9, 40)), rx.Graph([(i, (7 * i + 1) % 360) for i in range(360)])):
    problem = rx.Problem.from_probabilities(graph, rng.random((360, 6), np.float32), rng.random((6, 6)))
    for rule in ("rhz", "trws"):
        result = rx.solve(problem, rule, max_rounds=3)
        print(hashlib.sha256(result.state.tobytes()).hexdigest(), result.energy, result.lower_bound)
print("numba" in sys.modules, "mpi4py.MPI" in sys.modules)
"""


def fresh_process(**environment):
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], env=os.environ | environment, cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_a_warm_run_needs_no_numba_and_a_damaged_cache_is_rebuilt(tmp_path):
    settings = {"RELAXMPI_CACHE": str(tmp_path), "MPI4PY_LIBMPI": "missing"}
    cold, warm = fresh_process(**settings), fresh_process(**settings)
    assert (cold[-1], warm[-1], warm[:-1]) == ("True False", "False False", cold[:-1])
    for path in sorted(tmp_path.glob("*.o"))[::3]:
        path.write_bytes(path.read_bytes()[:100])
    assert fresh_process(**settings)[:-1] == cold[:-1]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="compares x86 instruction sets")
def test_sse2_gives_the_bits_of_this_processor():
    assert fresh_process(RELAXMPI_CPU="x86-64")[:-1] == fresh_process()[:-1]
