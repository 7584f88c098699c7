#!/bin/bash
# The whole disk: its split, its growers, and acting before the kubelet. The cases share a disk, so
# they run one after another.
# shellcheck disable=SC2016 # jq filters have variables of their own
. "$(dirname "$0")/../lib/cluster.sh"
readonly KUBELET='{"evictionPressureTransitionPeriod":"1s","nodeStatusUpdateFrequency":"1s"}'
use_lab --disk-size 4G --filesystem "${FILESYSTEM:-ext4}" --kubelet "$KUBELET"
. tests/cluster/visibility.sh
. tests/cluster/images.sh
lab install
wait_for_field "nsr/$NODE" '.status.filesystems | length' 1

readonly FILLER=/var/filler

# on_host NAME: a filter for a pod with the hostPath /var/NAME at /host.
on_host() {
    echo ".spec.volumes += [{name: \"host\", hostPath: {path: \"/var/$1\", type: \"DirectoryOrCreate\"}}]"
}

node_shows() {
    "$PLIMSOLL" explain "node/$NODE" -o json | jq --exit-status "def near(\$mib): . / $MiB - \$mib | fabs < 8; ., ($1)"
}

used_bytes() {
    df --block-size 1 --output=used /var | tail -n 1
}

# Files there can go at any time.
store_bytes() {
    { du --summarize --block-size 1 /var/lib/containerd 2>/dev/null || true; } | cut -f 1
}

# says REGEX COMMAND...: a condition, for paces that a stall can upset for a moment.
says() {
    local output
    output=$("${@:2}")
    echo "$output"
    [[ $output =~ $1 ]]
}

# leave_room MIB: fills the disk to that much above the kubelet's threshold.
leave_room() {
    local threshold
    threshold=$(field "nsr/$NODE" '.status.filesystems[0].evictionThreshold.bytes')
    [[ ! -e $FILLER ]] || truncate --size 0 "$FILLER" # XFS frees an unlinked file later
    defer rm -f "$FILLER"
    sync --file-system /var # so that no space comes back later
    fallocate --length $(($(stat -f -c '%a * %S' /var) - threshold - $1 * MiB)) "$FILLER"
}

# The next case measures the disk, so their space must be back.
remove_pods() {
    kubectl delete pods --all --grace-period 1 >/dev/null
}

# Those that name a pod of this case.
warnings() {
    field events ".items | map(.message | select(contains(\"$NAMESPACE/\")))" --namespace default \
        --field-selector reason=DiskFillingUp
}

has_warning() {
    [[ $(warnings) != '[]' ]]
}

# in_background COMMAND...: until the case ends.
in_background() {
    "$@" &
    defer kill -KILL $!
}

# in_unit NAME COMMAND...: in a cgroup that is named as systemd would.
in_unit() {
    local hierarchy=/sys/fs/cgroup
    [[ -e $hierarchy/cgroup.controllers ]] || hierarchy+=/pids
    mkdir "$hierarchy/$1"
    echo "$BASHPID" >"$hierarchy/$1/cgroup.procs"
    exec "${@:2}"
}

test_every_byte_has_a_name() {
    defer remove_pods
    create_pod finished 'hog -x /out 200'
    create_hog running 'hog -x /data/kept 100; hog -u /data/deleted 30' 'empty_dir("data"; {})'
    fallocate --length 70M /var/deleted
    in_background sleep 600 3</var/deleted
    rm /var/deleted
    defer rm /var/other
    fallocate --length 150M /var/other
    wait_for_phase finished Succeeded

    local images total
    images=$(($(store_bytes) / MiB - 200))
    wait_until node_shows ".filesystems[0].split | (.runningPods | near(100)) and (.finishedPods | near(200))
        and (.deletedOpen | near(100)) and (.imagesInUse | near($images)) and .unusedImages == 0
        and .rest >= 150 * $MiB"
    total=$(node_shows '.filesystems[0].split | add' | tail -n 1)
    assert_between "$total" $(($(used_bytes) * 98 / 100)) $(($(used_bytes) * 102 / 100)) "the sum of the parts"
    wait_for_field "nsr/$NODE" ".status.filesystems[0].split.finishedPods >= 200 * $MiB" true
    assert_matches "$(ask_agent /metrics)" 'plimsoll_filesystem_used_bytes\{[^}]*part="finishedPods"\} 2[0-9]{8}'

    assert_matches "$("$PLIMSOLL" top --nodes -o wide)" 'RUNNING +FINISHED +IMAGES +UNUSED-IMAGES +DELETED-OPEN +REST.* 10[0-9.]+Mi +20[0-9.]+Mi '
    capture "$PLIMSOLL" explain "node/$NODE"
    echo "$stdout"
    assert_matches "$stdout" 'Finished pods +20[0-9.]+Mi.*sleep\([0-9]+\) +70Mi +/var/deleted'
    assert_lacks "$stdout" /data/deleted
    assert_matches "$("$PLIMSOLL" top)" 'finished +20[0-9.]+Mi .* finished .*layer/main'
    assert_contains "$("$PLIMSOLL" explain finished)" 'It has finished, and holds 200'

    kubectl delete pod --namespace plimsoll "$(agent_pod)"
    wait_until node_shows '.filesystems[0].split.finishedPods | near(200)'
    remove_pods
    wait_until node_shows '.filesystems[0].split | (.finishedPods + .runningPods | near(0))'
}

