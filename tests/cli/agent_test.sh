#!/bin/bash
# The agent's command line.
. "$(dirname "$0")/../lib/test.sh"

# refuses CAUSE FLAG...
refuses() {
    capture env -u NODE_NAME -u KUBERNETES_SERVICE_HOST KUBECONFIG="$SCRATCH/none" "$PLIMSOLL" agent "${@:2}"
    assert_status 2
    assert_contains "$stderr" "$1"
}

test_mistakes_are_named() {
    local node=(--node-name n)
    refuses NODE_NAME
    refuses observe "${node[@]}" --mode dry-run
    refuses 8Mi "${node[@]}" --slack 8MB
    refuses "lack a unit" "${node[@]}" --default-limit 10
    refuses "at least 100" "${node[@]}" --pod-inode-limit 5
    refuses "0 to 99" "${node[@]}" --warn-percent 100
    refuses contradicts "${node[@]}" --count kubelet --count-image-volumes
    refuses "must be longer" "${node[@]}" --relief-validation 2m
    refuses absolute "${node[@]}" --kubelet-root var/lib/kubelet
    refuses "'now'" "${node[@]}" now
    refuses "$SCRATCH/missing" "${node[@]}" --kubeconfig "$SCRATCH/missing"
}

test_the_manual_has_exactly_its_flags() {
    assert_equal "$(grep -o '^| `--[^|]*' docs/configuration.md | grep -o -- '--[a-z-]*' | sort)" \
        "$("$PLIMSOLL" agent --help | grep -o '^      --[a-z-]*' | tr -d ' ' | sort)"
}

run_cases test_mistakes_are_named test_the_manual_has_exactly_its_flags
