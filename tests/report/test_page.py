"""What the page, the figure and the notebook view show."""

import base64
import io
import json
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from PIL import Image

import relaxmpi as rx
from relaxmpi.report.facts import facts
from relaxmpi.report.page import write_report
from relaxmpi.report.pictures import class_colors
from relaxmpi.report.replay import replay
from relaxmpi.report.sample import STORED, load_sample, save_sample, take_sample
from relaxmpi.report.study import Lines, write_study
from relaxmpi.report.views import SIDE, field_view

from support import random_graph

MARKUP = '<script>alert("$x^$")</script>'
POTTS = rx.Potts(0.4)


class Page(HTMLParser):
    """Parsing checks that nothing is fetched or run, and that every picture decodes."""

    def __init__(self, html):
        super().__init__()
        self.text, self.pictures, self.charts = [], {}, {}
        self.feed(html)

    def handle_data(self, data):
        self.text.append(data.strip())

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        assert tag not in ("script", "link", "iframe", "object")
        assert attributes.get("href", "#").startswith("#")
        if "src" in attributes:
            kind, content = attributes["src"].removeprefix("data:image/").split(";base64,")
            content = base64.b64decode(content)
            if kind == "svg+xml":
                self.charts.setdefault(attributes["alt"], []).extend(ElementTree.fromstring(content).itertext())
            else:
                self.pictures[attributes["alt"]] = np.asarray(Image.open(io.BytesIO(content)).convert("RGB"))


def page_of(*folders):
    write_report(folders, folders[0].parent / "page.html")
    return Page((folders[0].parent / "page.html").read_text(encoding="utf-8"))


def noisy(graph, **options):
    unary = np.random.default_rng(0).random((*graph.shape, 3), np.float32)
    return rx.Problem.from_costs(graph, unary, POTTS, **options)


def stored(problem, folder, rule="trws", **options):
    result = rx.solve(problem, rule, **{"max_rounds": 4, "tol": None} | options)
    result.save(folder)
    save_sample(result, folder, thorough=True)
    return result


