# The lab's second node: an emulated Debian 13 with systemd, pure cgroup v2, the systemd driver and
# AppArmor. The environment chooses its stack; see the usage of `lab`.

. "$ROOT/tests/guest/debian.sh"
. "$ROOT/tests/guest/qemu.sh"

readonly GUEST=guest-node GUEST_IP=10.201.0.2 GATEWAY_IP=10.201.0.1 GUEST_PODS=10.245.0.0/24
readonly GUEST_DISK=$LAB_STATE/guest.disk GUEST_ROOT=/run/lab/guest
readonly GUEST_FILESYSTEM=${GUEST_FILESYSTEM:-ext4}
readonly GUEST_PACKAGES=(apparmor base-files base-passwd bash containerd containernetworking-plugins
    coreutils crun dash dbus diffutils findutils grep iproute2 kmod libc-bin mount procps runc sed
    systemd systemd-sysv util-linux)

# No maintainer script runs, so this does the little that the node needs of them.
make_debian_13() {
    make_merged_usr "$1"
    unpack "$1" trixie/amd64 --with-dependencies "${GUEST_PACKAGES[@]}"
    cp "$1/usr/share/base-passwd/passwd.master" "$1/etc/passwd"
    cp "$1/usr/share/base-passwd/group.master" "$1/etc/group"
    chroot "$1" systemd-sysusers 2>/dev/null
    # Desktop programs' profiles take minutes to compile under emulation.
    find "$1/etc/apparmor.d" -maxdepth 1 -type f ! -name runc ! -name crun -delete
}

make_containerd_2() {
    unpack "$1" forky/amd64 containerd runc
}

# Sets the paths of the guest's parts. The first call downloads them, so it is made outside the lab.
find_guest_parts() {
    guest_system=$(cached debian-13 make_debian_13)
    guest_kernel=$("$ROOT/tests/guest/fetch-kernel" "${GUEST_KERNEL:-6.12}")
    guest_upgrades=''
    [[ ${GUEST_CONTAINERD:-1.7} != 2 ]] || guest_upgrades=$(cached containerd-2 make_containerd_2)
    guest_path=$PATH
    [[ -z ${GUEST_KUBELET:-} ]] || guest_path=$(K8S_RELEASE=$GUEST_KUBELET "$ROOT/tests/lab/kubernetes-path" kubelet)
}

# put PATH [MODE]: from stdin, into the guest's disk.
put() {
    install -D -m "${2:-644}" /dev/stdin "$GUEST_ROOT$1"
}

add_system() {
    cp -a "$guest_kernel/usr/lib/modules" "$GUEST_ROOT/usr/lib"
    cp -r "$ROOT/tests/lab/guest-files/." "$GUEST_ROOT"
    put /etc/hostname <<<"$GUEST"
    openssl rand -hex 16 | put /etc/machine-id
    printf '%s\n' "GUEST_IP=$GUEST_IP" "GATEWAY_IP=$GATEWAY_IP" "KUBECONFIG=/etc/kubernetes/$GUEST.conf" |
        put /etc/default/lab
    ln -s /dev/null "$GUEST_ROOT/etc/systemd/system/ldconfig.service"
    ln -s /dev/null "$GUEST_ROOT/etc/systemd/system/systemd-journal-catalog-update.service"
}

add_runtime() {
    [[ -z $guest_upgrades ]] || cp -a "$guest_upgrades/usr" "$GUEST_ROOT"
    sed "s/@RUNTIME@/${GUEST_RUNTIME:-runc}/" "$ROOT/tests/lab/config/guest-containerd.toml" |
        put /etc/containerd/config.toml
    jq --arg pods "$GUEST_PODS" '.plugins[0].ipam.subnet = $pods' "$ROOT/tests/lab/config/network.conflist" |
        put /etc/cni/net.d/lab.conflist
}

