"""Polyhedra: from a picture to a line drawing, its Huffman-Clowes labeling, and the objects in it."""
