# Images that the kubelet may delete. Source it after tests/lib/cluster.sh.

# load_ballast NAME MIB: it takes twice that, since containerd keeps it packed and unpacked.
load_ballast() {
    mkdir "$SCRATCH/$1"
    head -c "$2M" /dev/urandom >"$SCRATCH/$1/ballast"
    ROOTFS=$SCRATCH/$1 deploy/image/pack.sh "$SCRATCH/$1.tar" "localhost/$1:lab" {} "$(command -v busybox)"
    lab load "$SCRATCH/$1.tar"
    rm -r "${SCRATCH:?}/$1" "$SCRATCH/$1.tar"
}

# age_images KUBELET_JSON MIB: waits until the report has that much in unused images. The lab's
# kubelet keeps images for a month, and any kubelet takes five minutes to notice one unless it restarts.
age_images() {
    sleep 1 # containerd's times are rounded up to the second
    lab configure-kubelet "$(jq '. + {imageMinimumGCAge: "1s", imageGCHighThresholdPercent: 100}' <<<"$1")"
    wait_for_field "nsr/$NODE" ".status.filesystems[0].split.unusedImages >= $(($2 << 20))" true
}
