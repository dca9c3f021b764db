# shellcheck shell=bash
# What the trials of the batch jobs share: a scratch folder with a problem and a sweep, and checks of the results.
set -euo pipefail
CLUSTER=$(cd "$(dirname "$0")/../../cluster" && pwd)
scratch=$(mktemp -d)
export CLUSTER MARGIN=1 MPIR_CVAR_ENABLE_HEAVY_YIELD=1
cd "$scratch"
python -c 'import relaxmpi as rx; rx.generate((300, 300), 4, form="costs").save("a problem")'
python -c 'import relaxmpi as rx; rx.generate((40, 40), 3).save("small")'
printf '%s\n' 'problem = "small"' '[grid]' 'rule = "rhz"' 'max_rounds = 5' 'loss = [0.0, 0.2]' >grid.toml
# shellcheck disable=SC2034
long_run=(solve "a problem" --rule trws --tol none --max-rounds "50" --state --quiet)

check() {
    if "${@:2}"; then echo "ok: $1"; else echo "FAILED: $1" && tail -n 20 ./*.out && exit 1; fi
}

same_as_unbroken() {
    relaxmpi "${long_run[@]}" --out unbroken >/dev/null
    cmp unbroken/labels.npy "$1/labels.npy" && cmp unbroken/messages.npy "$1/messages.npy"
}

has_rows() {
    test "$(wc -l <"$1")" -eq $(($2 + 1))
}
