#!/bin/bash
# Writers that pass a limit are stopped at the fence and evicted.
. "$(dirname "$0")/../lib/cluster.sh"
. tests/cluster/eviction.sh
use_lab
lab install

# The pause lets the agent arm the fence even on a starved machine.
readonly FLAT_OUT='sleep 2; hog'

test_empty_dir_with_a_child_writing() {
    create_hog hog "$FLAT_OUT /data/big 2000; sleep 600" "$(sized 50Mi)"
    assert_evicted hog emptyDir
    assert_fenced hog 50
    assert_equal "$(jq -r .message <<<"$record")" \
        'Usage of EmptyDir volume "data" exceeds the limit "50Mi". '
    assert_json "$record" '.fenced and .limit == 50 * 1048576 and .used > .limit and .writer.name == "hog"'
    assert_json "$record" '.parts[0] | .kind == "emptyDir" and .name == "data"'
    assert_json "$record" '.largestFiles[0] | .part == "emptyDir/data" and .path == "big"'
    assert_json "$(field pod/hog .status.conditions)" 'all(.type != "DisruptionTarget")'
}

test_layer_with_pid_1_writing_and_restart_always() {
    create_hog hog 'sleep 2; exec hog -p /progress/written /tmp/layer-filler 2000' \
        'main |= limit("50Mi") | .spec.restartPolicy = "Always"'
    assert_evicted hog pod
    assert_fenced hog 50
    assert_equal "$(jq -r .message <<<"$record")" \
        'Pod ephemeral local storage usage exceeds the total limit of containers 50Mi. '
    assert_equal "$(starts hog)" 1
    wait_until prints '' find /var/lib/containerd -name layer-filler
}

test_unlinked_file_and_restart_on_failure() {
    create_hog hog "$FLAT_OUT -u /data/big 2000" "$(sized 50Mi)"' | .spec.restartPolicy = "OnFailure"'
    assert_evicted hog emptyDir
    assert_fenced hog 50
    assert_json "$record" '.unlinkedBytes > 50 * 1048576'
    assert_equal "$(starts hog)" 1
}

test_a_pod_that_shrugs_off_the_kill_does_not_succeed() {
    create_hog hog "$FLAT_OUT -u /tmp/big 2000; exit 0" 'main |= limit("50Mi")'
    assert_evicted hog pod
}

test_pod_total_of_volume_and_layer() {
    create_hog hog "hog -x /tmp/first 30; $FLAT_OUT /data/big 2000" \
        'empty_dir("data"; {}) | main |= limit("50Mi")'
    assert_evicted hog pod
    assert_fenced hog 20
}

test_one_container_of_two() {
    create_hog hog "$FLAT_OUT /tmp/big 2000" 'main |= limit("30Mi")
        | .spec.containers += [container("calm"; "sleep 600") | limit("1Gi")]'
    assert_evicted hog container
    assert_fenced hog 30
    assert_equal "$(jq -r .message <<<"$record")" \
        'Container main exceeded its local ephemeral storage limit "30Mi". '
}

test_a_container_without_a_limit_adds_nothing() {
    create_hog hog "$FLAT_OUT /tmp/big 2000" \
        '.spec.containers += [container("proxy"; "sleep 600") | limit("30Mi")]'
    assert_evicted hog pod
    assert_fenced hog 30
}

test_a_sidecars_own_limit() {
    create_hog hog 'sleep 600' 'main |= limit("1Gi") | .spec.initContainers = [
        container("side"; "sleep 2; hog -p /progress/written /tmp/big 2000")
        | limit("30Mi") | .restartPolicy = "Always"]'
    assert_evicted hog container
    assert_fenced hog 30
    assert_json "$record" '.subject == "side"'
}

test_an_init_container_and_overhead_make_the_total() {
    jq -n --arg name "$NAMESPACE" '{apiVersion: "node.k8s.io/v1", kind: "RuntimeClass", metadata: {$name},
        handler: "runc", overhead: {podFixed: {"ephemeral-storage": "20Mi"}}}' | kubectl create -f -
    create_hog hog 'sleep 600' 'main |= limit("10Mi") | .spec.runtimeClassName = "'"$NAMESPACE"'"
        | .spec.initContainers = [
            container("setup"; "sleep 2; hog -p /progress/written /tmp/big 2000") | limit("30Mi")]'
    assert_evicted hog pod
    assert_fenced hog 50
    assert_equal "$(jq -r .message <<<"$record")" \
        'Pod ephemeral local storage usage exceeds the total limit of containers 50Mi. '
}

