"""No application writes its results over a file that it was given."""

import pytest

from support import command


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("stereo input.png right.png --disparities 4", "input.png"),
        ("color colors.csv --colors 3", "colors.csv"),
        ("segment photo.png --train labels.png", "labels.png"),
        ("texture photo.png --train labels.png", "labels.png"),
        ("lines labeled.json", "labeled.json"),
        ("recognize drawing.png --index solids", "drawing.png"),
    ],
)
def test_an_input_with_the_name_of_an_output_is_refused(tmp_path, line, name):
    (tmp_path / name).write_text("mine")
    done = command(*(tmp_path / word if "." in word else word for word in line.split()), "--out", tmp_path)
    assert (done.returncode, "would write over it" in done.stderr) == (2, True), done.stderr
    assert (tmp_path / name).read_text() == "mine"
