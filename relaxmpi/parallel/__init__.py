"""Partitions, halo exchange, reductions, launching and parallel files. The only importer of mpi4py."""
