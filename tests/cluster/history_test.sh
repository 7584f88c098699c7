#!/bin/bash
# Workloads' histories and `recommend`, from observing to enforcing.
# shellcheck disable=SC2016 # jq filters have variables of their own
. "$(dirname "$0")/../lib/cluster.sh"
. tests/cluster/eviction.sh
use_lab --kubelet '{"volumeStatsAggPeriod":"1h","containerLogMaxFiles":6}'
lab install --set agent.mode=observe,history.enabled=true

readonly WITH_DATA='main.volumeMounts += [{name: "data", mountPath: "/data"}]
    | .spec.volumes += [{name: "data", emptyDir: {}}]'

# run_as KIND NAME SCRIPT [JQ_FILTER]: a workload of such pods. A CronJob is suspended.
run_as() {
    pod_json "$2" "$3" "${4:-.}" | jq --arg kind "$1" '
        {app: .metadata.name} as $labels | {template: {metadata: {$labels}, spec}} as $spec
        | {apiVersion: "batch/v1", $kind, metadata, $spec}
        | if $kind == "CronJob" then .spec = {schedule: "0 0 1 1 *", suspend: true, jobTemplate: {$spec}}
          elif $kind == "Deployment" then .apiVersion = "apps/v1" | .spec.selector.matchLabels = $labels
              | .spec.template.spec.restartPolicy = "Always"
          else . end' | kubectl create -f - >/dev/null
}

# advises WORKLOAD JQ_TEST. In the test, `near(MIB)` allows for a pod's few other files.
advises() {
    "$PLIMSOLL" recommend "$1" -o json | jq --exit-status "
        def near(mib): . >= mib * $MiB and . < (mib + 1) * $MiB; .workloads[0] | ., ($2)"
}

run_once() {
    kubectl create job "$2" --from "cronjob/$1"
    wait_for_field "job/$2" .status.succeeded 1
}

restart() {
    kubectl rollout restart --namespace plimsoll "$@"
    kubectl rollout status --namespace plimsoll --timeout 3m "$1"
    kubectl rollout status --namespace plimsoll --timeout 3m "${@: -1}"
}

apply_patch() {
    "$PLIMSOLL" recommend "$1" -o patch | tee "$SCRATCH/patch.yaml"
    kubectl patch "$1" --patch-file "$SCRATCH/patch.yaml"
}

evicted_workloads() {
    field events '[.items[] | select(.reason == "Evicted") | .involvedObject.name | split("-")[0]] | unique'
}

test_after_the_patches_only_the_leak_is_evicted() {
    local name
    run_as Deployment steady 'hog -x /cache 20; hog /data/index 30' "$WITH_DATA"
    # Its first burst is its largest, and lasts a moment.
    run_as Deployment bursty 'hog -x /data/burst 200; while rm /data/burst; do sleep 3; hog -x /data/burst 5; done' \
        "$WITH_DATA"' | .spec.volumes[0].emptyDir.sizeLimit = "100Mi"'
    run_as CronJob nightly 'hog -x /data/dump 180' "$WITH_DATA"
    run_as Deployment leak 'until [ -e /flags/hurry ]; do head -c 1m /dev/zero >>/data/leak; sleep 1; done; hog /data/more 3000' \
        "$WITH_DATA"' | main.volumeMounts += [{name: "flags", mountPath: "/flags"}]
        | .spec.volumes += [{name: "flags", hostPath: {path: "'"$SCRATCH"'"}}]'
    run_once nightly nightly-a
    wait_until advises cj/nightly '.pods == 1 and (.peakBytes | near(180))'
    kubectl delete job nightly-a
    wait_until advises deploy/bursty '.peakBytes | near(200)'
    wait_until advises deploy/steady '(.peakBytes | near(50)) and (.atLeast | not)'

    restart daemonset/plimsoll-agent deployment/plimsoll-controller
    run_once nightly nightly-b
    wait_until advises cj/nightly '.pods == 2 and .runningPods == 0 and (.peakBytes | near(180)) and (.atLeast | not)'
    assert advises deploy/steady '.pods == 1 and .verdict == "no limit" and .logRetentionBytes == 60 * 1048576
        and (.containers[0].peakBytes | near(20)) and (.emptyDirs[0].peakBytes | near(30))'
    wait_until advises deploy/bursty '.pods == 1 and .wouldEvict and (.peakBytes | near(200)) and (.atLeast | not)'
    wait_until advises deploy/leak '.pods == 1 and .atLeastBecause == "growing"'
    # Given time, the leak overtakes it.
    assert_matches "$("$PLIMSOLL" top --sort-by peak | grep -v '^leak-' | sed -n 2p)" '^bursty-.* 200[.0-9]*Mi$'
    assert_matches "$("$PLIMSOLL" recommend)" $'\nDeployment/bursty [^\n]* would be evicted[^\n]*\nDeployment/leak [^\n]* >=[^\n]*still growing'
    assert says ' emptyDir/data .* 100Mi - 256Mi passes its limit' recommend -o wide

    for name in deploy/steady deploy/bursty cronjob/nightly deploy/leak; do
        apply_patch "$name"
    done
    for name in steady bursty leak; do
        kubectl rollout status "deploy/$name" --timeout 2m
    done
    wait_for_field pods '[.items[] | select(.metadata.labels.app == "bursty")] | length' 1
    label_namespace plimsoll.dev/mode=enforce
    run_once nightly nightly-c
    touch "$SCRATCH/hurry"
    defer kubectl delete deploy/leak --wait=false
    wait_until advises deploy/leak '.atLeastBecause == "cutShort" and .wouldEvict'
    wait_until prints '["leak"]' evicted_workloads
    wait_until advises deploy/bursty '.pods == 2 and .limitBytes == .suggestedLimitBytes and (.wouldEvict | not)'
    wait_until advises cj/nightly '.pods == 3 and .verdict == "fine"'
    assert_equal "$(evicted_workloads)" '["leak"]'

    kubectl patch cronjob/nightly --patch \
        "$(jq -n '.spec.jobTemplate.spec.template.spec.volumes = [{name: "new", emptyDir: {}}]')"
    assert says 'no patch .*: its template has "new"' recommend cj/nightly -o patch
}

