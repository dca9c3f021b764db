"""Labels, scores and learned parameters have the same bits on 1 to 4 ranks."""

import json

import pytest
from segmentation import on_ranks

from support import mpirun


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return on_ranks.digests(tmp_path_factory.mktemp("model"))


@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_same_bits(ranks, alone, tmp_path):
    done = mpirun(ranks, on_ranks.__file__, tmp_path)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == alone
