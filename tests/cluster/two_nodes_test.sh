#!/bin/bash
# Every case that needs the emulated second node, so that it boots once. Each file of two_nodes/
# lists its own cases, and leaves the nodes and the chart's values as it found them.
. "$(dirname "$0")/../lib/cluster.sh"
. tests/cluster/eviction.sh
[[ $(uname -m) == x86_64 ]] || skip_file "the second node needs an x86-64 host"
use_lab --nodes 2
lab install

export WAIT_SECONDS=400 WAIT_PAUSE=2
# shellcheck disable=SC2034 # a filter for create_pod
readonly ON_GUEST=".spec.nodeName = \"$GUEST\""

for cases in tests/cluster/two_nodes/*.sh; do
    # shellcheck source=/dev/null
    . "$cases"
done
