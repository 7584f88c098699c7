#!/bin/bash
. "$(dirname "$0")/../lib/test.sh"

PATH=$(tests/lab/kubernetes-path helm kubectl) || skip_file "no helm"
readonly CHART=deploy/helm/plimsoll

# rendered HELM_OPTION...: every object, as JSON.
rendered() {
    helm template plimsoll "$CHART" --namespace plimsoll "$@" |
        KUBECONFIG=/dev/null kubectl annotate --local -f - -o json rendered=true
}

# object KIND NAME HELM_OPTION...
object() {
    rendered "${@:3}" | jq --arg kind "$1" --arg name "$2" 'select(.kind == $kind and .metadata.name == $name)'
}

agent_container() {
    object DaemonSet plimsoll-agent "$@" | jq '.spec.template.spec.containers[0]'
}

test_chart_lints_with_each_file_of_values() {
    local values
    for values in "$CHART"/distributions/*.yaml tests/cluster/every-value.yaml; do
        assert helm lint --strict --quiet "$CHART" --values "$values"
    done
}

test_chart_names_this_release() {
    local version
    version=$("$PLIMSOLL" --version)
    assert_contains "$(helm show chart "$CHART")" "appVersion: ${version#plimsoll }"
}

test_schema_names_a_mistyped_value() {
    local setting name
    for setting in agent.mode=enforcing agent.slack=8MB agent.defaultLimit=1gi agent.modes=observe \
        agent.relief.validation=15 agent.kubeletRoot=var/lib scheduler.percentageOfNodesToScore=101 \
        scheduler.name=default-scheduler agent.defaultLimit=10 agent.podInodeLimit=5 image.digest=4f1c \
        agent.count=kubelet,agent.countImageVolumes=true; do
        capture helm template "$CHART" --set "$setting"
        assert_status 1
        name=${setting%=*}
        assert_contains "$stderr" "${name##*.}"
    done
}

test_scheduler_needs_an_image() {
    capture helm template "$CHART" --set scheduler.enabled=true
    assert_status 1
    assert_contains "$stderr" "scheduler.image must name"
}

test_raised_requests_follow_the_clusters_api() {
    local version group=admissionregistration.k8s.io
    capture helm template "$CHART" --set raiseRequests.enabled=true
    assert_status 1
    assert_contains "$stderr" "raiseRequests needs MutatingAdmissionPolicy"
    for version in v1beta1 v1; do
        assert_json "$(object MutatingAdmissionPolicy plimsoll-raise-requests --set raiseRequests.enabled=true \
            --api-versions "$group/$version/MutatingAdmissionPolicy")" ".apiVersion == \"$group/$version\""
    done
}

test_numbers_and_maps_become_flags() {
    assert_json "$(agent_container --values tests/cluster/every-value.yaml)" \
        '["--slack=0", "--pod-inode-limit=2000000", "--reserved-slots=a.example=1,b.example=2",
          "--relief", "--listen=:9800"] - .args == []'
}

test_the_agent_takes_the_flags_that_the_chart_gives_it() {
    local arguments
    mapfile -t arguments < <(agent_container --values tests/cluster/every-value.yaml | jq -r '.args[]')
    capture "$PLIMSOLL" "${arguments[@]}" --node-name n --kubeconfig "$SCRATCH/none"
    assert_contains "$stderr" "$SCRATCH/none" "the only mistake"
}

test_rights_follow_the_values() {
    local may_evict='any(.rules[].resources[]; . == "pods/eviction")'
    assert_json "$(object ClusterRole plimsoll-agent)" "$may_evict | not"
    assert_json "$(object ClusterRole plimsoll-agent --set agent.evictionMethod=api)" "$may_evict"
    assert_json "$(agent_container --set agent.meter=walk)" \
        '.securityContext.capabilities.add | any(IN("BPF", "PERFMON", "SYS_ADMIN")) | not'
    assert_json "$(object ClusterRole plimsoll-extender --set extender.enabled=true)" \
        'all(.rules[].resources[]; . != "pods/binding")'
}

test_monitoring_objects_carry_the_rules_and_the_dashboard() {
    object PrometheusRule plimsoll --set prometheusRule.enabled=true | jq .spec >"$SCRATCH/rules.json"
    assert_json "$(<"$SCRATCH/rules.json")" '.groups[0].rules | length > 0'
    assert promtool check rules "$SCRATCH/rules.json"
    # shellcheck disable=SC2016
    assert_json "$(object ConfigMap plimsoll-dashboard --set dashboard.enabled=true)" \
        --slurpfile file "$CHART/files/dashboard.json" '.data["plimsoll.json"] | fromjson == $file[0]'
    assert_json "$(object ServiceMonitor plimsoll --set serviceMonitor.enabled=true)" \
        '.spec.endpoints[0] | .port == "metrics" and .honorLabels'
}

test_chart_renders_the_same_twice() {
    local render=(helm template plimsoll "$CHART" --values tests/cluster/every-value.yaml
        --api-versions admissionregistration.k8s.io/v1/MutatingAdmissionPolicy
        --set scheduler.image=scheduler:1 --set serviceMonitor.minimal=true)
    local section
    while read -r section; do
        render+=(--set "$section.enabled=true")
    done < <(awk -F: '/^[a-z]/ { section = $1 } /^  enabled:/ { print section }' "$CHART/values.yaml")
    "${render[@]}" >"$SCRATCH/first.yaml"
    assert grep -q 'secretName: "plimsoll-extender-tls"' "$SCRATCH/first.yaml"
    assert diff "$SCRATCH/first.yaml" <("${render[@]}")
}

# Helm 3's `show crds` puts nothing between the files.
test_the_crds_can_be_joined() {
    assert_equal "$(head --quiet --lines 1 "$CHART"/crds/* | sort -u)" ---
}

test_a_digest_pins_every_container() {
    local digest
    digest=sha256:$(printf 'a%.0s' {1..64})
    assert_equal "$(helm template "$CHART" --set "image.digest=$digest,image.tag=v1" \
        --set extender.enabled=true,taint.enabled=true | grep -o 'image: .*' | sort -u)" \
        "image: \"localhost/plimsoll:v1@$digest\""
}

# A Job cannot be changed, and one whose pod gets a service mesh's sidecar never ends.
test_jobs_take_pod_metadata_and_a_new_name_with_each_change() {
    jobs_of() {
        rendered --set extender.enabled=true,taint.enabled=true,podLabels.a=b,podAnnotations.c=d "$@" |
            jq -s 'map(select(.kind == "Job"))'
    }
    assert_json "$(jobs_of)" 'map(.spec.template.metadata | .labels.a + .annotations.c) == ["bd", "bd"]'
    # shellcheck disable=SC2016
    assert_json "$(jobs_of)" --argjson next "$(jobs_of --set image.tag=next)" \
        '. + $next | map(.metadata.name) | unique | length == 4'
}

test_minimal_keeps_what_is_queried_before_ones_own_rules() {
    local rules
    rules=$(object ServiceMonitor plimsoll --set serviceMonitor.enabled=true,serviceMonitor.minimal=true \
        --set-json 'serviceMonitor.metricRelabelings=[{"action": "labeldrop", "regex": "uid"}]' |
        jq '.spec.endpoints[0].metricRelabelings')
    assert_json "$rules" 'map(.action) == ["keep", "drop", "labeldrop"]'
    refute grep -P 'plimsoll_scope_meter_info(?!\{meter=\\?"walk)' "$CHART"/files/*
    assert_json "$rules" '.[0].regex | split("|") |
        ["plimsoll_pod_limit_ratio", "plimsoll_extender_ready", "plimsoll_scope_held_bytes"] - . == []
        and all(. != "plimsoll_container_inodes")'
}

run_cases test_chart_renders_the_same_twice test_a_digest_pins_every_container \
    test_minimal_keeps_what_is_queried_before_ones_own_rules test_the_crds_can_be_joined \
    test_jobs_take_pod_metadata_and_a_new_name_with_each_change
run_cases test_chart_lints_with_each_file_of_values test_chart_names_this_release \
    test_schema_names_a_mistyped_value test_scheduler_needs_an_image \
    test_raised_requests_follow_the_clusters_api \
    test_numbers_and_maps_become_flags test_rights_follow_the_values \
    test_the_agent_takes_the_flags_that_the_chart_gives_it \
    test_monitoring_objects_carry_the_rules_and_the_dashboard