def test_a_folder_alone_gives_the_true_input_rounds_answer_and_partition(tmp_path):
    problem, colors = noisy(rx.Lattice((12, 20))), class_colors(3)
    result = stored(problem, tmp_path / "run", ranks=2, partition=(2, 1))
    page = page_of(tmp_path / "run")
    np.testing.assert_array_equal(page.pictures["Input"], colors[problem.unary.argmin(-1)])
    np.testing.assert_array_equal(page.pictures["Answer"], colors[result.labels])
    for step in rx.steps(problem, "trws", max_rounds=4, tol=None):
        np.testing.assert_array_equal(page.pictures[f"Round {step.rounds}"], colors[step.labels])
    np.testing.assert_array_equal(page.pictures["Partition"], colors[np.arange(240).reshape(12, 20) // 120])
    assert {"Chart of energy", "Chart of traffic", "Chart of time by phase"} <= page.charts.keys()
    assert {"Ullman's criteria", f"{result.energy:.10g}"} <= {*page.text}
    assert any("the run's own rounds" in text for text in page.text)


def test_a_run_on_hardware_is_replayed_on_it(tmp_path):
    result = stored(noisy(rx.Lattice((12, 20))), tmp_path / "run", "icm", hardware=rx.Hardware(activity=0.5))
    page = page_of(tmp_path / "run")
    np.testing.assert_array_equal(page.pictures["Round 4"], class_colors(3)[result.labels])
    assert {"Hardware", "activity 0.5", str(result.measurements["hardware"]["cost"]["firings"])} <= {*page.text}


def test_a_result_in_memory_with_the_users_own_rule(tmp_path):
    mine = replace(rx.rules.icm, name="mine")
    result = rx.solve(noisy(rx.Lattice((12, 20))), mine)
    for rule, replayed in ((None, False), (mine, True)):
        rx.write_report(result, tmp_path / "a.html", rule=rule)
        assert ("Round 1" in Page((tmp_path / "a.html").read_text()).pictures) == replayed


def test_a_replay_that_differs_from_the_run_says_so():
    problem = noisy(rx.Lattice((12, 20)))
    result = rx.solve(problem, "trws", max_rounds=4, tol=None)
    other = problem.replace(unary=problem.unary[::-1])
    assert "not confirmed" in replay(result, take_sample(result, other, STORED)).caption


@pytest.mark.parametrize("graph", [rx.Lattice((30, 41), 8), rx.Lattice((9, 10, 11)), random_graph(900, 2000)])
def test_a_sample_keeps_the_costs_of_its_nodes_and_edges(graph):
    weights = np.random.default_rng(1).integers(1, 9, graph.num_edges).astype(np.float32)
    problem = noisy(graph, weights=weights)
    sample = take_sample(rx.solve(noisy(rx.Lattice((12, 20))), "trws", max_rounds=0), problem, 1000)
    labels = np.full(graph.num_nodes, -1)
    labels[sample.ids] = np.random.default_rng(2).integers(0, 3, len(sample.ids))
    first, second = labels[graph.edges().T]
    expected = problem.unary.reshape(-1, 3)[sample.ids, labels[sample.ids]].sum()
    expected += 0.4 * weights[(first != second) & (first >= 0) & (second >= 0)].sum()
    assert 20 < len(sample.ids) < graph.num_nodes / 2
    assert sample.problem.energy(labels[sample.ids]) == pytest.approx(expected)


def test_the_input_of_a_large_field_stands_beside_the_same_window_of_the_answer(tmp_path):
    problem = noisy(rx.Lattice((381, 781)))
    labels, window = stored(problem, tmp_path / "run", max_rounds=1).labels, np.s_[100:281, 300:481]
    pictures, colors = page_of(tmp_path / "run").pictures, class_colors(3)
    np.testing.assert_array_equal(pictures["Input"], colors[problem.unary[window].argmin(-1)])
    np.testing.assert_array_equal(pictures["Answer in that window"], colors[labels[window]])
    np.testing.assert_array_equal(pictures["Answer"], colors[labels[::2, ::2]])


@pytest.mark.parametrize("shape", [(10**9,), (40_000, 30_000), (2000, 3000, 1000), (1, 1)])
def test_large_fields_are_sampled(shape):
    ids = field_view(shape).ids
    assert ids.ndim == 2 and ids.size <= 1.01 * SIDE**2 and ids.max() < np.prod(shape)


def test_runs_and_a_study_share_a_page_where_names_stay_text(tmp_path):
    problem = noisy(random_graph(30, 60), label_names=[MARKUP, "b", "c"])
    folders = [tmp_path / "a" / "run", tmp_path / "run", tmp_path / "$x^$ <b>", tmp_path / "study"]
    energies = [stored(problem, folder, max_rounds=n).energy for n, folder in enumerate(folders[:3])]
    write_study(folders[3], "sweep", MARKUP, [{"bits": 4, "rule": "=1", "score": 0.5}], [Lines("bits", "score")])
    page = page_of(*folders)
    start = page.text.index("energy")
    assert page.text[start + 1 : start + 4] == [f"{energy:.10g}" for energy in energies]
    assert {"run (1)", "run (2)", "$x^$ <b>", "Chart of Score-by-bits"} <= page.pictures.keys()
    assert "$x^$ <b>" in page.charts["Chart of time by phase"]
    assert page.text.count(MARKUP) >= 4 and {"=1", "0.5", "max rounds"} <= {*page.text}


def test_an_application_gives_its_own_pictures_rounds_and_tables(tmp_path):
    result = rx.solve(noisy(rx.Lattice((12, 20))), "trws", max_rounds=1)
    names = ["input.png", "answer.png", "rounds/0003.png"]
    result.details |= {"pictures": names, "rounds_caption": "Drawn.", "objects": [{"name": "cube", "pose": [1]}]}
    result.save(tmp_path / "run")
    (tmp_path / "run" / "rounds").mkdir()
    for name in [*names, "holiday.png"]:
        Image.new("RGB", (2000, 10)).save(tmp_path / "run" / name)
    page = page_of(tmp_path / "run")
    assert {name: picture.shape[1] for name, picture in page.pictures.items()} == dict.fromkeys(
        ["Input", "Answer", "Round 3"], SIDE
    )
    assert {"Drawn.", "Objects", "cube"} <= {*page.text}


def test_a_folder_named_sample_is_left_alone(tmp_path):
    (tmp_path / "sample").mkdir()
    (tmp_path / "sample" / "mine.txt").touch()
    stored(noisy(rx.Lattice((12, 20))), tmp_path)
    assert [path.name for path in (tmp_path / "sample").iterdir()] == ["mine.txt"]
    assert load_sample(tmp_path) is None


def test_bad_folders_are_named(tmp_path):
    stored(noisy(rx.Lattice((12, 20))), tmp_path / "run")
    summary = json.loads((tmp_path / "run" / "summary.json").read_text())
    (tmp_path / "run" / "summary.json").write_text(json.dumps(summary | {"options": 3}))
    for folder, cause in (("none", "no such folder"), (".", "no finished run"), ("run", "malformed")):
        with pytest.raises(rx.InputError, match=cause):
            page_of(tmp_path / folder)


def test_notebook_views():
    matplotlib.use("agg")
    result = rx.solve(noisy(rx.Lattice((12, 20))), "trws", max_rounds=4, tol=None)
    answer = class_colors(3)[result.labels]
    np.testing.assert_array_equal(Page(result._repr_html_()).pictures["The labels"], answer)
    figure = rx.plot(result)
    np.testing.assert_array_equal(figure.axes[1].images[0].get_array(), answer)
    np.testing.assert_array_equal(figure.axes[2].lines[0].get_ydata(), result.history["energy"])
    figure = rx.plot({"_$a^$": result, "b": result})
    figure.savefig(io.BytesIO())
    assert len(figure.axes[2].get_legend().texts) == 4
    matplotlib.pyplot.close("all")


@pytest.mark.parametrize(("rule", "keep"), [("rhz", "last"), ("rhz", "truth"), ("auto", None)])
def test_the_summary_has_the_accuracy_of_the_labels_returned(rule, keep):
    problem = rx.generate((20, 20), noise=0.9)
    result = rx.solve(problem, rule, truth=problem.truth, keep=keep)
    assert float(facts(result)["accuracy"]) == pytest.approx((result.labels == problem.truth).mean(), abs=1e-4)
    assert "accuracy" not in facts(rx.solve(problem, rule))
