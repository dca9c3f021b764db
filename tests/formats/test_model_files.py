"""UAI and wcsp files: what they mean, how they may be saved, how they are refused, and the public models."""

import gzip
import lzma
import math

import numpy as np
import pytest

import relaxmpi as rx

from support import command, data

UAI = """MARKOV
3
2 3 2
4
1 0
2 1 0
3 2 0 1
2 0 1

2 0.5 2e0
6 1 2 3 4 0 6
12 1 2 3 4 5 6 7 8 9 10 11 12
6 1 1 1 1 1 5
"""
WCSP = """../some/path 3 3 5 10
2 3 2
0 1 0
1 1 2 1
2 0
-2 1 0 0 2
0 1 4
2 0 10
2 1 2 0 -1
2 0 1 1 1
1 0 6
"""


def uai_energy(a, b, c):
    product = (0.5, 2)[a] * (1, 2, 3, 4, 0, 6)[2 * b + a] * (1 + 6 * c + 3 * a + b) * (5 if (a, b) == (1, 2) else 1)
    return -math.log(product) if product else math.inf


def wcsp_energy(a, b, c):
    shared = {(0, 1): 4, (2, 0): math.inf}
    pair = shared.get((b, a), 0) + (6 if (a, b) == (1, 0) else 1)
    return 1 + (0 if b == 2 else 2) + (pair if pair < 10 else math.inf) + shared.get((b, c), 0)


def written(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


WAYS = {
    "": str.encode,
    ".gz": lambda text: gzip.compress(("\ufeff" + text.replace("\n", " \r\n\r\n")).encode()),
    ".xz": lambda text: lzma.compress(("# a note\n" + text.lower().replace(" ", "\t").rstrip()).encode("utf-16")),
}


@pytest.mark.parametrize("packing", WAYS)
@pytest.mark.parametrize(
    ("suffix", "text", "energy"), [("uai", UAI, uai_energy), ("wcsp", WCSP, wcsp_energy)], ids=["uai", "wcsp"]
)
def test_every_energy(tmp_path, suffix, text, energy, packing):
    problem = rx.load(written(tmp_path, f"model.{suffix}{packing}", WAYS[packing](text)))
    assert problem.label_counts.tolist() == [2, 3, 2]
    for labels in np.ndindex(2, 3, 2):
        assert problem.energy(labels) == pytest.approx(energy(*labels)), labels


@pytest.mark.parametrize(
    ("evidence", "best"), [("0", [1, 2, 1]), ("", [1, 2, 1]), ("2 2 0 1 1\n", [1, 1, 0]), ("1\n1 0 0", [0, 1, 1])]
)
def test_evidence(tmp_path, evidence, best):
    path = written(tmp_path, "model.uai.gz", gzip.compress(UAI.encode()))
    written(tmp_path, "model.uai.evid", evidence)
    result = rx.solve(rx.load(path))
    assert (result.labels.tolist(), result.energy) == (best, pytest.approx(uai_energy(*best)))
    assert rx.solve(rx.load(path, evidence=False)).labels.tolist() == [1, 2, 1]


def test_the_command_reports_evidence_and_writes_map_and_mar(tmp_path):
    path = written(tmp_path, "model.uai", UAI.replace("MARKOV", "BAYES"))
    written(tmp_path, "model.uai.evid", "2 0 0 2 0")
    done = command("solve", path, "--rule", "exact", "--param", "marginals=true", "--out", tmp_path / "run")
    assert "2 observed, from model.uai.evid" in done.stdout, done.stderr
    assert (tmp_path / "run" / "model.uai.MAP").read_text() == "MAP\n3 0 1 0\n"
    kind, *numbers = (tmp_path / "run" / "model.uai.MAR").read_text().split()
    assert (kind, list(map(float, numbers))) == ("MAR", pytest.approx([3, 2, 1, 0, 3, 1 / 7, 6 / 7, 0, 2, 1, 0]))


@pytest.mark.parametrize(("suffix", "text"), [("uai", UAI), ("wcsp", WCSP)], ids=["uai", "wcsp"])
def test_a_file_cut_off_after_any_word_is_refused(tmp_path, suffix, text):
    words = text.split()
    for count in range(len(words)):
        with pytest.raises(rx.InputError, match=r"line 1: the file is cut off"):
            rx.load(written(tmp_path, f"model.{suffix}", " ".join(words[:count])))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.uai", "MARKOV 1000000000 2 2", "line 1: the file is cut off"),
        ("a.uai", "MARKOV 1 2 1000000000 1 0", "promises 1000000000 factors"),
        ("a.uai", "MARKOV 3 1000 1000 1000 1 3 0 1 2 1000000000 1", "pass the limit"),
        ("a.uai", "MARKOV 1 1000000000 0", "from 1 to 4096"),
        ("a.uai", UAI.replace("0.5", "-1"), "line 10: the table of factor 0 must be a number of 0 or more, not '-1'"),
        ("a.uai", UAI.replace("0.5", "0,5"), "not '0,5'"),
        ("a.uai", UAI.replace("2 1 0", "2 1 1"), "line 6: factor 1 names a node twice"),
        ("a.uai", UAI + "7", "line 14: '7' follows the end"),
        ("a.wcsp", "a 3 1000 1 9 1000 1000 1000 3 0 1 2 0 0", "pass the limit"),
        ("a.wcsp", "a 2 2 1 9 2 2 2 0 1 0 1000000000 0 0 1", "cut off"),
        ("a.wcsp", "a 2 2 1 9 2 2 2 0 1 -1 salldiff var 1", "by a keyword"),
        ("a.wcsp", WCSP.replace("1 0 6", "2 0 6"), "line 11: cost function 4 has the value 2"),
        ("a.col", "p edge 2 1\ne 1 2", "relaxmpi color"),
    ],
)
def test_refusals(tmp_path, name, text, cause):
    with pytest.raises(rx.InputError, match=cause):
        rx.load(written(tmp_path, name, text))


def test_the_listed_labelings_have_the_listed_energies():
    for name, energy, labels in (line.split("\t") for line in data("uai/optima.tsv").read_text().splitlines()[1:]):
        problem = rx.load(data(f"uai/{name}"))
        assert problem.energy(list(map(int, labels.split()))) == pytest.approx(float(energy), abs=1e-6), name
    labels = data("wcsp/CELAR6-SUB0.sol").read_text().split()
    assert rx.load(data("wcsp/CELAR6-SUB0.wcsp.gz")).energy(list(map(int, labels))) == 159


@pytest.mark.parametrize(("name", "log_partition"), [("Pedigree_11", -39.640140), ("Segmentation_12", -23.687207)])
def test_the_competitions_marginals(name, log_partition):
    result = rx.solve(rx.load(data(f"uai/{name}.uai")), rx.rules.exact(marginals=True))
    numbers = iter(data(f"uai/{name}.uai.MAR").read_text().split()[2:])
    assert result.details["log_partition"] == pytest.approx(log_partition, abs=1e-6)
    for row in result.state:
        listed = [float(next(numbers)) for _ in range(int(next(numbers)))]
        assert row[: len(listed)] == pytest.approx(listed, abs=2e-6)
