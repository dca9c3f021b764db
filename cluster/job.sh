# shellcheck shell=bash
# What all jobs share. A scheduler's file adds `launcher`, `requeues`, `time_left` and `requeue`.
set -euo pipefail
PAUSED=75 TIMED_OUT=124

# From [[days-]hours:]minutes:seconds. Anything else, such as UNLIMITED, counts as a year.
seconds() {
    local total=31536000
    if [[ $1 =~ ^((([0-9]+)-)?([0-9]+):)?([0-9]+):([0-9]+)$ ]]; then
        local days=${BASH_REMATCH[3]:-0} hours=${BASH_REMATCH[4]:-0}
        total=$((((10#$days * 24 + 10#$hours) * 60 + 10#${BASH_REMATCH[5]}) * 60 + 10#${BASH_REMATCH[6]}))
    fi
    echo "$total"
}

usable_seconds() {
    local left
    left=$(time_left)
    echo $((left > 2 * MARGIN ? left - MARGIN : left > 0 ? left / 2 + 1 : 0))
}

# Runs a command, and puts the job back in the queue if that ends with the status given first.
# shellcheck disable=SC2154
requeue_on() {
    local status=0
    "${@:2}" || status=$?
    if ((status != $1)); then
        return "$status"
    elif ((requeues >= MAX_REQUEUES)); then
        echo "not finished after $requeues requeues: submit the same job again to go on" >&2
        return "$PAUSED"
    fi
    requeue
}

# A solving command writes a checkpoint before the time is up, and the next job goes on from it.
# shellcheck disable=SC2154
run() {
    local going_on=(--resume)
    [[ ${1:-} != resume ]] || going_on=()
    requeue_on "$PAUSED" "${launcher[@]}" relaxmpi "$@" "${going_on[@]}" --wall-time "$(usable_seconds)"
}

# A study keeps each finished point, and the next job leaves those out.
study() {
    requeue_on "$TIMED_OUT" timeout "$(usable_seconds)" "${launcher[@]}" relaxmpi "$@"
}
