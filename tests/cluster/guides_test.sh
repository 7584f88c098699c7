#!/bin/bash
# The guides, in their order, on one cluster. VERBOSE=1 prints a transcript to copy into them.
# The guide to refused writes needs another kernel, and is in two_nodes/guide.sh.
. "$(dirname "$0")/../lib/cluster.sh"
use_lab
. tests/cluster/guides.sh

# What the reader has pushed, or can pull.
make --silent image
lab load build/image.tar
lab load-scheduler
export REGISTRY=localhost SCHEDULER_IMAGE=localhost/kube-scheduler:lab

# The guides name their own namespace, and each builds on the one before.
NAMESPACE=shop
before_case() {
    enter_checkout
}

test_install_and_observe() { follow_guide install; }
test_choose_limits() { follow_guide limits; }
test_enforce() { follow_guide enforce; }
test_find_what_filled_a_disk() { follow_guide disk; }
test_schedule_on_real_space() { follow_guide schedule; }

run_cases test_install_and_observe test_choose_limits test_enforce test_find_what_filled_a_disk \
    test_schedule_on_real_space
