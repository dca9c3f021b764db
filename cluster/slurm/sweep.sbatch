#!/usr/bin/env bash
# A sweep, whose runs the ranks share out. It requeues itself until all are done.
#   sbatch --ntasks 64 cluster/slurm/sweep.sbatch grid.toml --out runs/grid
#SBATCH --job-name=relaxmpi-sweep
#SBATCH --time=01:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# shellcheck source=/dev/null
source "${CLUSTER:=cluster}/slurm/scheduler.sh" || exit
study sweep "$@"
