#!/bin/bash
# The hooks beside a project quota, in a guest whose clock counts instructions: one is a nanosecond.
set -euo pipefail
cd "$(dirname "$0")/../.."

GUEST_QEMU_OPTIONS='-smp 1 -icount shift=0,sleep=off' tests/guest/guest "${GUEST_KERNEL:-6.12}" \
    env PLIMSOLL_TEST_FILTER="${PLIMSOLL_TEST_FILTER:-*}" sh -c 'modprobe quota_v2 && build/tests/kernel/hooks_bench'
