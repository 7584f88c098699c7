#!/bin/bash
# The demo, and the lab's promise to leave the host as it found it.
. "$(dirname "$0")/../lib/test.sh"

((EUID == 0)) || skip_file "the demo needs root"
export LAB_STATE=$ROOT/build/labs/demo_test

global_sysctls() {
    cat /proc/sys/vm/{overcommit_memory,panic_on_oom} /proc/sys/kernel/{panic,panic_on_oops,keys/root_max*} \
        /proc/sys/net/ipv4/ip_forward
}

require_kubernetes() {
    tests/lab/kubernetes-path >/dev/null || skip "no Kubernetes binaries"
}

mebibytes_written() {
    sed -n 's/.* was stopped after \([0-9]*\)\.[0-9] MiB.*/\1/p' <<<"$stdout"
}

test_demo_evicts_the_flooder_alone() {
    require_kubernetes
    local sysctls
    sysctls=$(global_sysctls)
    capture tests/lab/demo
    assert_status 0
    assert_between "$(mebibytes_written)" 100 4095 "MiB written"
    assert_contains "$stdout" 'Usage of EmptyDir volume "scratch" exceeds the limit "100Mi"'
    assert_contains "$stdout" "neighbour is running"
    assert_equal "$(global_sysctls)" "$sysctls"
    refute tests/lab/lab status
}

has_a_container() {
    [[ $(tests/lab/lab exec ctr --namespace k8s.io tasks list) == *RUNNING* ]]
}

test_ctrl_c_removes_everything() {
    require_kubernetes
    local demo cgroup cgroups status=0
    setsid env --default-signal tests/lab/demo &
    demo=$!
    defer tests/lab/lab down
    wait_until has_a_container
    mapfile -t cgroups <"$LAB_STATE/cgroups"

    kill -INT -- "-$demo"
    wait "$demo" || status=$?
    assert_equal "$status" 130
    for cgroup in "${cgroups[@]}"; do
        assert test ! -e "$cgroup"
    done
    assert_lacks "$(losetup --list)" "$LAB_STATE"
    assert test ! -e "$LAB_STATE/node.disk" -a ! -e "$LAB_STATE/pki"
}

test_demo_without_kubernetes_shows_plimsoll_run() {
    mkdir "$SCRATCH/bin"
    find /usr/bin/ /usr/sbin/ ! -type d ! -name 'kube*' ! -name micromamba \
        -exec ln -sf -t "$SCRATCH/bin" {} +
    capture env -u K8S_BIN PATH="$SCRATCH/bin" XDG_CACHE_HOME="$SCRATCH" tests/lab/demo
    assert_status 0
    assert_contains "$stderr" "No Kubernetes binaries"
    assert_contains "$stdout" "It was left alone."
    assert_between "$(mebibytes_written)" 99 101 "MiB written"
}

run_cases test_demo_evicts_the_flooder_alone test_ctrl_c_removes_everything \
    test_demo_without_kubernetes_shows_plimsoll_run
