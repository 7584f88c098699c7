#!/bin/bash
# top, explain and doctor: from a kubeconfig, on the node, and with too few rights.
. "$(dirname "$0")/../lib/cluster.sh"
. tests/cluster/visibility.sh
use_lab
lab install

# The output with single spaces.
plimsoll() {
    "$PLIMSOLL" "$@" | tr -s ' '
}

# A node's root has no kubeconfig.
on_the_node() {
    KUBECONFIG='' HOME=$SCRATCH plimsoll "$@"
}

# new_user NAME [ROLE...]: prints the path of a kubeconfig for someone who may read pods and Events
# in this namespace, and has these of the chart's Roles.
new_user() {
    local role account=--serviceaccount=$NAMESPACE:$1 config=$SCRATCH/$1.conf
    {
        kubectl create serviceaccount "$1"
        kubectl create role "$1" --verb get,list --resource pods,events
        kubectl create rolebinding "$1" --role "$1" "$account"
        for role in "${@:2}"; do
            kubectl --namespace plimsoll create rolebinding "$NAMESPACE-$1-$role" --role "plimsoll-$role" "$account"
        done
    } >/dev/null
    kubectl config view --raw --minify -o json |
        jq --arg token "$(kubectl create token "$1")" '.users[0].user = {$token}' >"$config"
    wait_until kubectl --kubeconfig "$config" get pods
    echo "$config"
}

test_top_goes_from_the_node_down_to_files() {
    create_hog small 'hog /small 2'
    create_builder builder
    wait_until shows small ".heldBytes >= 2 * $MiB"

    assert_matches "$(plimsoll top nodes)" "$NODE [0-9.]+[MG]i .* nodefs,imagefs,logs "
    assert_matches "$(plimsoll top)" $'^NAME USED LIMIT USE% GROWTH FULL-IN STATE LIMITED-BY MOSTLY-IN
builder 55[.0-9]*Mi 100Mi 50% [^\n]* ok emptyDir/data emptyDir/data
small 2[.0-9]*Mi - - [^\n]* layer/main$'
    assert_contains "$(plimsoll top builder -o wide)" " bpf enforce $NODE"
    assert_matches "$(plimsoll top --containers)" 'builder main 5[.0-9]*Mi 200Mi 2% '
    assert_matches "$(plimsoll top --volumes)" $'builder emptyDir/data 50Mi 100Mi 50% [^\n]* 30Mi bpf'
    assert_matches "$(plimsoll top --files)" 'builder 30Mi emptyDir/data yes hog\(([0-9]+)\) /data/deleted
builder 20Mi emptyDir/data no - kept
builder 5Mi layer/main no - scratch'
    assert_equal "$(<"/proc/${BASH_REMATCH[1]}/comm")" hog "the holder"

    local volume
    volume=/var/lib/kubelet/pods/$(uid_of builder)/volumes/kubernetes.io~empty-dir/data
    assert shows builder ".scopes[] | select(.name == \"data\") | .kubeletBytes == $(du -sB1 "$volume" | cut -f1)"
}

listed() {
    "$@" -o json | jq -r '[.pods[].name] | join(" ")'
}

test_top_selects_and_sorts() {
    local how
    create_hog a-small 'hog /small 2' ".metadata.labels = {tier: \"$NAMESPACE\", size: \"small\"}"
    create_hog b-large 'hog /large 9' ".metadata.labels = {tier: \"$NAMESPACE\"}"
    wait_until shows a-small ".heldBytes >= 2 * $MiB"
    wait_until shows b-large ".heldBytes >= 9 * $MiB"

    for how in plimsoll on_the_node; do
        assert_equal "$(listed $how top -n "$NAMESPACE")" 'b-large a-small' $how
        assert_equal "$(listed $how top -n "$NAMESPACE" --sort-by name)" 'a-small b-large' $how
        assert_equal "$(listed $how top -A -l "tier in (x, $NAMESPACE),!size")" b-large $how
        assert_equal "$(listed $how top -n "$NAMESPACE" -l size=small --node "$NODE")" a-small $how
        assert_contains "$(listed $how top -A)" plimsoll-agent- $how
    done
    assert_contains "$(on_the_node top -n "$NAMESPACE" --files)" 'b-large 9Mi layer/main no - large'
    assert_contains "$(kubectl exec -n plimsoll "$(agent_pod)" -- plimsoll top)" b-large

    capture "$PLIMSOLL" top absent
    assert_status 1
    assert_contains "$stderr" "pod absent is not running in namespace $NAMESPACE"
    capture "$PLIMSOLL" top nodes node/absent
    assert_status 1
    assert_contains "$stderr" "no agent runs on a node named absent"
}