test_writing_from_the_first_instruction() {
    create_hog hog '' "$(sized 20Mi)"' | main.command = ["hog", "-p", "/progress/written", "/data/big", "24"]'
    assert_evicted hog emptyDir
    assert_json "$record" '.fenced == false and .used > 20 * 1048576'
    assert_json "$record" ".used <= $(written hog) + 131072"
}

test_a_writer_that_forks_for_each_write() {
    create_hog hog "$FLAT_OUT -f /data/big 2000" "$(sized 20Mi)"
    assert_evicted hog emptyDir
    assert_fenced hog 20
}

test_moving_files_between_volumes() {
    # shellcheck disable=SC2016
    create_hog hog 'for i in $(seq 100); do hog -x /a/$i 5; mv /a/$i /b/$i; done; sleep 600' \
        'empty_dir("a"; {sizeLimit: "20Mi"}) | empty_dir("b"; {}) | main |= limit("40Mi")'
    assert_evicted hog pod
    assert_json "$record" '.used <= (40 + 8 + 4) * 1048576'
}

test_a_pod_that_outlives_its_forced_deletion() {
    create_hog hog "trap 'touch /progress/asked' TERM; $(await go); hog /data/big 2000" "$(sized 20Mi)"
    wait_for_phase hog Running
    kubectl delete pod/hog --wait=false
    wait_until test -e "$SCRATCH/hog/asked"
    kubectl delete pod/hog --force --grace-period 0
    sleep 3 # past the 2 s that the kubelet gives a pod that it does stop
    signal hog go
    assert_deleted hog emptyDir
    assert_fenced hog 20
}

test_a_log_flooder() {
    local runtime
    runtime=$(lab pid containerd)
    create_hog hog 'hog -r 8 - 2000' 'main |= limit("2Mi")'
    assert_ended hog '.cause == "pod" and .parts[0].kind == "logs"'
    assert_logs_stopped hog 2
    assert kill -0 "$runtime"
}

test_the_termination_log() {
    create_hog hog "$FLAT_OUT /dev/termination-log 2000" 'main |= limit("20Mi")'
    assert_evicted hog pod
    assert_fenced hog 20
    assert_json "$record" '.parts[0].kind == "terminationLog"'
}

test_the_hostname_and_the_resolvers_file() {
    create_hog hog "hog -x /etc/hostname 15; $FLAT_OUT /etc/resolv.conf 2000" 'main |= limit("20Mi")'
    assert_evicted hog pod
    assert_fenced hog 5
    assert_json "$record" '.parts[0].kind == "sandboxFiles"'
}

test_file_names_stay_text() {
    # shellcheck disable=SC2016
    create_hog hog 'hog "/data/$(printf "a\n\033[2J\377\"")" 24' "$(sized 20Mi)"
    assert_evicted hog emptyDir
    assert_json "$record" '.largestFiles[0].path | startswith("a\\") and (explode | min >= 32)'
    assert_json "$(agent_log --tail -1 | grep '^{' | jq --slurp .)" "any(.eviction == $record)"
    wait_for_field "nodestoragereport/$NODE" "any(.status.evictions[]?; . == $record)" true
}

test_the_agent_has_dropped_sys_admin() {
    local status permitted
    for status in /proc/"$(agent_pid)"/task/*/status; do
        permitted=$(awk '/^CapPrm/ { print $2 }' "$status")
        assert_equal $((0x$permitted >> 21 & 1)) 0 "$status"
    done
    wait_for_field "nodestoragereport/$NODE" .status.meter bpf
}

run_side_by_side test_empty_dir_with_a_child_writing test_layer_with_pid_1_writing_and_restart_always \
    test_unlinked_file_and_restart_on_failure test_a_pod_that_shrugs_off_the_kill_does_not_succeed \
    test_pod_total_of_volume_and_layer test_one_container_of_two \
    test_a_container_without_a_limit_adds_nothing test_a_sidecars_own_limit \
    test_writing_from_the_first_instruction test_a_writer_that_forks_for_each_write \
    test_moving_files_between_volumes test_a_log_flooder test_the_termination_log \
    test_the_hostname_and_the_resolvers_file \
    test_file_names_stay_text test_an_init_container_and_overhead_make_the_total \
    test_a_pod_that_outlives_its_forced_deletion
run_cases test_the_agent_has_dropped_sys_admin
