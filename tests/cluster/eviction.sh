# What the tests of enforcement share. Source it after tests/lib/cluster.sh.
# shellcheck disable=SC2034,SC2154

readonly API_SERVER=https://10.96.0.1
readonly SLACK_MIB=8

# create_hog NAME SCRIPT [JQ_FILTER]: like create_pod. The directory /progress outlives the pod, and
# `hog` reports to it. The filter also has:
#   empty_dir(NAME; FIELDS)   a volume at /NAME in every container
#   limit(SIZE)               on a container: its ephemeral-storage limit
#   container(NAME; SCRIPT)   a further container
# The grace period is long, so that a pod which stops soon was stopped by the agent.
create_hog() {
    mkdir -p "$SCRATCH/$1"
    # shellcheck disable=SC2016
    create_pod "$1" "echo >>/progress/starts; hog() { command hog -p /progress/written \"\$@\"; }; $2" '
        def limit($size): .resources = {limits: {"ephemeral-storage": $size},
                                        requests: {"ephemeral-storage": "1Mi"}};
        def container($name; $script): {$name, $image, command: ["sh", "-c", $script]};
        def empty_dir($name; $fields): .spec.volumes += [{$name, emptyDir: $fields}];
        .spec.terminationGracePeriodSeconds = 600
        | .spec.volumes = [{name: "progress", hostPath: {path: "'"$SCRATCH/$1"'"}}]
        | '"${3:-.}"'
        | [.spec.volumes[] | {name, mountPath: "/\(.name)"}] as $mounts
        | (.spec.containers[], .spec.initContainers[]?).volumeMounts += $mounts'
}

# sized SIZE: a filter for a pod with the emptyDir /data.
sized() {
    echo "empty_dir(\"data\"; {sizeLimit: \"$1\"})"
}

# await STEP: script text that waits for `signal POD STEP`.
await() {
    echo "until [ -e /progress/$1 ]; do sleep 0.2; done"
}

signal() {
    touch "$SCRATCH/$1/$2"
}

# written POD: the bytes that its hog has written, by its own account.
written() {
    local bytes=0 _
    [[ ! -s $SCRATCH/$1/written ]] || read -r bytes _ <"$SCRATCH/$1/written"
    echo "$bytes"
}

wait_for_written() {
    wait_until prints $(($2 * MiB)) written "$1"
}

starts() {
    wc -l <"$SCRATCH/$1/starts"
}

uid_of() {
    pod_field "$1" .metadata.uid
}

# api PATH: a GET for a tenth of kubectl's CPU, which tells when a dozen cases poll at once.
api() {
    curl --silent --fail --max-time 60 --cacert "$LAB_STATE/pki/ca.crt" \
        --cert "$LAB_STATE/pki/admin.crt" --key "$LAB_STATE/pki/admin.key" "$API_SERVER$1"
}

event_list() {
    api "/apis/events.k8s.io/v1/namespaces/$NAMESPACE/events?fieldSelector=regarding.name=$1,reason=$2"
}

# events POD REASON: an array of them.
events() {
    event_list "$@" | jq -c .items
}

has_event() {
    [[ $(event_list "$@") == *'"regarding"'* ]]
}

# pod_field POD JQ_FILTER
pod_field() {
    api "/api/v1/namespaces/$NAMESPACE/pods/$1" | jq -rc "$2"
}

# record POD [REASON]: waits for the agent's Event, and prints the record in it.
record() {
    wait_until has_event "$1" "${2:-Evicted}"
    events "$1" "${2:-Evicted}" | jq -r '.[].metadata.annotations["plimsoll.dev/record"] // "the kubelet"'
}

# has_processes UID
has_processes() {
    grep -qs "pod$1" /proc/[0-9]*/cgroup
}

# is_stopped NAME: no hog is at work on /data/NAME.
is_stopped() {
    ! pgrep --full "^hog .* /data/$1 "
}

is_cleaned_up() {
    ! has_processes "$1" && ! compgen -G "/var/lib/kubelet/pods/$1/volumes/*empty-dir/*"
}

# cause_of POD: the message of the agent's condition.
cause_of() {
    pod_field "$1" '.status.conditions[] | select(.type == "plimsoll.dev/Evicted") | .message'
}

# assert_evicted POD CAUSE: by the agent, and leaving nothing behind. Sets $record.
assert_evicted() {
    assert_ended "$1" ".cause == \"$2\""
}

