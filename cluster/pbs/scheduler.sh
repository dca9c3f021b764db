# shellcheck shell=bash disable=SC2034,SC1091
# For PBS Professional and OpenPBS. A job takes its arguments from ARGS, quoted as in a shell; nothing in it is run.
source "$CLUSTER/site.sh"
source "$CLUSTER/job.sh"

mapfile -d '' arguments < <(xargs printf '%s\0' <<<"${ARGS:?pass the arguments of relaxmpi as ARGS}")
launcher=("$MPIEXEC" -n "$(wc -l <"$PBS_NODEFILE")")
requeues=${REQUEUES:-0}
export AWAITED=${AWAITED:-}
script=$CLUSTER/pbs/$1.pbs

# qstat goes on with a long value on lines that start with a tab.
attribute() {
    qstat -f "$PBS_JOBID" | sed -z 's/\n\t//g' | sed -n "s/^ *$1 = //p"
}

time_left() {
    echo $(($(seconds "$(attribute Resource_List.walltime)") - SECONDS))
}

# Only an operator may rerun a job, so this submits a new one like it, to start when this one has ended,
# and any others that are given as ":ID:ID".
requeue() {
    local like=(-q "$PBS_QUEUE" -N "$PBS_JOBNAME") name value
    for name in select place walltime; do
        value=$(attribute "Resource_List.$name")
        [[ -z $value ]] || like+=(-l "$name=$value")
    done
    value=$(attribute Account_Name)
    [[ -z $value ]] || like+=(-A "$value")
    export ARGS CLUSTER REQUEUES=$((requeues + 1))
    qsub "${like[@]}" -W "depend=afterany:$PBS_JOBID${1:-}" -v ARGS,CLUSTER,REQUEUES,AWAITED "$script"
}

# A requeued job is a new one, which no dependency names, but it keeps its name. While any job named $AWAITED is left,
# this job ends here and comes back after it. qsub refuses a job that has just finished, so it is asked again.
wait_for_requeued() {
    local left
    [[ -n $AWAITED ]] || return 0
    for _ in 1 2 3; do
        left=$(qselect -N "$AWAITED" -s HQRSTUW | xargs -r printf ':%s')
        [[ -n $left ]] || return 0
        requeue "$left" && exit
    done
    exit 1
}
