"""The real problem that needs no download: Middlebury's 2014 motorcycle pair, which scikit-image ships."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from relaxmpi.apps.stereo import stereo_problem
from relaxmpi.model.problem import Problem

DISPARITIES = 64


def demo_stereo() -> tuple[Problem, NDArray[Any], NDArray[Any]]:
    """The problem, the left image, and its true disparities, which are not finite where unknown."""
    from skimage.data import stereo_motorcycle

    left, right, truth = stereo_motorcycle()
    return stereo_problem(left, right, DISPARITIES, smoothness=5, cap=5, match_cap=30), left, truth
