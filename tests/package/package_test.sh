#!/bin/bash
. "$(dirname "$0")/../lib/test.sh"

VERSION=$("$PLIMSOLL" --version)

test_install_gives_a_program_a_plugin_and_a_manual() {
    local stage="$SCRATCH/a stage" prefix
    prefix=$stage/opt/tools
    make --silent install DESTDIR="$stage" PREFIX=/opt/tools
    assert_equal "$(env -C / "$prefix/bin/plimsoll" --version)" "$VERSION"
    assert_equal "$(env -C / "$prefix/bin/kubectl-plimsoll" --version)" "$VERSION"

    capture env MANWIDTH=80 man --warnings --local-file "$prefix/share/man/man1/plimsoll.1"
    assert_status 0
    assert_equal "$stderr" "" "the formatter's warnings"
    assert_contains "$stdout" "plimsoll run --dir DIR"
    assert_matches "$stdout" $'--limit SIZE\n +The most space'
    assert_equal "$(sed '/Examples:/,/^$/d' <<<"$stdout" | grep '.\{81\}' || true)" "" "lines past the margin"

    make --silent uninstall DESTDIR="$stage" PREFIX=/opt/tools
    assert_equal "$(find "$stage" ! -type d)" ""
}

test_package_runs_and_names_its_libraries() {
    local package
    command -v dpkg-deb >/dev/null || skip "no dpkg-deb"
    make --silent deb
    package=build/plimsoll_${VERSION#plimsoll }_$(dpkg --print-architecture).deb
    assert_matches "$(dpkg-deb --field "$package" Depends)" 'libbpf1.*libcurl4'
    dpkg-deb --extract "$package" "$SCRATCH/root"
    assert_equal "$(env -C / "$SCRATCH/root/usr/bin/kubectl-plimsoll" --version)" "$VERSION"
    assert test -s "$SCRATCH/root/usr/share/man/man1/plimsoll.1.gz"
}

test_image_holds_only_the_program_and_its_libraries() {
    ((EUID == 0)) || skip "chroot needs root"
    tar -xOf build/image.tar layer.tar | tar -x -C "$SCRATCH"
    assert_equal "$(cd "$SCRATCH" && find . ! -type d ! -name '*.so*')" ./usr/bin/plimsoll
    assert_equal "$(chroot "$SCRATCH" /usr/bin/plimsoll --version)" "$VERSION"
}

test_image_of_a_program_with_a_loader_and_no_library_runs() {
    ((EUID == 0)) || skip "chroot needs root"
    local scheduler
    scheduler=$(PATH=$(tests/lab/kubernetes-path kube-scheduler) command -v kube-scheduler) || skip "no kube-scheduler"
    deploy/image/pack.sh "$SCRATCH/image.tar" localhost/a:1 {} "$scheduler"
    tar -xOf "$SCRATCH/image.tar" layer.tar | tar -x -C "$SCRATCH"
    assert_contains "$(chroot "$SCRATCH" /usr/bin/kube-scheduler --version)" Kubernetes
}

test_manifest_names_the_image() {
    assert_contains "$(<deploy/plimsoll.yaml)" \
        "image: $(tar -xOf build/image.tar manifest.json | jq '.[0].RepoTags[0]')"
}

test_image_is_reproducible() {
    deploy/image/pack.sh "$SCRATCH/first.tar" localhost/a:1 {} "$PLIMSOLL"
    (umask 077 && deploy/image/pack.sh "$SCRATCH/second.tar" localhost/a:1 {} "$PLIMSOLL")
    assert cmp "$SCRATCH/first.tar" "$SCRATCH/second.tar"
}

test_make_without_a_library_points_to_make_deps() {
    cp -r Makefile bpf deploy include userspace "$SCRATCH"
    capture env PKG_CONFIG_LIBDIR=/nonexistent make -C "$SCRATCH"
    assert_status 2
    assert_contains "$stderr" "run 'make deps'"
}

test_make_deps_refuses_an_unknown_purpose() {
    capture make deps ONLY=biuld
    assert_status 2
    assert_contains "$stderr" 'purpose "biuld"'
}

run_cases test_install_gives_a_program_a_plugin_and_a_manual test_package_runs_and_names_its_libraries \
    test_image_holds_only_the_program_and_its_libraries test_image_is_reproducible \
    test_image_of_a_program_with_a_loader_and_no_library_runs test_manifest_names_the_image \
    test_make_without_a_library_points_to_make_deps test_make_deps_refuses_an_unknown_purpose