# viewer: prints the path of a kubeconfig for someone with `view` in this namespace alone.
viewer() {
    kubectl create rolebinding viewer --clusterrole view --serviceaccount "$NAMESPACE:default" >/dev/null
    kubectl config view --raw --minify -o json |
        jq --arg token "$(kubectl create token default)" '.users[0].user = {$token}' >"$SCRATCH/viewer.conf"
    echo "$SCRATCH/viewer.conf"
}

says() {
    local output
    output=$("$PLIMSOLL" "${@:2}" 2>&1 | tr -s ' ') || true
    grep -E "$1" <<<"$output" || { echo "$output" && return 1; }
}

# kustomized WORKLOAD KUBECONFIG_FLAG FILTER...: its manifest, under the patches of the whole
# namespace. Both go through the filter.
kustomized() {
    kubectl get "$1" -o yaml | "${@:3}" >"$SCRATCH/workload.yaml"
    "$PLIMSOLL" recommend -o patch --min-history 0s "$2" | "${@:3}" >"$SCRATCH/limits.yaml"
    echo '{resources: [workload.yaml], patches: [{path: limits.yaml}]}' >"$SCRATCH/kustomization.yaml"
    kubectl kustomize "$SCRATCH"
}

test_a_developer_sees_their_own_namespace_and_no_other() {
    local as command
    as=--kubeconfig=$(viewer)
    label_namespace plimsoll.dev/mode=enforce
    run_as Deployment web 'hog /data/index 30' "$WITH_DATA"' | .spec.volumes[0].emptyDir.sizeLimit = "100Mi"'
    create_pod chatty 'hog -r 4 - 100' 'main.resources.limits["ephemeral-storage"] = "20Mi"'
    wait_until says 'Pod chatty was evicted' explain Pod/chatty "$as"
    wait_for_phase chatty Failed
    wait_until says '^web-' top "$as"
    refute says 'no history lists' top "$as"
    kubectl delete pod chatty --grace-period 1
    kubectl delete events --all

    wait_until says '^web-[a-z0-9-]+ 30[.0-9]*Mi 100Mi 30% .* emptyDir/data' top "$as"
    wait_until advises deploy/web '.atLeast | not'
    assert says 'measured [0-9hms]+ ago' top deploy/web "$as"
    assert says ' emptyDir/data 30Mi 100Mi' top --volumes "$as"
    assert says "By its workload's history, it held 30" explain "$(kubectl get pods -o name)" "$as"
    wait_until says '^Pod/chatty 1 .* >=([2-9][0-9]|100)[.0-9]*Mi .* would be evicted \(cut short\)' recommend "$as"
    assert says 'sizeLimit: "40Mi"' recommend deploy/web -o patch "$as"
    assert_contains "$(kustomized deploy/web "$as" cat)" 'sizeLimit: 40Mi'
    assert_contains "$(kustomized deploy/web "$as" grep -v '^  namespace:')" 'sizeLimit: 40Mi'
    assert says 'emptyDir/data 30Mi 30Mi - 100Mi - 40Mi' explain deploy/web "$as"
    assert says '^web-.* bpf enforce' top deployment.apps/web -o wide
    for as in "$as" --kubeconfig="$KUBECONFIG"; do
        assert says "The limit is below the node's log retention, 60Mi" explain chatty "$as"
        refute says 'The writer was' explain chatty "$as"
    done

    for command in 'recommend -A' 'recommend -n plimsoll' 'top -A' 'top -n plimsoll' 'top --nodes' \
        'explain -n plimsoll ds/plimsoll-agent'; do
        # shellcheck disable=SC2086 # the words of a command
        capture "$PLIMSOLL" $command --kubeconfig "$SCRATCH/viewer.conf"
        assert_status 1
        assert_equal "$stdout" '' "$command"
        assert_contains "$stderr" forbidden "$command"
    done
}

