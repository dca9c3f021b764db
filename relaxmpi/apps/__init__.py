"""Applications: each turns a user's data into a problem, and the result into their terms."""

from relaxmpi.apps.stereo import stereo, stereo_problem

__all__ = ["stereo", "stereo_problem"]
