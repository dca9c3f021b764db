# shellcheck shell=bash disable=SC2034,SC1091
source "$CLUSTER/site.sh"
source "$CLUSTER/job.sh"

# --wait ends the job soon after a rank is killed. Unlike --kill-on-bad-exit, it lets paused ranks exit with 75.
launcher=(srun "--mpi=$SRUN_MPI" --wait=5)
requeues=${SLURM_RESTART_COUNT:-0}

time_left() {
    seconds "$(squeue --noheader --jobs "$SLURM_JOB_ID" --format %L)"
}

requeue() {
    scontrol requeue "$SLURM_JOB_ID"
}