# set_limit_range TYPE KEY SIZE: replaces the namespace's one rule.
set_limit_range() {
    kubectl delete limitranges --all
    jq -n --arg type "$1" --arg key "$2" --arg size "$3" '{apiVersion: "v1", kind: "LimitRange",
        metadata: {name: "disk"}, spec: {limits: [{$type, ($key): {"ephemeral-storage": $size}}]}}' |
        kubectl create -f -
}

# patched KUBECONFIG_FLAG: a pod of the Deployment "web", as its patch would make it.
patched() {
    "$PLIMSOLL" recommend deploy/web -o patch "$1" >"$SCRATCH/patch.yaml" &&
        kubectl patch deploy/web --patch-file "$SCRATCH/patch.yaml" --dry-run=server -o json |
        jq '{apiVersion: "v1", kind: "Pod", metadata: {name: "trial"}, spec: .spec.template.spec}'
}

# admits_only POD OTHER_POD REASON. Admission learns of a new rule late.
admits_only() {
    capture kubectl create --dry-run=server -f - <<<"$2"
    echo "$stderr"
    [[ $stderr == *"$3"* ]] && kubectl create --dry-run=server -f - <<<"$1"
}

test_patches_keep_within_a_limit_range() {
    local as rule unbounded
    as=--kubeconfig=$(viewer)
    run_as Deployment web 'hog /data/index 30' "$WITH_DATA"
    wait_until advises deploy/web '(.peakBytes | near(30)) and (.atLeast | not)'
    wait_until says 'no limit' recommend "$as"
    unbounded=$(patched "$as")

    for rule in 'Container min 500M' 'Pod min 1Gi' 'Container maxLimitRequestRatio 1.1' \
        'Pod maxLimitRequestRatio 1.75'; do
        # shellcheck disable=SC2086 # three words
        set_limit_range $rule
        wait_until admits_only "$(patched "$as")" "$unbounded" "per ${rule%% *} is"
    done

    set_limit_range Container max 100Mi
    capture "$PLIMSOLL" recommend deploy/web -o patch "$as"
    assert_status 1
    assert_equal "$stdout" ''
    assert_matches "$stderr" "a container needs a limit of 1[0-9]{2}Mi, and the namespace's LimitRange allows 100Mi"
    set_limit_range Container default 20Mi
    assert says "would be evicted \(under its LimitRange's default" recommend "$as"
    assert says 'Verdict: would be evicted' explain deploy/web "$as"
}

test_pods_are_grouped_under_what_runs_them() {
    local index
    kubectl create configmap shop
    run_as Job migrate 'hog -x /dump 7' '.metadata.ownerReferences = [{apiVersion: "v1", kind: "ConfigMap",
        name: "shop", uid: "'"$(field configmap/shop .metadata.uid)"'", controller: true}]'
    run_as Job backup-20250131 'hog -x /dump 3'
    for index in 1 2; do
        create_pod unnamed "hog -x /build $((index * 10))" '.metadata = {generateName: "runner-project-7-concurrent-'$index'-"}'
    done
    wait_until advises 'pod/runner-project-7-concurrent-*' '.pods == 2 and .runningPods == 0 and (.peakBytes | near(20))'
    wait_until advises job/migrate '.kind == "ConfigMap" and .name == "shop" and (.peakBytes | near(7))'
    wait_until advises job/backup-20250131 '.kind == "Job" and .enoughEvidence'
    assert says 'had peaked at 3[.0-9]*Mi' explain "$(kubectl get pods --selector app=backup-20250131 -o name)"
}

test_a_damaged_history_is_named_and_harms_no_other() {
    create_pod sound 'hog /file 12'
    wait_until advises pod/sound '(.peakBytes | near(12)) and (.atLeast | not)'
    field wsh/pod-sound '.metadata = {name: "pod-broken"} | .status.workload.name = "broken" | .status.peakBytes = -1' |
        kubectl create -f -
    capture "$PLIMSOLL" recommend
    assert_status 1
    assert_contains "$stdout" Pod/sound
    assert_contains "$stderr" "history $NAMESPACE/pod-broken is damaged, and is left out: peakBytes is negative"

    field wsh/pod-sound '.metadata = {name: "pod-ancient"} | .status.workload.name = "ancient" | .status.pods = []' |
        sed -E 's/"2[0-9]{3}-([0-9]{2}-[0-9]{2}T)/"2020-\1/g' | kubectl create -f -
    wait_until refute kubectl get wsh/pod-ancient

    create_pod broken 'hog /file 4'
    kubectl patch wsh/pod-sound --type merge --patch '{"status": {"peakBytes": 999999999, "pods": null}}'
    wait_until advises pod/broken '.peakBytes | near(4)'
    wait_until advises pod/sound '.pods == 1 and (.peakBytes | near(12))'
}

run_side_by_side test_a_developer_sees_their_own_namespace_and_no_other test_pods_are_grouped_under_what_runs_them \
    test_a_damaged_history_is_named_and_harms_no_other test_patches_keep_within_a_limit_range
run_cases test_after_the_patches_only_the_leak_is_evicted
