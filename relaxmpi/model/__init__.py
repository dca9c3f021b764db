"""Graphs, tables, problems and results, and their own JSON and .npy files."""