# has_written POD MIB
has_written() {
    (($(written "$1") >= $2 * MiB))
}

test_every_grower_has_a_name() {
    defer remove_pods
    leave_room 1500
    mkdir -p /var/backups/daily
    defer rm -r /var/{backups,shared,by-process}
    create_hog writer "$(await go); hog -r 12 /host/data 500" "$(on_host shared)"' | main |= limit("20Mi")'
    create_hog reader 'while :; do cat /host/data >/dev/null; sleep 1; done' "$(on_host shared)"
    kubectl wait --for condition=Ready pods --all --timeout 120s
    signal writer go
    wait_until test -s /var/shared/data # or the one warning could come without it
    in_background build/tools/hog -r 6 /var/by-process 250
    in_background in_unit backup.service bash -c \
        'for i in {1..300}; do head -c 1M /dev/zero >/var/backups/part; mv /var/backups/{part,daily/$i}; sleep 0.3; done; sleep 600'

    wait_until node_shows '.growers | map(select(.growthBytesPerSecond > 500000) | [.kind, .name, .directory])
        == [["pod", "writer", "/var/shared"], ["process", "hog", "/var"], ["unit", "backup.service", "/var/backups/daily"]]
        and (.[0] | .files[0].path == "/var/shared/data" and (.growthBytesPerSecond | near(12)))'
    wait_until says 'writer .*\+[0-9.]+Mi/s .*hostPath.*\(node\) +hog .*process.*\(node\) +backup.service .*unit' \
        "$PLIMSOLL" top -A --sort-by growth
    wait_until says "TOP-GROWER.*$NAMESPACE/writer\$" "$PLIMSOLL" top --nodes
    "$PLIMSOLL" explain "node/$NODE"

    wait_until has_warning
    warnings
    assert_matches "$(warnings)" "threshold in [0-9ms]+, .* pod $NAMESPACE/writer at .* hostPath.*process hog \(PID"

    # Only a ticket shows the names of files.
    local open
    open=$(ask_agent /metrics; ask_agent /v1/usage; warnings; kubectl get nsr -o json)
    assert_contains "$open" "kind=\"pod\",grower=\"$NAMESPACE/writer\""
    assert_lacks "$open" /var/shared
    assert_equal "$(ask_agent /v1/node-files | tail -n 1)" 401
    kubectl create serviceaccount tenant
    kubectl create rolebinding tenant --clusterrole plimsoll-viewer --serviceaccount "$NAMESPACE:tenant"
    capture "$PLIMSOLL" explain "node/$NODE" --ticket-account "$NAMESPACE/tenant"
    assert_contains "$stdout" 'may not get nodefiles.plimsoll.dev'
    assert_lacks "$stdout" /var/shared

    wait_until has_written writer 40 # twice its limit
    assert is_untouched writer
    assert_json "$(warnings)" 'length == 1'
}

has_inode_warning() {
    warnings | grep 'free inodes'
}

test_inodes_have_a_warning_too() {
    [[ ${FILESYSTEM:-ext4} == ext4 ]] || skip "XFS has inodes for longer than ten minutes"
    defer remove_pods
    create_hog toucher 'for round in $(seq 100); do
        mkdir /data/$round; (cd /data/$round; seq 1500 | xargs touch); sleep 0.3; done; sleep 1d' 'empty_dir("data"; {})'
    wait_until has_inode_warning
    assert_matches "$(has_inode_warning)" "free inodes in [0-9ms]+, losing [0-9]+ a second. Pod $NAMESPACE/toucher takes"
}

