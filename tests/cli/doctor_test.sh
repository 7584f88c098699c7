#!/bin/bash
# `plimsoll doctor --dir`, on filesystems made for it.
. "$(dirname "$0")/../lib/test.sh"

# mount_new TYPE [MOUNT_OPTIONS]: at $SCRATCH/disk.
mount_new() {
    ((EUID == 0)) || skip "mounting needs root"
    mkdir "$SCRATCH/disk"
    if [[ $1 == tmpfs ]]; then
        mount -t tmpfs -o "${2:-defaults}" tmpfs "$SCRATCH/disk"
    else
        truncate -s 320M "$SCRATCH/image"
        "mkfs.$1" -q "$SCRATCH/image"
        mount -o "loop,${2:-defaults}" "$SCRATCH/image" "$SCRATCH/disk"
    fi
    defer umount --lazy "$SCRATCH/disk"
}

# examine [WRAPPER...]: sets $finding to the one about the directory.
examine() {
    capture "$@" "$PLIMSOLL" doctor --dir "$SCRATCH/disk" -o json
    assert_status 0
    assert_json "$stdout" 'all(.checks[] | select(.status != "ok"); .effect and .fix)'
    assert_equal "$(find "$SCRATCH/disk" -name '.plimsoll*')" '' "left behind"
    finding=$(jq -r '.checks[] | select(.check == "directory") | "\(.status) \(.found)"' <<<"$stdout")
}

probes_count_a_write() {
    mount_new "$1"
    examine
    assert_equal "$finding" "ok $SCRATCH/disk ($1): meter bpf counted a write of 1Mi, deleted or not"
}

test_ext4_gets_probes() {
    probes_count_a_write ext4
}

test_xfs_gets_probes() {
    probes_count_a_write xfs
}

test_other_filesystems_are_walked() {
    mount_new tmpfs
    examine
    assert_matches "$finding" '^warn .*\(tmpfs\): meter walk, because probes exist for ext4 and XFS only'
}

test_missing_capabilities_are_named() {
    mount_new ext4
    examine setpriv --bounding-set -bpf,-perfmon,-sys_admin
    assert_contains "$stdout" 'lacks CAP_BPF CAP_PERFMON CAP_SYS_ADMIN'
    assert_matches "$finding" '^warn .*meter walk, because loading probes is not permitted'
}

test_a_full_disk_is_reported() {
    mount_new tmpfs size=64k
    examine
    assert_matches "$finding" '^warn .*the test write failed: No space left on device'
}

test_a_missing_directory_is_bad_usage() {
    capture "$PLIMSOLL" doctor --dir "$SCRATCH/none"
    assert_status 2
    assert_contains "$stderr" 'No such file or directory'
}

on_a_terminal() {
    env -u NO_COLOR TERM=xterm "$@" script -qec "${PLIMSOLL@Q} doctor --dir ${SCRATCH@Q}" /dev/null
}

test_color_is_for_terminals_that_want_it() {
    assert_contains "$(on_a_terminal)" $'\e[32mok'
    assert_lacks "$(on_a_terminal NO_COLOR=1)" $'\e'
    assert_lacks "$(on_a_terminal TERM=dumb)" $'\e'
    assert_lacks "$("$PLIMSOLL" doctor --dir "$SCRATCH")" $'\e'
}

run_cases test_ext4_gets_probes test_xfs_gets_probes test_other_filesystems_are_walked \
    test_missing_capabilities_are_named test_a_full_disk_is_reported \
    test_a_missing_directory_is_bad_usage test_color_is_for_terminals_that_want_it
