#!/bin/bash
# `plimsoll doctor` on kernels that refuse the probes. It must name the true cause, and no other.
. "$(dirname "$0")/../lib/test.sh"

[[ $(uname -m) == x86_64 ]] || skip_file "guests need an x86-64 host"

# examine SERIES: sets $warnings to "CHECK: FOUND" lines.
examine() {
    local findings
    findings=$(tests/guest/guest "$1" "$PLIMSOLL" doctor --dir /scratch -o json)
    warnings=$(jq -r '.checks[] | select(.status != "ok") | "\(.check): \(.found)"' <<<"$findings")
    assert_matches "$warnings" 'directory: /scratch \(ext4\): meter walk, .* it found a write of 1Mi'
    assert_lacks "$warnings" CAP_
}

test_lockdown_is_named() {
    GUEST_KERNEL_OPTIONS=lockdown=confidentiality examine 6.12
    assert_matches "$warnings" '^kernel: Linux 6.12.* locked down'
}

# Only `make matrix` may draw on Debian 11.
test_an_old_kernel_is_named() {
    examine 5.10
    assert_matches "$warnings" '^kernel: Linux 5.10.* probes need 5.14 or later'
    assert_lacks "$warnings" lockdown
}

run_cases test_lockdown_is_named test_an_old_kernel_is_named