# The kubelet takes the largest pod, and counts none of its emptyDir in its message.
test_an_eviction_by_the_kubelet_is_explained() {
    defer remove_pods
    create_hog victim 'fallocate -l 300M /data/big; hog /data/done 1' 'empty_dir("data"; {})'
    wait_for_written victim 1
    wait_until shows victim ".heldBytes > 300 * $MiB"
    leave_room -300
    wait_for_phase victim Failed
    rm "$FILLER"

    assert_json "$(record victim EvictedByKubelet)" \
        ".outcome == \"evictedByKubelet\" and .totalBytes > 300 * $MiB and .filledBy == null"
    wait_for_field "nsr/$NODE" '.status.evictions[0].filledBy[0].name' fallocate
    capture "$PLIMSOLL" explain victim
    echo "$stdout"
    assert_matches "$stdout" "evicted by the kubelet.*it held 301.*emptyDir/data +301Mi.*Who filled the disk.*process fallocate"
    assert_matches "$("$PLIMSOLL" explain "node/$NODE")" 'victim +the kubelet +nodeBytes +301[0-9.]*Mi +process fallocate'
    wait_for_field "node/$NODE" .spec.taints null
}

thresholds_met() {
    field events '[.items[].count] | add // 0' --namespace default --field-selector reason=EvictionThresholdMet
}

# There is room for 13 s, and the usual wait is 15 s.
test_relief_is_in_time() {
    local before place
    defer remove_pods
    lab install --set agent.relief.enabled=true,agent.relief.interval=1s
    defer rm -r /var/shared
    create_hog large 'fallocate -l 300M /data/big; hog /data/done 1' 'empty_dir("data"; {})'
    for place in data host; do
        create_hog "in-$place" "$(await go); hog -r 60 /$place/big 3000" "empty_dir(\"data\"; {}) | $(on_host shared)"
    done
    kubectl wait --for condition=Ready pods --all --timeout 120s
    before=$(thresholds_met)

    for place in data host; do
        leave_room 800
        sleep 7 # the filler is then no part of the disk's pace, unless the agent was held up
        wait_until node_shows ".growers | all(.growthBytesPerSecond < $MiB)"
        signal "in-$place" go
        assert_evicted "in-$place" nodeBytes
        echo "$place: stopped after $(($(written "in-$place") / MiB)) MiB"
        assert_between "$(written "in-$place")" 0 $((800 * MiB)) "what the writer in $place wrote"
    done
    assert_json "$record" ".outsideBytes > 100 * $MiB"
    assert is_untouched large
    assert_equal "$(thresholds_met)" "$before"
}

# has_freed BYTES_BEFORE BYTES: the runtime removes an image's files after its entry.
has_freed() {
    assert_between $(($1 - $(store_bytes))) $(($2 * 99 / 100)) $(($2 * 102 / 100)) "what the kubelet freed"
}

# It comes last, as the kubelet deletes the lab's other images too.
test_unused_images_are_not_pressure() {
    local unused before
    create_hog writer "$(await go); hog -r 2 /data/big 50" 'empty_dir("data"; {})'
    load_ballast unused 200
    load_ballast used 10
    create_pod user '' 'main.image = "localhost/used:lab" | main.command = ["busybox", "sleep", "1000"]'
    kubectl wait --for condition=Ready pods --all --timeout 120s
    age_images "$KUBELET" 400
    leave_room 20
    wait_for_field "nsr/$NODE" ".status.filesystems[0] | .availableBytes - .evictionThreshold.bytes < 30 * $MiB
        and .headroomBytes > 400 * $MiB" true
    unused=$(field "nsr/$NODE" '.status.filesystems[0].split.unusedImages')
    before=$(store_bytes)

    signal writer go
    wait_until node_shows '.filesystems[0].split.unusedImages == 0'
    wait_for_written writer 50
    wait_until has_freed "$before" "$unused"
    refute agent_said "pod $NAMESPACE/writer: chosen for relief"
    assert is_untouched writer
    assert is_untouched user
}

run_cases test_every_byte_has_a_name test_every_grower_has_a_name test_inodes_have_a_warning_too \
    test_an_eviction_by_the_kubelet_is_explained test_relief_is_in_time \
    test_unused_images_are_not_pressure
