"""Polyhedra: from a picture to a line drawing, its Huffman-Clowes labeling, and the objects in it."""

from relaxmpi.apps.polyhedra.database import load_index
from relaxmpi.apps.polyhedra.drawing import Drawing
from relaxmpi.apps.polyhedra.indexing import index
from relaxmpi.apps.polyhedra.inputs import drawing_of
from relaxmpi.apps.polyhedra.labeling import lines, lines_problem
from relaxmpi.apps.polyhedra.recognition import recognize

__all__ = ["Drawing", "drawing_of", "index", "lines", "lines_problem", "load_index", "recognize"]
