#!/bin/bash
# The alert rules, on made-up series. tests/cluster/metrics_test.sh tries them on real ones.
. "$(dirname "$0")/../lib/test.sh"

readonly RULES=deploy/helm/plimsoll/files/alerts.yaml CASES=tests/cli/alert_cases.yaml

test_alerts_fire_when_they_should() {
    promtool check rules "$RULES"
    promtool test rules "$CASES"
}

test_every_alert_is_tested_and_documented() {
    local alert alerts
    mapfile -t alerts < <(sed -n 's/.*- alert: //p' "$RULES")
    assert_between "${#alerts[@]}" 1 100
    for alert in "${alerts[@]}"; do
        assert grep -qw "$alert" "$CASES"
        assert grep -qw "$alert" docs/metrics.md
    done
}

run_cases test_alerts_fire_when_they_should test_every_alert_is_tested_and_documented
