#!/bin/bash
# A harness that hides a failure would make every other test worthless.
. "$(dirname "$0")/../lib/test.sh"

# Makes a project whose only test is the script on stdin, and runs its tests.
run_project() {
    mkdir -p "$SCRATCH/tests/cli"
    cp -r tests/lib tests/run "$SCRATCH/tests"
    { echo '#!/bin/bash' && echo '. tests/lib/test.sh' && cat; } |
        install /dev/stdin "$SCRATCH/tests/cli/only_test.sh"
    capture env -u FAIL_ON_SKIP "$@" "$SCRATCH/tests/run" cli
    totals=${stdout##*$'\n'}
}

test_each_kind_of_failure_counts() {
    run_project <<'TEST'
test_passes() { assert_equal a a; }
test_command() { false; true; }
test_pipeline() { false | cat; }
test_equal() { assert_equal a b; }
test_between() { assert_between "" 0 1; }
test_json() { assert_json "" true; }
test_refute() { refute true; }
test_wait() { WAIT_SECONDS=0 wait_until false; }
test_holds() { holds_for 1 false; }
run_side_by_side $(compgen -A function test_)
TEST
    assert_status 1
    assert_equal "$totals" "1 passed, 8 failed, 0 skipped"
    assert_contains "$stdout" "expected 'b', got 'a'"
}

test_a_case_that_is_never_listed_fails() {
    run_project <<<'test_a() { true; }; test_b() { true; }; run_cases test_a'
    assert_equal "$totals" "1 passed, 1 failed, 0 skipped"
}

test_a_crash_after_the_last_case_fails() {
    run_project <<<'test_a() { true; }; run_cases test_a; kill -KILL $$'
    assert_equal "$totals" "1 passed, 1 failed, 0 skipped"
}

test_a_skip_fails_only_on_request() {
    local script='test_a() { skip "no such thing"; }; run_cases test_a'
    run_project <<<"$script"
    assert_status 0
    assert_contains "$stdout" "no such thing"
    run_project FAIL_ON_SKIP=1 <<<"$script"
    assert_status 1
    assert_equal "$totals" "0 passed, 0 failed, 1 skipped"
}

test_deferred_commands_run_after_a_failure() {
    run_project <<<'test_a() { defer touch "left over"; false; }; run_cases test_a'
    assert test -e "$SCRATCH/left over"
}

run_side_by_side test_each_kind_of_failure_counts test_a_case_that_is_never_listed_fails \
    test_a_crash_after_the_last_case_fails test_a_skip_fails_only_on_request \
    test_deferred_commands_run_after_a_failure
