#!/usr/bin/env bash
# One run of any solving command. It checkpoints before the time limit and requeues itself until it is done.
#   sbatch --ntasks 64 cluster/slurm/run.sbatch solve big-problem --out runs/big
#SBATCH --job-name=relaxmpi-run
#SBATCH --time=01:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# shellcheck source=/dev/null
source "${CLUSTER:=cluster}/slurm/scheduler.sh" || exit
run "$@"