# assert_ended POD JQ_TEST: the same, with a test of the record. On a starved machine the kubelet
# may evict the pod too, so its Event is let be.
assert_ended() {
    wait_until agents_record "$1"
    wait_until is_cleaned_up "$(uid_of "$1")"
    wait_until prints Failed pod_field "$1" .status.phase
    record=$(agents_record "$1")
    assert_json "$record" ".outcome == \"evicted\" and $2"
    assert_equal "$(wc -l <<<"$record")" 1 "the agent's Events"
    assert_equal "$(cause_of "$1")" "$(jq -r .message <<<"$record")"
}

agents_record() {
    events "$1" Evicted | jq -er '.[].metadata.annotations["plimsoll.dev/record"] // empty'
}

# assert_deleted POD CAUSE: the same, for the methods that remove the pod.
assert_deleted() {
    record=$(record "$1")
    assert_json "$record" ".cause == \"$2\" and .outcome == \"deleted\""
    wait_until is_cleaned_up "$(jq -r .uid <<<"$record")"
    wait_until prints '' kubectl get "pod/$1" --ignore-not-found
}

# assert_fenced POD LIMIT_MIB: its hog passed the limit, by no more than the slack and 4 MiB.
assert_fenced() {
    assert_between "$(written "$1")" $((($2 - 1) * MiB)) $((($2 + SLACK_MIB + 4) * MiB)) "bytes written"
}

# assert_logs_stopped POD LIMIT_MIB: on the disk. The agent stops logs itself, so on a starved
# machine it can be some seconds late. They go once the pod has ended.
assert_logs_stopped() {
    local on_disk
    on_disk=$(du -scm /var/log/pods/"${NAMESPACE}_$1"_* 2>/dev/null | tail -n 1 | cut -f 1) || true
    assert_between "$on_disk" 0 $(($2 + SLACK_MIB + 40)) "MiB of logs"
    assert_between "$(written "$1")" $(($2 * MiB * 9 / 10)) $((($2 + SLACK_MIB + 40) * MiB)) "bytes logged"
}

is_untouched() {
    prints "Running null 0" pod_field "$1" '"\(.status.phase) \(.metadata.annotations["plimsoll.dev/eviction"]
        // .metadata.deletionTimestamp) \([.status.containerStatuses[]?.restartCount] | add)"'
}

# shows POD JQ_FILTER: of the pod's entry in `top -o json`.
shows() {
    "$PLIMSOLL" top "$1" -o json | jq --exit-status ".pods[0] | ., ($2)"
}

# assert_untouched POD: with a fence armed on each of its limits.
assert_untouched() {
    assert_left_alone "$1" '.mode == "enforce" and (.limits | length > 0 and all(.fence))'
}

# assert_left_alone POD JQ_TEST: for a reason that `top` shows. The agent looks at every pod each
# second, so a few seconds tell.
assert_left_alone() {
    wait_until prints Running pod_field "$1" .status.phase
    wait_until shows "$1" "$2"
    holds_for 3 is_untouched "$1"
    refute has_event "$1" Evicted
}

agent_lines() {
    grep -hF -- "$1" /var/log/pods/plimsoll_plimsoll-agent-*/agent/*.log
}

agent_said() {
    agent_lines "$1" >/dev/null
}

# wait_for_agent POD TEXT: for a line about a pod of this case.
wait_for_agent() {
    wait_until agent_said "pod $NAMESPACE/$1: $2"
}

label_namespace() {
    kubectl label --overwrite namespace "$NAMESPACE" "$@" >/dev/null
}

# create_budget NAME MIN_AVAILABLE: for pods labelled app=guarded.
create_budget() {
    jq -n --arg name "$1" --argjson minAvailable "$2" '
        {apiVersion: "policy/v1", kind: "PodDisruptionBudget", metadata: {$name},
         spec: {$minAvailable, selector: {matchExpressions: [
             {key: "app", operator: "In", values: ["guarded"]}]}}}' | kubectl create -f - >/dev/null
}

# The kubelet walks emptyDirs hourly, so that what is left over its limit is the agent's to evict.
readonly SLOW_KUBELET='{"volumeStatsAggPeriod":"1h"}'

agent_pid() {
    pgrep --full '^[^ ]*plimsoll agent'
}

freeze_agent() {
    defer kill -CONT "$(agent_pid)"
    kill -STOP "$(agent_pid)"
}

thaw_agent() {
    kill -CONT "$(agent_pid)"
}
