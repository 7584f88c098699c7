#!/bin/bash
# What every command owes to someone who types it for the first time.
. "$(dirname "$0")/../lib/test.sh"

# A command that wrongly accepts its arguments must not find a real cluster.
export KUBECONFIG=/nonexistent
unset KUBERNETES_SERVICE_HOST

commands() {
    "$PLIMSOLL" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p'
}

# flags_of COMMAND [VALUE_NAME]
flags_of() {
    "$PLIMSOLL" "$1" --help | sed -nE "s/^  (-., |    )(--[a-z-]+)${2:+ $2}( .*)?$/\2/p"
}

# refuses MESSAGE ARGUMENT...
refuses() {
    capture timeout 60 "$PLIMSOLL" "${@:2}"
    assert_status 2
    assert_contains "$stderr" "$1" "${*:2}"
    assert_equal "$stdout" ''
}

test_every_command_has_help_with_examples() {
    local command flag examples
    for command in agent controller doctor explain extender fit run top; do
        assert_contains "$(commands)" "$command"
    done
    for command in $(commands); do
        capture "$PLIMSOLL" "$command" --help
        assert_status 0
        assert_matches "$stdout" "^Usage: plimsoll $command"
        examples=$(sed -n '/^Examples:/,$p' <<<"$stdout" | grep -oP "plimsoll $command\b((?! -- )[^|#])*")
        for flag in $(grep -oP ' \K--[a-z][a-z-]+' <<<"$examples" || true); do
            assert_contains "$(flags_of "$command") " "$flag" "an example of $command"
        done
        assert_equal "$("$PLIMSOLL" help "$command")" "$stdout"
        assert grep -q "\`plimsoll $command" docs/commands.md
    done
}

test_version() {
    assert_matches "$("$PLIMSOLL" --version)" '^plimsoll [0-9]+\.[0-9]+\.[0-9]+$'
}

test_a_mistyped_flag_gets_its_spelling() {
    local command flag
    for command in $(commands); do
        for flag in $(flags_of "$command" | grep -vx -- --help); do
            refuses "unknown flag ${flag}q: did you mean $flag" "$command" "${flag}q"
        done
    done
    refuses 'did you mean --namespace?' top --namepsace ci
    refuses 'did you mean "explain"?' expalin
    refuses '"yaml" is not one of: table, wide, json' top -o yaml
}

test_short_flags_combine() {
    refuses '"yaml" is not one of' top -Awoyaml
    refuses '"yaml" is not one of' top -Awo yaml
    refuses 'does not go with --watch' top --files -Aw
    refuses 'unknown flag -q in -Aq' top -Aq
}

test_a_mistyped_size_gets_its_spelling() {
    local command flag tried=0
    for command in $(commands); do
        for flag in $(flags_of "$command" SIZE); do
            refuses '"100MB"' "$command" "$flag" 100MB
            assert_matches "$stderr" "$flag: .*100Mi?\b"
            refuses 1Gi "$command" "$flag=1gi"
            tried=$((tried + 1))
        done
    done
    assert_between "$tried" 3 100 "flags that take a size"
}

test_top_and_explain_refuse_what_makes_no_sense() {
    refuses 'give one of' top --files --nodes
    refuses 'does not go with --watch' top --files -w
    refuses 'is not a label selector' top -l 'app in (a'
    refuses 'choose several pods with -l' top one two
    refuses '100ms or more' top --interval 0s
    refuses 'NAMESPACE/NAME' top --ticket-account viewer
    refuses 'neither --kubeconfig nor --context' top --local --context prod
    refuses 'name one pod' explain
    refuses 'its namespace goes after -n' explain ci/build-7
    refuses 'its namespace goes after -n' top ci/build-7
    refuses 'labels go after -l' top app=web
    refuses "$SCRATCH/none" explain pod build-7 --kubeconfig "$SCRATCH/none"
    refuses 'does not go with a cluster' doctor --dir . --agent-namespace storage
}

run_side_by_side test_every_command_has_help_with_examples test_version \
    test_a_mistyped_flag_gets_its_spelling test_a_mistyped_size_gets_its_spelling \
    test_short_flags_combine test_top_and_explain_refuse_what_makes_no_sense
