"""Labels, scores and learned parameters have the same bits on 1 to 4 ranks."""

import json

import pytest
from segmentation import on_ranks

from support import mpirun


@pytest.fixture(scope="module")
def alone():
    return on_ranks.digests()


@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_same_bits(ranks, alone):
    done = mpirun(ranks, on_ranks.__file__)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == alone
