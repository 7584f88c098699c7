# Named test cases for shell, reported as TAP. A test file sources this, defines functions named
# test_*, and lists them:
#
#   run_cases test_a test_b           # one after another
#   run_side_by_side test_c test_d    # all at once
#
# A case runs in a subshell under `set -e`, from the repository root, with an empty directory in
# $SCRATCH. Its output is shown if it fails, or with VERBOSE=1. The file's arguments name the cases
# to run; none means all.
# shellcheck disable=SC2034

set -Eeuo pipefail
shopt -s inherit_errexit

TEST_FILE=$(realpath "$0")
ROOT=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
PLIMSOLL=$ROOT/build/plimsoll
readonly KiB=1024 MiB=$((1 << 20)) GiB=$((1 << 30))
cd "$ROOT"
. tests/lib/assert.sh

readonly SKIPPED=77
selected_cases=("$@")
listed_cases=()
results=''

# tests/lib/cluster.sh replaces these.
before_case() { :; }
diagnose_case() { :; }

skip() {
    echo "$*" >"$results/$CASE.skip"
    exit "$SKIPPED"
}

skip_file() {
    echo "ok - ${TEST_FILE##*/} # SKIP $*"
    trap - EXIT
    exit 0
}

# defer COMMAND...: runs when the case ends, however it ends, latest first.
defer() {
    deferred=("${*@Q}" "${deferred[@]}")
}

end_case() {
    local status=$? command
    set +e
    trap - ERR
    ((status == 0 || status == SKIPPED)) || diagnose_case
    for command in "${deferred[@]}"; do
        (eval "$command")
    done
    exit "$status"
}

report_error() {
    local status=$?
    # A failure inside $(...) is reported by the command that uses it.
    ((BASHPID != case_pid)) ||
        echo "${BASH_SOURCE[1]#"$ROOT"/}:${BASH_LINENO[0]}: exit $status from: $BASH_COMMAND" >&2
}

case_body() {
    CASE=$1 SCRATCH=$results/$1.scratch case_pid=$BASHPID deferred=()
    mkdir "$SCRATCH"
    trap end_case EXIT
    trap report_error ERR
    before_case
    "$CASE"
}

run_case() {
    local name=$1 started=$SECONDS status=0 log=$results/$1.log
    # In the background, because `set -e` has no effect inside a condition.
    (case_body "$name") >"$log" 2>&1 </dev/null &
    wait $! || status=$?
    {
        flock 9
        if ((status == 0)); then
            echo "ok - $name ($((SECONDS - started)) s)"
        elif [[ -e $results/$name.skip ]]; then
            echo "ok - $name # SKIP $(<"$results/$name.skip")"
        else
            echo "not ok - $name ($((SECONDS - started)) s)"
            touch "$results/failed"
        fi
        [[ $status == 0 && -z ${VERBOSE:-} ]] || awk '{ print "#   " $0 }' "$log"
    } 9<"$results"
}

is_among() {
    [[ " ${*:2} " == *" $1 "* ]]
}

is_selected() {
    ((${#selected_cases[@]} == 0)) || is_among "$1" "${selected_cases[@]}"
}

end_file() {
    local status=$? name
    if ((status == 0)); then
        for name in $(compgen -A function test_) "${selected_cases[@]}"; do
            is_among "$name" "${listed_cases[@]}" && continue
            echo "not ok - $name is in no list of cases"
            status=1
        done
    fi
    [[ ! -e $results/failed ]] || status=1
    rm -rf --one-file-system "$results"
    exit "$status"
}

run_side_by_side() {
    local name pids=()
    results=${results:-$(mktemp -d)}
    listed_cases+=("$@")
    for name; do
        is_selected "$name" || continue
        run_case "$name" &
        pids+=($!)
    done
    ((${#pids[@]} == 0)) || wait "${pids[@]}"
}

run_cases() {
    local name
    for name; do
        run_side_by_side "$name"
    done
}

trap end_file EXIT
