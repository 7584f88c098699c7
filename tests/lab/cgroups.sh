# A lab has one cgroup in each of the host's hierarchies, nested under its caller's, so that the
# caller's limits still hold. $LAB_STATE/cgroups lists them.

readonly CALLERS=plimsoll-callers

is_pure_v2() {
    [[ $(stat -f -c %T /sys/fs/cgroup) == cgroup2fs ]]
}

# Prints "DIRECTORY CONTROLLERS CGROUP" for each mounted hierarchy; v2's controllers read "unified".
hierarchies() {
    local controllers cgroup directory
    while IFS=: read -r _ controllers cgroup; do
        controllers=${controllers:-unified}
        directory=/sys/fs/cgroup/${controllers#name=}
        if is_pure_v2; then
            [[ $controllers == unified ]] || continue
            directory=/sys/fs/cgroup
        fi
        [[ ! -e $directory/cgroup.procs ]] || echo "$directory $controllers ${cgroup%/}"
    done </proc/self/cgroup
}

move_processes() {
    local pid
    for pid in $(<"$1/cgroup.procs"); do
        echo "$pid" 2>/dev/null >"$2/cgroup.procs" || true # It may have exited.
    done
}

# set_controllers CGROUP +|-
set_controllers() {
    sed -E "s/[a-z_]+/$2&/g" "$1/cgroup.controllers" >"$1/cgroup.subtree_control"
}

vacate_and_delegate() {
    mkdir -p "$1/$CALLERS"
    move_processes "$1" "$1/$CALLERS"
    set_controllers "$1" +
}

# Below the root, a v2 cgroup gives controllers to its children only while it holds no process. So
# the caller's processes wait in a leaf, under the same limits, until the last lab has gone.
borrow_controllers() {
    [[ ! -e $1/cgroup.type ]] || retry 10 vacate_and_delegate "$1"
    [[ -n $(<"$1/cgroup.subtree_control") ]] || set_controllers "$1" +
}

return_controllers() {
    [[ -d $1/$CALLERS ]] || return 0
    ! compgen -G "$1/plimsoll-lab-*" >/dev/null || return 0
    set_controllers "$1" -
    retry 10 dissolve "$1/$CALLERS"
}

dissolve() {
    move_processes "$1" "${1%/*}"
    # A cgroup that some other program has since made there keeps it, until the next lab goes.
    rmdir "$1" || compgen -G "$1/*/"
}

# Labs that share a parent take turns at changing it.
while_locked() {
    { flock 9 && "$@"; } 9</sys/fs/cgroup
}

create_cgroups() {
    local name directory controllers own parent
    name=plimsoll-lab-$(cksum <<<"$LAB_STATE" | cut -d' ' -f1)
    hierarchies >"$LAB_STATE/hierarchies"
    while read -r directory controllers own; do
        parent=$directory${own%/"$CALLERS"}
        echo "$parent/$name" >>"$LAB_STATE/cgroups"
        ! is_pure_v2 || borrow_controllers "$parent"
        # A lab whose state was deleted under it leaves these behind.
        remove_tree "$parent/$name"
        mkdir "$parent/$name"
        if [[ $controllers == *cpuset* ]]; then
            cp "$parent"/cpuset.{cpus,mems} "$parent/$name"
            echo 1 >"$parent/$name/cgroup.clone_children"
        fi
        mkdir "$parent/$name/system"
    done <"$LAB_STATE/hierarchies"
}

# join_cgroups [CHILD]
join_cgroups() {
    local cgroup
    while read -r cgroup; do
        echo 0 >"$cgroup/${1:-}/cgroup.procs"
    done <"$LAB_STATE/cgroups"
}

remove_tree() {
    [[ -d $1 ]] || return 0
    # A frozen process does not die.
    find "$1" -name freezer.state -exec sh -c 'for state; do echo THAWED >"$state"; done' sh {} +
    find "$1" -depth -type d -exec rmdir {} +
}

remove_trees() {
    local cgroup status=0
    while read -r cgroup; do
        remove_tree "$cgroup" || status=1
    done <"$LAB_STATE/cgroups"
    return "$status"
}

remove_cgroups() {
    [[ -e $LAB_STATE/cgroups ]] || return 0
    retry 120 remove_trees
    ! is_pure_v2 || while_locked return_controllers "$(dirname "$(<"$LAB_STATE/cgroups")")"
    rm "$LAB_STATE/cgroups"
}

# In the lab's namespaces: mounts the same hierarchies again, now rooted at the lab's cgroups.
mount_cgroups() {
    local directory controllers controller
    if grep -q '^/sys/fs/cgroup ' "$LAB_STATE/hierarchies"; then
        mount -t cgroup2 cgroup2 /sys/fs/cgroup
        set_controllers /sys/fs/cgroup +
        return
    fi
    mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
    while read -r directory controllers _; do
        mkdir "$directory"
        case $controllers in
        unified) mount -t cgroup2 cgroup2 "$directory" ;;
        name=*) mount -t cgroup -o "none,$controllers" cgroup "$directory" ;;
        *) mount -t cgroup -o "$controllers" cgroup "$directory" ;;
        esac
        [[ $controllers != *,* ]] || for controller in ${controllers//,/ }; do
            ln -s "$controllers" "/sys/fs/cgroup/$controller"
        done
    done <"$LAB_STATE/hierarchies"
}

# An emulated node that gets under half a core spends it all on its own upkeep. So its lab goes
# before its neighbours, unless the caller has asked for a low priority.
favour_lab() {
    local cgroup
    (($(nice) <= 0)) || return 0
    while read -r cgroup; do
        [[ ! -e $cgroup/cpu.shares ]] || echo 4096 >"$cgroup/cpu.shares"
        [[ ! -e $cgroup/cpu.weight ]] || echo 400 >"$cgroup/cpu.weight"
    done <"$LAB_STATE/cgroups"
}