screen_matches() {
    tmux -S "$SCRATCH/tmux" capture-pane -p | tee /dev/stderr | grep -E "$1"
}

test_the_live_view_follows_a_writer() {
    create_hog writer "hog -x /data/a 50; $(await more); hog -r 1 /data/b 700" "$(sized 1000Mi)"
    wait_until shows writer ".heldBytes >= 50 * $MiB"
    tmux -S "$SCRATCH/tmux" new-session -d -x 140 -y 20 "${PLIMSOLL@Q} top --watch --interval 500ms"
    defer tmux -S "$SCRATCH/tmux" kill-server

    wait_until screen_matches '^writer +50[.0-9]*Mi +1000Mi +5% +\[\| +\] +- +- '
    signal writer more
    wait_until screen_matches '^writer .*\] +\+[0-9.]+[KM]i/s +[0-9]+[hm]'
    assert_equal "$(screen_matches '^plimsoll top' | wc -l)" 1 "frames on the screen"
}

test_file_names_stay_text() {
    # shellcheck disable=SC2016
    create_hog odd 'hog "/$(printf "a\033[2J\nb\377")" 3'
    wait_until shows odd ".heldBytes >= 3 * $MiB"
    assert_contains "$(plimsoll top odd --files)" 'a\x1b[2J\x0ab\xff'
    assert_json "$(plimsoll top odd --files -o json)" '.files[0].path == "a\u001b[2J\nb\\xff"'
}

# files_status UID [TICKET]
files_status() {
    ask_agent "/v1/files?uid=$1" --header "Plimsoll-Ticket: ${2:-}" | tail -n 1
}

ticket_for() {
    kubectl create token "${@:2}" --audience "plimsoll.dev/files/$1"
}

test_the_agent_wants_a_ticket_for_that_very_pod() {
    local uid ticket viewer=(plimsoll-viewer --namespace plimsoll)
    create_builder builder
    uid=$(uid_of builder)
    ticket=$(ticket_for "$uid" "${viewer[@]}")

    wait_until prints 200 files_status "$uid" "$ticket"
    assert_equal "$(files_status "$uid")" 401 "no ticket"
    assert_equal "$(files_status "$uid" nonsense)" 401 "nonsense"
    assert_equal "$(files_status "$uid" "$(ticket_for other "${viewer[@]}")")" 401 "another pod's"
    assert_equal "$(files_status "$uid" "$(kubectl create token "${viewer[@]}")")" 401 "an API token"
    assert_equal "$(files_status "$uid" "$(ticket_for "$uid" default)")" 403 "an account without the right"
    assert_lacks "$(ask_agent /v1/usage)$(ask_agent /metrics)" /data/deleted
    assert_json "$(ask_agent /v1/usage | head -n 1)" '.evictions == null and all(.pods[]; .labels == null)'

    kubectl config view --raw --minify -o json | jq --arg token "$ticket" '.users[0].user = {$token}' >"$SCRATCH/conf"
    capture kubectl --kubeconfig "$SCRATCH/conf" get --raw /api
    assert_contains "$stderr" 'You must be logged in' "the ticket at the API server"
}

test_rights_decide_what_a_user_sees() {
    local tenant watcher reader
    create_builder builder
    tenant=$(new_user tenant)
    watcher=$(new_user watcher usage-reader)
    reader=$(new_user reader usage-reader file-reader)

    wait_until "$PLIMSOLL" top --files --kubeconfig "$reader"
    wait_until "$PLIMSOLL" top --kubeconfig "$watcher"
    capture "$PLIMSOLL" top --files --kubeconfig "$watcher"
    assert_status 1
    assert_matches "$stderr" 'file names need a ticket: .*forbidden'
    assert_equal "$stdout" ''

    capture plimsoll explain builder --kubeconfig "$tenant"
    assert_status 0
    assert_contains "$stdout" 'pod 200Mi main 200Mi'
    assert_contains "$stdout" 'Its node gave no figures'

    # A team's own account opens that team's namespace, and no other.
    kubectl create rolebinding team --clusterrole plimsoll-viewer --serviceaccount "$NAMESPACE:default"
    wait_until "$PLIMSOLL" top --files --ticket-account "$NAMESPACE/default"
    capture "$PLIMSOLL" top -n plimsoll --files --ticket-account "$NAMESPACE/default"
    assert_status 1
    assert_contains "$stderr" 'may not get podfiles.plimsoll.dev in namespace plimsoll'
}

