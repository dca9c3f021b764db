"""Constraint networks: counting and listing solutions, path consistency, and Diamond's algebra of relations."""

from relaxmpi.solvers.exact import count_solutions, solutions

__all__ = ["count_solutions", "solutions"]
