import csv
import json

import pytest

import relaxmpi as rx
from relaxmpi.studies import Forecast, collect_scaling, scale
from relaxmpi.studies.speedup import compared
from relaxmpi.studies.timing import _oversubscribed

from support import command, mpirun

QUICK = ["--labels", "3", "--rounds", "2", "--repeats", "2", "--warmup", "1"]


def table(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def strong(tmp_path_factory):
    out = tmp_path_factory.mktemp("strong")
    lists = ["--ranks", "3,1,2", "--partition", "blocks,random", "--overlap", "both", "--predict", "1e2"]
    rates = ["--latency", "1e-6", "--bandwidth", "1e9"]
    done = mpirun(3, "-m", "relaxmpi", "scale", "--nodes", "2500", *lists, *rates, *QUICK, "--out", out)
    assert done.returncode == 0, done.stderr
    return out


def test_strong_study(strong):
    rows = table(strong / "scaling.csv")
    assert [(row["source"], row["ranks"]) for row in rows] == 4 * [
        *(("measured", ranks) for ranks in "123"),
        ("predicted", "100"),
    ]
    assert {row["same_bits"] for row in rows if row["source"] == "measured"} == {"True"}
    assert (rows[1]["partition"], rows[1]["bytes_per_round"]) == ("blocks", str(2 * 50 * 3 * 4))
    assert float(rows[1]["speedup"]) == pytest.approx(
        float(rows[0]["seconds_per_round"]) / float(rows[1]["seconds_per_round"])
    )
    assert len(table(strong / "times.csv")) == 4 * (1 + 2 + 3) * 2
    assert all((strong / name).exists() for name in json.loads((strong / "study.json").read_text())["plots"])


def test_a_finished_study_is_kept_and_other_bits_are_refused(strong):
    again = command("scale", "--nodes", "2500", *QUICK, "--out", strong)
    assert (again.returncode, "--force" in again.stderr) == (2, True)
    path = max((strong / "points").glob("*-3.json"))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"bits": "0"}))
    with pytest.raises(rx.InputError, match="other bits on 3 ranks"):
        collect_scaling(strong)


def test_batch_jobs_share_a_folder(tmp_path):
    job = ["-m", "relaxmpi", "scale", *QUICK, "--out", tmp_path, "--nodes-per-rank"]
    for ranks in (2, 1):
        assert mpirun(ranks, *job, "400").returncode == 0
    other = mpirun(2, *job, "900")
    assert (other.returncode, other.stderr.count("nodes_per_rank 400")) == (2, 1)
    rows = collect_scaling(tmp_path, Forecast([1000], latency=0, bandwidth=1e9, compute_rate=1e6))
    assert [(row["ranks"], row["nodes"], row["baseline_ranks"]) for row in rows] == [
        (ranks, 400 * ranks, 1) for ranks in (1, 2, 1000)
    ]
    assert rows[2]["seconds_per_round"] == pytest.approx(400 / 1e6 + 4 * 20 * 12 / 1e9)


def test_a_problem_in_memory():
    rows = scale(rx.generate("geometric", 3, nodes=300), ranks=[1, 2], rules=["icm"], rounds=1, repeats=1)
    assert [(row["ranks"], row["nodes"], row["same_bits"]) for row in rows] == [(1, 300, True), (2, 300, True)]


def test_variants_of_a_rule_are_series_of_their_own():
    rules = [rx.rules.bp(damping=0.125), rx.rules.bp(damping=0.75)]
    rows = scale(nodes=100, labels=3, ranks=[1], rules=rules, rounds=1, repeats=1)
    assert [(row["rule"], row["speedup"]) for row in rows] == [("bp(damping=0.125)", 1), ("bp(damping=0.75)", 1)]


def test_karp_flatt_recovers_amdahls_serial_fraction():
    def row(ranks):
        seconds = 0.1 + 0.9 / (ranks / 4)
        names = dict.fromkeys(["source", "rule", "partition", "overlap", "oversubscribed"])
        return names | {"ranks": ranks, "nodes": 1, "seconds_per_round": seconds}

    found = compared(row(32), row(4), weak=False)
    assert (found["karp_flatt"], found["efficiency"]) == pytest.approx((0.1, 1 / (0.8 + 0.9)))


@pytest.mark.parametrize(
    ("places", "expected"),
    [
        ([("a", [0, 1]), ("a", [0, 1]), ("b", [0])], False),
        ([("a", [0, 1])] * 3, True),
        ([("a", [0]), ("a", [0]), ("a", [1, 2, 3])], True),
    ],
)
def test_oversubscription(places, expected):
    assert _oversubscribed([{"host": host, "cores": cores} for host, cores in places]) is expected
