#!/bin/bash
# Every kernel test on every guest kernel.
set -euo pipefail
cd "$(dirname "$0")/../.."

status=0
for series in 6.1 6.12 7; do
    tests/guest/kernel-tests "$series" || status=1
done
exit "$status"
