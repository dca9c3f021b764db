#!/usr/bin/env bash
# One rank count of a scaling study. cluster/scaling submits one of these for each.
#   sbatch --ntasks 64 cluster/slurm/scale.sbatch --nodes-per-rank 1e6 --out runs/weak
#SBATCH --job-name=relaxmpi-scale
#SBATCH --time=00:20:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --exclusive
# shellcheck source=/dev/null
source "${CLUSTER:=cluster}/slurm/scheduler.sh" || exit
study scale "$@"
