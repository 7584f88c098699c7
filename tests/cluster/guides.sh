# Follows a guide as its reader would: runs the commands of its `console` blocks, and expects the
# output that they show. Source it after tests/lib/cluster.sh.

# enter_checkout: moves to a copy of deploy/, whose examples use the lab's busybox.
enter_checkout() {
    mkdir "$SCRATCH/bin"
    ln -s "$PLIMSOLL" "$SCRATCH/bin/plimsoll"
    PATH=$SCRATCH/bin:$PATH
    cp -r deploy "$SCRATCH"
    cd "$SCRATCH" || return
    sed -i "s|image: busybox:.*|image: $TEST_IMAGE|" deploy/examples/*.yaml
}

# split_steps GUIDE DIRECTORY: writes NUMBER.command and NUMBER.shown for each command.
split_steps() {
    awk -v directory="$2" '
        /^```/              { inside = $0 == "```console"; next }
        !inside             { next }
        sub(/^\$ /, "")     { step = sprintf("%s/%02d", directory, ++count); printf "" >(step ".shown"); more = 1 }
        more                { print >(step ".command"); more = /[\\|]$/; next }
        NF && $0 != "..."   { print >(step ".shown") }' "$1"
}

# Leaves out what differs between two runs: pods' random suffixes, figures, and the columns' widths.
mask_figures() {
    sed -E 's/-[a-z0-9]{6,10}-[a-z0-9]{5}\b/-POD/g
            s/([-+]|>=)?\b[0-9][0-9A-Za-z.:%-]*(\/s|\(disk\))?/#/g
            s/ +/  /g; s/ -( |$)/ #\1/g; s/ +/ /g; s/^ | $//g'
}

# step_works STEP: a command that shows no output must succeed. Any other must print each line shown.
step_works() {
    local output missing status=0
    output=$(bash -o pipefail "$1.command" 2>&1) || status=$?
    printf '%s\n' "$output" | tee "$1.printed"
    [[ -s $1.shown ]] || return "$status"
    missing=$(mask_figures <"$1.shown" | grep -vxFf <(mask_figures <<<"$output")) || return 0
    echo "--- but the guide shows:"$'\n'"$missing"
    return 1
}

# follow_guide NAME: repeats each step until it works, as a reader waits for pods to start.
follow_guide() {
    local steps=$SCRATCH/steps/$1 command
    mkdir -p "$steps"
    split_steps "$ROOT/docs/guides/$1.md" "$steps"
    assert test -e "$steps/01.command"
    for command in "$steps"/*.command; do
        echo "\$ $(<"$command")"
        WAIT_PAUSE=2 wait_until step_works "${command%.command}"
        cat "${command%.command}.printed"
    done
}