test_explain_shows_how_limits_were_worked_out() {
    local story
    create_builder builder
    wait_for_field pod/builder .status.phase Running
    story=$(plimsoll explain builder)
    assert_contains "$story" "Pod $NAMESPACE/builder is Running on node $NODE."
    assert_matches "$story" 'It holds 55[.0-9]*Mi of disk\..* the kubelet would count 25[.0-9]*Mi'
    assert_matches "$story" $'emptyDir/data 100Mi 50Mi 50% [^\n]* 108Mi the volume.s sizeLimit'
    assert_matches "$story" '30Mi emptyDir/data yes hog\([0-9]+\) /data/deleted'
}

explains() {
    "$PLIMSOLL" explain "$1" -o json | jq --exit-status "., ($2)"
}

test_explain_remembers_an_eviction() {
    local story
    create_hog runaway "$(await go); hog /data/dump 200" "$(sized 20Mi)"
    wait_until shows runaway '.limits[0].fence'
    signal runaway go
    wait_until has_event runaway Evicted
    assert explains runaway '.exists and (.evictions | length) == 1'

    kubectl delete pod runaway --grace-period 1
    kubectl delete events --all
    wait_until explains runaway '.exists == false and .evictions[0].cause == "emptyDir"'
    for story in "$(plimsoll explain runaway)" "$(on_the_node explain runaway)"; do
        assert_contains "$story" 'Usage of EmptyDir volume "data" exceeds the limit "20Mi".'
        assert_matches "$story" 'The writer was hog \(PID [0-9]+ on the node\)'
        assert_contains "$story" 'Mi emptyDir/data no - dump'
    done

    create_pod runaway 'sleep 600'
    assert_contains "$(plimsoll explain runaway)" 'An earlier pod of this name was evicted'
    capture "$PLIMSOLL" explain never
    assert_status 1
}

test_doctor_passes_on_the_node_and_in_the_agent() {
    local report
    for report in "$("$PLIMSOLL" doctor -o json)" \
        "$(kubectl exec -n plimsoll "$(agent_pod)" -- plimsoll doctor -o json)"; do
        assert_json "$report" 'all(.checks[]; .status == "ok")'
        assert_json "$report" '[.checks[] | select(.found | contains("meter bpf counted")) | .check]
            == ["layers", "emptyDirs", "logs"]'
    done
    assert_json "$("$PLIMSOLL" doctor --cluster -o json)" 'all(.checks[]; .status == "ok")'
}

test_a_node_without_an_agent_is_named() {
    create_pod near 'sleep 600'
    kubectl create -f - <<<'{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "bare"}}'
    defer kubectl delete node bare
    create_pod far 'sleep 600' '.spec.nodeName = "bare" | .spec.tolerations = [{operator: "Exists"}]'
    wait_until shows near .uid

    capture "$PLIMSOLL" top
    assert_status 1
    assert_contains "$stdout" near
    assert_contains "$stderr" 'node bare: it has no agent'
    assert_contains "$("$PLIMSOLL" doctor --cluster)" 'node bare has no agent'
}

# Two rounds, because an agent searches only a few pods at once.
run_side_by_side test_top_goes_from_the_node_down_to_files test_top_selects_and_sorts \
    test_the_live_view_follows_a_writer test_explain_remembers_an_eviction test_file_names_stay_text
run_side_by_side test_the_agent_wants_a_ticket_for_that_very_pod test_rights_decide_what_a_user_sees \
    test_explain_shows_how_limits_were_worked_out
run_cases test_doctor_passes_on_the_node_and_in_the_agent test_a_node_without_an_agent_is_named
