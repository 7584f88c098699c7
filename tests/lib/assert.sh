# Assertions and waits. Each ends the case when it fails. WHAT is an optional label.
# shellcheck disable=SC2034

fail() {
    local frame=0 line function file
    echo "$*" >&2
    while read -r line function file < <(caller "$frame"); do
        frame=$((frame + 1))
        [[ $file == *tests/lib/* || $file == */../lib/* ]] ||
            echo "  at ${file#"$ROOT"/}:$line ($function)" >&2
        [[ $function != test_* ]] || break
    done
    exit 1
}

# assert COMMAND...
assert() {
    "$@" || fail "expected to succeed: $*"
}

# refute COMMAND... (a bare `! COMMAND` never fails under `set -e`)
refute() {
    ! "$@" || fail "expected to fail: $*"
}

# assert_equal ACTUAL EXPECTED [WHAT]
assert_equal() {
    [[ $1 == "$2" ]] || fail "${3:+$3: }expected '$2', got '$1'"
}

# assert_contains TEXT PART [WHAT]
assert_contains() {
    [[ $1 == *"$2"* ]] || fail "${3:+$3: }expected '$2' in '$1'"
}

# assert_lacks TEXT PART [WHAT]
assert_lacks() {
    [[ $1 != *"$2"* ]] || fail "${3:+$3: }expected no '$2' in '$1'"
}

# assert_matches TEXT REGEX [WHAT]
assert_matches() {
    [[ $1 =~ $2 ]] || fail "${3:+$3: }expected a match for /$2/ in '$1'"
}

# assert_between INTEGER LOWEST HIGHEST [WHAT]
assert_between() {
    if ! [[ $1 =~ ^-?[0-9]+$ ]] || (($1 < $2 || $1 > $3)); then
        fail "${4:+$4: }expected $2 to $3, got '$1'"
    fi
}

# assert_json JSON JQ_ARGUMENT...: the filter gives neither false nor null.
assert_json() {
    if [[ -z $1 ]] || ! jq --exit-status "${@:2}" <<<"$1" >/dev/null; then
        fail "expected ${*:2} of: $1"
    fi
}

# capture COMMAND...: sets $status, $stdout and $stderr.
capture() {
    status=0
    "$@" >"$SCRATCH/.stdout" 2>"$SCRATCH/.stderr" || status=$?
    stdout=$(<"$SCRATCH/.stdout")
    stderr=$(<"$SCRATCH/.stderr")
}

# assert_status STATUS: of the last captured command.
assert_status() {
    ((status == $1)) || fail "expected exit $1, got $status"$'\n'"stdout: $stdout"$'\n'"stderr: $stderr"
}

# wait_until COMMAND...: polls for WAIT_SECONDS (default 120), every WAIT_PAUSE. As in any condition,
# only the last status of a function counts, so join its steps with &&.
wait_until() {
    local deadline=$((SECONDS + ${WAIT_SECONDS:-120})) output pause=0.1
    until output=$("$@" 2>&1); do
        ((SECONDS < deadline)) || fail "timed out waiting for: $*"$'\n'"$output"
        sleep "$pause"
        pause=${WAIT_PAUSE:-0.5}
    done
}

# prints EXPECTED COMMAND...: a condition for wait_until and holds_for.
prints() {
    local output
    output=$("${@:2}") || return
    [[ $output == "$1" ]] || { echo "got '$output'" && return 1; }
}

# holds_for SECONDS COMMAND...: for showing that something does not happen.
holds_for() {
    local deadline=$((SECONDS + $1)) output
    while output=$("${@:2}" 2>&1); do
        ((SECONDS <= deadline)) || return 0
        sleep 0.5
    done
    fail "stopped holding: ${*:2}"$'\n'"$output"
}
