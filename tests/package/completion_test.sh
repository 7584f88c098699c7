#!/bin/bash
. "$(dirname "$0")/../lib/test.sh"

export KUBECONFIG=/nonexistent
unset KUBERNETES_SERVICE_HOST

# candidates WORD...: with the last line, which tells the shell what else to offer.
candidates() {
    "$PLIMSOLL" __complete "$@" | cut -f 1 | paste -sd ' '
}

test_every_command_and_flag_is_offered() {
    local command
    assert_equal "$("$PLIMSOLL" __complete '' | cut -sf 1)" \
        "$("$PLIMSOLL" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p')"
    for command in $("$PLIMSOLL" __complete '' | cut -sf 1); do
        assert_equal "$("$PLIMSOLL" __complete "$command" -- | cut -sf 1)" \
            "$("$PLIMSOLL" "$command" --help | sed -nE 's/^  (-., |    )(--[a-z0-9-]+).*/\2/p')" "$command"
    done
}

test_candidates_follow_the_place_on_the_line() {
    assert_equal "$(candidates help ex)" 'explain extender :4'
    assert_equal "$(candidates top --sort-by g)" 'growth :4'
    assert_equal "$(candidates top --sort-by=g)" 'growth :4'
    assert_equal "$(candidates top --mistake -Awo j)" 'json :4'
    assert_equal "$(candidates top -l -o --wat)" '--watch :4'
    assert_equal "$(candidates top -n '')" ':4' 'without a cluster'
    assert_equal "$(candidates explain --files=f)" 'false :4'
    assert_equal "$(candidates completion '')" 'bash zsh fish :4'
    assert_equal "$(candidates fit -f '')" ':0'
    assert_equal "$(candidates run --dir '')" ':16'
    assert_equal "$(candidates run --dir . make --li)" ':0'
    assert_equal "$(candidates mistake --)" ':4'
}

test_completing_runs_nothing() {
    assert_equal "$(candidates run --dir "$SCRATCH" --meter walk -- touch "$SCRATCH/ran" '')" ':0'
    refute test -e "$SCRATCH/ran"
}

last_line() {
    tmux -S "$SCRATCH/tmux" capture-pane -p | grep . | tail -n 1
}

# completes TYPED RESULT: the mark shows whether a space was added.
completes() {
    tmux -S "$SCRATCH/tmux" send-keys C-e C-u "$1" Tab @
    WAIT_PAUSE=0.1 wait_until prints "> $2@" last_line
}

# start_shell COMMAND: in a terminal, with what `make install` put in ~/usr.
start_shell() {
    local path
    path=$(tests/lab/kubernetes-path kubectl) || skip "no kubectl"
    hash tmux "${1%% *}" || skip "no tmux, or no ${1%% *}"
    cp -a "$INSTALLED" "$SCRATCH/usr"
    mkdir "$SCRATCH/my dir"
    touch "$SCRATCH/my file"
    echo 'contexts: [{name: "arn:aws:eks:prod"}]' >"$SCRATCH/config"
    HOME=$SCRATCH XDG_DATA_DIRS=$SCRATCH/usr/share XDG_CONFIG_HOME='' XDG_DATA_HOME='' PATH=$SCRATCH/usr/bin:$path \
        SHELL=/bin/sh tmux -S "$SCRATCH/tmux" new-session -d -x 200 -c "$SCRATCH" "$1"
    defer tmux -S "$SCRATCH/tmux" kill-server
    wait_until prints '>' last_line
}

check_shell() {
    completes 'plimsoll doct' 'plimsoll doctor '
    completes 'plimsoll top --sor' 'plimsoll top --sort-by '
    completes 'plimsoll top -o j' 'plimsoll top -o json '
    completes 'plimsoll top --sort-by=gr' 'plimsoll top --sort-by=growth '
    completes 'plimsoll run --dir my' 'plimsoll run --dir my\ dir/'
    completes 'plimsoll fit --pod=conf' 'plimsoll fit --pod=config '
    completes 'plimsoll top --kubeconfig ~/config --context arn:a' \
        'plimsoll top --kubeconfig ~/config --context arn:aws:eks:prod '
    completes 'kubectl plimsoll doct' 'kubectl plimsoll doctor '
    completes 'kubectl plimsoll top --sort-by gr' 'kubectl plimsoll top --sort-by growth '
    completes 'kubectl plimsoll top --sor' 'kubectl plimsoll top --sort-by '
}

test_bash() {
    echo '. /usr/share/bash-completion/bash_completion; . <(kubectl completion bash); PS1="> "' >"$SCRATCH/rc"
    start_shell 'bash --rcfile rc'
    check_shell
}

test_zsh() {
    echo 'fpath+=(~/usr/share/zsh/site-functions); autoload compinit; compinit -u; bindkey -e
        . <(kubectl completion zsh); PS1="> "' >"$SCRATCH/.zshrc"
    start_shell 'zsh --no-globalrcs'
    check_shell
}

test_fish() {
    mkdir -p "$SCRATCH/.local/share/fish/generated_completions" # Or it parses every man page.
    echo 'kubectl completion fish | source; set fish_autosuggestion_enabled 0
        function fish_prompt; echo "> "; end' >"$SCRATCH/rc"
    start_shell 'fish -C "source rc"'
    check_shell
}

INSTALLED=build/installed-for-completion
MAKEFLAGS='' make --silent install PREFIX=$INSTALLED
run_side_by_side test_every_command_and_flag_is_offered test_candidates_follow_the_place_on_the_line \
    test_completing_runs_nothing test_bash test_zsh test_fish
