# Named background processes inside the lab. Each logs to $LAB_STATE/log/NAME.log.

readonly SERVICES=/run/lab/services

# spawn_service NAME COMMAND...
spawn_service() {
    mkdir -p "$SERVICES"
    [[ ! -e $SERVICES/$1.command ]] || stop_service "$1"
    printf '%s\0' "${@:2}" >"$SERVICES/$1.command"
    launch_service "$1"
}

require_service() {
    [[ -e $SERVICES/$1.command ]] || die "no service is named $1"
}

service_pid() {
    require_service "$1"
    cat "$SERVICES/$1.pid"
}

launch_service() {
    local command
    require_service "$1"
    [[ ! -e $SERVICES/$1.pid ]] || return 0
    mapfile -d '' command <"$SERVICES/$1.command"
    # The subshell leaves the process to PID 1, which reaps it.
    (
        setsid "${command[@]}" </dev/null >>"$LAB_STATE/log/$1.log" 2>&1 &
        echo $! >"$SERVICES/$1.pid"
    )
}

await_service() {
    case $1 in
    apiserver) retry 180 kubectl get --raw /readyz ;;
    containerd) retry 60 ctr --connect-timeout 1s version ;;
    kubelet) retry 120 busybox wget -qO- http://127.0.0.1:10248/healthz ;;
    esac
}

start_service() {
    launch_service "$1"
    await_service "$1"
}

# SIGKILL, because a graceful API server waits a minute for its watches.
stop_service() {
    local pid
    require_service "$1"
    [[ -e $SERVICES/$1.pid ]] || return 0
    pid=$(service_pid "$1")
    kill -KILL "$pid" 2>/dev/null || true
    retry 60 test ! -e "/proc/$pid"
    rm "$SERVICES/$1.pid"
}

restart_service() {
    stop_service "$1"
    start_service "$1"
}
