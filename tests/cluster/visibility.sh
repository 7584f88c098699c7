# What the tests of top, explain and the metrics share. Source it after tests/lib/cluster.sh.

. "$ROOT/tests/cluster/eviction.sh"

agent_address() {
    field "pod/$(agent_pod)" '"\(.status.podIP):9745"' --namespace plimsoll
}

# ask_agent PATH [CURL_OPTION...]: prints the body, and then the status on a line of its own.
ask_agent() {
    curl --silent --noproxy '*' --write-out '\n%{http_code}' "${@:2}" "http://$(agent_address)$1"
}

# A pod with limits of 200Mi and, on its emptyDir, 100Mi. It holds 20Mi in a file there, 30Mi in an
# unlinked one, and 5Mi in its layer.
create_builder() {
    create_hog "$1" 'hog -x /data/kept 20; hog -x /scratch 5; hog -u /data/deleted 30' \
        "$(sized 100Mi)"' | main |= limit("200Mi") | .metadata.labels.app = "builder"'
    wait_until shows "$1" ".unlinkedBytes >= 30 * $MiB and all(.scopes[]; .state == \"exact\")"
}