# With this machine's containerd, since the emulated one is many times slower.
add_images() {
    local -x CONTAINERD_ADDRESS=/run/lab/import/socket
    spawn_service import containerd --config "$ROOT/tests/lab/config/import-containerd.toml" \
        --root "$GUEST_ROOT/var/lib/containerd" --state /run/lab/import --address "$CONTAINERD_ADDRESS"
    await_service containerd
    import_images "$ROOT"/build/{image.tar,test-images/*.tar}
    stop_service import
    cksum "$ROOT"/build/{image.tar,test-images/*.tar} | cut -d' ' -f1 >/run/lab/guest-images
}

# As under kubeadm, it serves with a certificate that it signs itself.
add_kubelet() {
    local pki=/etc/kubernetes
    issue "$GUEST" "/O=system:nodes/CN=system:node:$GUEST"
    install -D -m 600 -t "$GUEST_ROOT$pki" "$PKI/$GUEST".{crt,key} "$PKI/ca.crt"
    sed "s|$PKI|$pki|g" "$PKI/$GUEST.conf" | put "$pki/$GUEST.conf" 600
    put /usr/bin/kubelet 755 <"$(PATH=$guest_path command -v kubelet)"
    put /var/lib/kubelet/config.yaml <"$ROOT/tests/lab/config/guest-kubelet.json"
}

create_guest_disk() {
    rm -f "$GUEST_DISK"
    if [[ $GUEST_FILESYSTEM == xfs ]]; then
        mkfs.xfs -q -d "file,name=$GUEST_DISK,size=8g"
        mount -o loop,X-mount.mkdir "$GUEST_DISK" "$GUEST_ROOT"
        cp -a "$guest_system/." "$GUEST_ROOT"
    else
        mkfs.ext4 -q -m 0 -E lazy_itable_init=1,lazy_journal_init=1 -d "$guest_system" "$GUEST_DISK" 8G >/dev/null
        mount -o loop,noinit_itable,X-mount.mkdir "$GUEST_DISK" "$GUEST_ROOT"
    fi
    add_system
    add_runtime
    add_images
    add_kubelet
    umount "$GUEST_ROOT"
}

create_guest_link() {
    [[ ! -e /sys/class/net/guest ]] || return 0
    ip tuntap add guest mode tap
    ip address add "$GATEWAY_IP/24" dev guest
    ip link set guest up
    ip route add "$GUEST_PODS" via "$GUEST_IP"
}

boot_guest() {
    find_guest_parts
    create_guest_disk
    create_guest_link
    make_initrd /run/lab/initrd "$guest_kernel" "$ROOT/tests/guest/disk-init" \
        virtio_pci virtio_blk virtio_net crc32c "$GUEST_FILESYSTEM"
    # Ahead of the tests, whose polling would starve the node that they wait for.
    spawn_service guest nice -n -15 qemu-system-x86_64 "${QEMU_OPTIONS[@]}" -m 3G \
        -serial "file:$LAB_STATE/log/guest-console.log" \
        -kernel "$guest_kernel/vmlinuz" -initrd /run/lab/initrd \
        -append "console=ttyS0 $KERNEL_OPTIONS systemd.unit=lab.target systemd.show_status=1" \
        -drive "file=$GUEST_DISK,format=raw,if=virtio,cache=unsafe,discard=unmap" \
        -netdev tap,id=lab,ifname=guest,script=no,downscript=no -device virtio-net-pci,netdev=lab,romfile=
}

has_guest() {
    [[ -e $SERVICES/guest.pid ]]
}

guest_has_joined_or_died() {
    ! kill -0 "$(service_pid guest)" || node_takes_pods "$GUEST"
}

await_guest() {
    RETRY_PAUSE=2 retry 900 guest_has_joined_or_died
    node_takes_pods "$GUEST" >/dev/null || die "the guest died: see $LAB_STATE/log/guest*.log"
}

remove_guest() {
    stop_service guest
    kubectl delete node "$GUEST" --ignore-not-found >/dev/null
    kubectl delete pods --all-namespaces --field-selector "spec.nodeName=$GUEST" --force &>/dev/null
    rm -f "$GUEST_DISK"
}

# on_guest COMMAND...: its stderr is mixed into its stdout.
on_guest() {
    local output
    output=$({ echo "${*@Q}" && { [[ -t 0 ]] || cat; }; } | busybox nc "$GUEST_IP" 2323) || true
    [[ $output =~ exit\ ([0-9]+)$ ]] || die "the guest did not answer: $output"
    printf '%s' "${output%$'\n'exit *}"
    return "${BASH_REMATCH[1]}"
}

load_guest_images() {
    local archive checksum
    for archive; do
        checksum=$(cksum <"$archive" | cut -d' ' -f1)
        ! grep -qx "$checksum" /run/lab/guest-images || continue
        on_guest ctr --namespace k8s.io images import - <"$archive" >/dev/null
        echo "$checksum" >>/run/lab/guest-images
    done
}
