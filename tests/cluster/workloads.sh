# Controllers whose pods pass a limit as they start. Source it after tests/cluster/eviction.sh.
# shellcheck disable=SC2016,SC2034,SC2154

readonly UNPACK='dd if=/dev/zero of=/tmp/cache bs=1M count=30; exec sleep 1d'
# A filter that moves the limit to the emptyDir /data.
readonly IN_EMPTY_DIR='del(main.resources) | main.volumeMounts = [{name: "data", mountPath: "/data"}]
    | .spec.volumes = [{name: "data", emptyDir: {sizeLimit: "10Mi"}}]'

# create_workload KIND [SCRIPT [JQ_FILTER]]: it is named unpack, and has one pod with a limit of
# 10Mi. The filter is for that pod.
create_workload() {
    pod_json unpack "${2:-$UNPACK}" 'main.resources.limits["ephemeral-storage"] = "10Mi" | '"${3:-.}" |
        jq --arg kind "$1" '
            {app: "unpack"} as $labels
            | {apiVersion: "apps/v1", $kind, metadata,
               spec: {template: {metadata: {$labels}, spec}}}
            | if $kind == "Job" then .apiVersion = "batch/v1" | .spec.backoffLimit = 100
              else .spec.selector.matchLabels = $labels | .spec.template.spec.restartPolicy = "Always" end' |
        kubectl create -f - >/dev/null
    defer kubectl delete "$1/unpack" --wait=false
}

# Notes each version of each pod, since some controllers delete those that have failed.
watch_pods() {
    kubectl get pods --watch -o json >"$SCRATCH/versions" &
    defer kill $!
}

# history_of_pods JQ_FILTER: of an array with each pod's versions, the oldest pod first.
history_of_pods() {
    # The last version may be half written.
    { jq -c . "$SCRATCH/versions" 2>/dev/null || true; } |
        jq -sc "group_by(.metadata.uid) | sort_by(.[0].metadata.creationTimestamp) | $1"
}

# Once Failed, a pod stays so, and by then no container reads as running.
assert_failed_is_final() {
    assert_json "$(history_of_pods 'map(map(.status | {phase, running: any(.containerStatuses[]?; .state.running)}))')" \
        'all(.[]; (map(.phase) | index("Failed")) as $at
            | $at == null or all(.[$at:][]; .phase == "Failed" and (.running | not)))'
}

# waiting_pod NUMBER: prints the name of the pod that waits, if it is the workload's NUMBERth.
waiting_pod() {
    history_of_pods ".[$1 - 1][-1] | select(.status.phase != \"Failed\")
        | select(.metadata.labels[\"plimsoll.dev/replace-after\"]) | .metadata.name" | jq -r . | grep .
}
