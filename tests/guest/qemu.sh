# What every guest shares.
# shellcheck disable=SC2034

# Emulated, since build machines are guests themselves and nested KVM hangs on some of them. With a
# thread for each CPU, QEMU can run a stale int3 while a probe is attached, and the guest panics.
readonly QEMU_OPTIONS=(-accel 'tcg,thread=single' -nodefaults -display none -no-reboot)
readonly KERNEL_OPTIONS='quiet panic=-1 oops=panic mitigations=off cryptomgr.notests no_timer_check'

# release_of KERNEL, which is a directory from fetch-kernel.
release_of() {
    ls "$1/lib/modules"
}

# make_initrd FILE KERNEL INIT MODULE...: /modules holds the modules, in the order to load.
make_initrd() {
    local stage=$1.d module count=100
    mkdir -p "$stage"/{bin,modules}
    cp "$2/bin/busybox" "$stage/bin"
    cp "$3" "$stage/init"
    modprobe --dirname "$2" --set-version "$(release_of "$2")" --show-depends --all "${@:4}" |
        awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
        count=$((count + 1))
        xz --decompress --stdout --force "$module" >"$stage/modules/$count.ko"
    done
    (cd "$stage" && find . | cpio --quiet --create --format newc) >"$1"
    rm -r "$stage"
}
