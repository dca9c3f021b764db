# shellcheck shell=bash
# Every job reads this file first. Edit it for your cluster; docs/clusters.md explains each line.

# module load openmpi python
# source "$HOME/relaxmpi/.venv/bin/activate"
# export MPI4PY_LIBMPI=libmpi.so.40             # the site's MPI, even if an MPI wheel is installed
# export RELAXMPI_CACHE=$HOME/.cache/relaxmpi   # on a file system that all nodes share

: "${SRUN_MPI:=pmi2}"    # Slurm: pmi2 for MPICH and its relatives, pmix for Open MPI
: "${MPIEXEC:=mpiexec}"  # PBS: the launcher of that MPI
: "${MARGIN:=60}"        # seconds of a job's time left unused, for starting Python and requeueing
: "${MAX_REQUEUES:=50}"
