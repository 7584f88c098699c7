#!/bin/bash
# `make release` gives the same bytes twice, and each thing that it builds does its job elsewhere.
. "$(dirname "$0")/../lib/test.sh"

VERSION=$("$PLIMSOLL" --version | cut -d ' ' -f 2)
readonly VERSION RELEASE=$ROOT/build/release
# Takes ROOT COMMAND..., and gives the command nothing else but /proc.
# shellcheck disable=SC2016
readonly IN_ROOT=(unshare --mount sh -c 'mount -t proc proc "$0/proc" && exec chroot "$0" "$@"')
readonly FIT=(fit --pod web.yaml --cluster cluster.yaml)

# unpack_command ARCHITECTURE: into $SCRATCH/root/opt.
unpack_command() {
    mkdir -p "$SCRATCH"/root/{opt,proc}
    tar -xf "$RELEASE/plimsoll-$VERSION-linux-$1.tar.gz" --strip-components 1 -C "$SCRATCH/root/opt"
}

test_the_release_builds() {
    make release
    env -C "$RELEASE" sha256sum --check --strict SHA256SUMS
    assert_equal "$(wc -l <"$RELEASE/SHA256SUMS")" 7
}

test_a_build_elsewhere_gives_the_same_bytes() {
    umask 077
    mkdir "$SCRATCH/copy"
    git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents -t "$SCRATCH/copy"
    SOURCE_DATE_EPOCH=$(git log -1 --format=%ct) CCACHE_DISABLE=1 TZ=Asia/Tokyo make -C "$SCRATCH/copy" release
    assert diff "$RELEASE/SHA256SUMS" "$SCRATCH/copy/build/release/SHA256SUMS"
}

test_the_command_needs_nothing_of_the_system() {
    unpack_command amd64
    cp tests/cli/fit/{web,cluster}.yaml "$SCRATCH/root"
    assert_contains "$("${IN_ROOT[@]}" "$SCRATCH/root" /opt/plimsoll "${FIT[@]}")" 'fits on'
    ln -s opt/plimsoll "$SCRATCH/root/kubectl_complete-plimsoll"
    assert_contains "$("${IN_ROOT[@]}" "$SCRATCH/root" /kubectl_complete-plimsoll doc)" doctor
    assert_equal "$(env -i A.B=c "$SCRATCH/root/opt/plimsoll" run --dir "$SCRATCH" --meter walk -- /bin/env)" A.B=c
}

test_the_krew_manifest_names_the_archives() {
    local uri sum program count=0
    while read -r uri sum program; do
        sha256sum --check <<<"$sum  $RELEASE/${uri##*/}"
        assert_matches "$(tar -tvf "$RELEASE/${uri##*/}" "$program")" '^-rwx'
        count=$((count + 1))
    done < <(awk '/^ *(uri|sha256|bin):/ { print $2 }' "$RELEASE/plimsoll-krew.yaml" | paste - - -)
    assert_equal "$count" 2
}

test_the_package_installs() {
    mkdir "$SCRATCH"/{usr,var}{,.work}
    # shellcheck disable=SC2016
    capture unshare --mount bash -ec 'for each in usr var; do
            mount -t overlay -o "lowerdir=/$each,upperdir=$1/$each,workdir=$1/$each.work" overlay "/$each"
        done
        dpkg --no-triggers --install "$2" && cd tests/cli/fit && /usr/bin/kubectl-plimsoll "${@:3}"' \
        - "$SCRATCH" "$RELEASE/plimsoll_${VERSION}_amd64.deb" "${FIT[@]}"
    assert_status 0
    assert_contains "$stdout" 'fits on'
}

# Each stops a writer with the probes.
test_everything_for_arm64_runs_there() {
    local layer
    unpack_command arm64
    dpkg-deb --extract "$RELEASE/plimsoll_${VERSION}_arm64.deb" "$SCRATCH/package"
    skopeo --insecure-policy --override-arch arm64 copy "oci-archive:$RELEASE/plimsoll-$VERSION-image.tar" "dir:$SCRATCH/blobs"
    layer=$(jq -r '.layers[0].digest | ltrimstr("sha256:")' "$SCRATCH/blobs/manifest.json")
    tar -xf "$SCRATCH/blobs/$layer" --one-top-level="$SCRATCH/image"

    # shellcheck disable=SC2016
    capture env GUEST_ARCH=arm64 tests/guest/guest 6.1 bash -c 'uname -m; chroot "$1/image" /usr/bin/plimsoll --version
        for program in "$1/root/opt/plimsoll" "$1/package/usr/bin/plimsoll"; do
            cd "$(mktemp -d)" && "$program" run --meter bpf --dir . --limit 4Mi -- dd if=/dev/zero of=a bs=1M count=64 2>>"$1/log"
            echo $?
        done' - "$SCRATCH"
    assert_equal "$stdout" "$(printf '%s\n' aarch64 "plimsoll $VERSION" 137 137)"
}

on_node() {
    LAB_STATE=build/labs/release tests/lab/lab "$@"
}

test_the_image_and_the_chart_enforce() {
    local digest
    digest=$(tar -xOf "$RELEASE/plimsoll-$VERSION-image.tar" index.json | jq -r '.manifests[0].digest')
    on_node up
    defer on_node down
    on_node exec ctr --namespace k8s.io images import "$RELEASE/plimsoll-$VERSION-image.tar"
    # As a pull would have left it.
    on_node exec ctr --namespace k8s.io images tag "localhost/plimsoll:$VERSION" "localhost/plimsoll@$digest"
    on_node exec helm install plimsoll "$RELEASE/plimsoll-$VERSION.tgz" --namespace plimsoll --create-namespace \
        --set "image.digest=$digest" --wait
    on_node exec kubectl run flooder --image localhost/plimsoll-test:lab --restart Never --override-type strategic \
        --overrides '{"spec": {"containers": [{"name": "flooder", "resources": {"limits": {"ephemeral-storage": "20Mi"}}}]}}' \
        -- sh -c 'flood /file 200 /dev/null; sleep 1000'
    on_node exec kubectl wait pod/flooder --for condition=plimsoll.dev/Evicted --timeout 2m

    unpack_command amd64
    on_node exec kubectl config view --flatten >"$SCRATCH/root/config"
    assert_contains "$(on_node exec "${IN_ROOT[@]}" "$SCRATCH/root" \
        /opt/plimsoll top --nodes --kubeconfig /config)" lab-node
}

deploy/install-packages.sh matrix soak
run_cases test_the_release_builds test_a_build_elsewhere_gives_the_same_bytes \
    test_the_command_needs_nothing_of_the_system test_the_krew_manifest_names_the_archives \
    test_the_package_installs test_everything_for_arm64_runs_there test_the_image_and_the_chart_enforce
