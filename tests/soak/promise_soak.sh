#!/bin/bash
# The promise test with many more programs, here, on a kernel that preempts probes, and with the hooks.
set -euo pipefail
cd "$(dirname "$0")/../.."

export PROMISE_SEED=${PROMISE_SEED:-$RANDOM}
echo "PROMISE_SEED=$PROMISE_SEED"
PROMISE_PROGRAMS=${PROMISE_PROGRAMS:-50} build/plain/tests/kernel/promise_test
tests/guest/guest 7 env PLIMSOLL_TEST_QUICK=1 PROMISE_SEED="$PROMISE_SEED" PROMISE_PROGRAMS=6 \
    build/plain/tests/kernel/promise_test
tests/guest/guest 6.12 env PLIMSOLL_TEST_QUICK=1 PROMISE_SEED="$PROMISE_SEED" PROMISE_PROGRAMS=10 \
    build/plain/tests/kernel/hooks_promise_test
