#!/bin/bash
# Turns a tree that `make install` filled into a Debian package.
#
#   deb.sh TREE NATIVE_PROGRAM VERSION ARCHITECTURE OUTPUT
#
# NATIVE_PROGRAM tells the dependencies, which are the same on every architecture.
set -euo pipefail

tree=$(realpath "$1") native=$(realpath "$2") version=$3 architecture=$4 output=$5
umask 022

# dpkg-shlibdeps runs only beside a debian/control.
dependencies() (
    cd "$tree/DEBIAN"
    mkdir debian && touch debian/control
    dpkg-shlibdeps -O "$native" | sed 's/^shlibs:Depends=//'
    rm -r debian
)

gzip -9n "$tree"/usr/share/man/man1/plimsoll.1
mkdir "$tree/DEBIAN"
depends=$(dependencies)
cat >"$tree/DEBIAN/control" <<CONTROL
Package: plimsoll
Version: $version
Architecture: $architecture
Maintainer: Plimsoll maintainers
Installed-Size: $(find "$tree/usr" -type f -printf '%s\n' | awk '{ kib += int($1 / 1024) + 1 } END { print kib }')
Depends: $depends
Section: admin
Priority: optional
Description: disk limits for pods and commands, enforced as they write
 Plimsoll counts the disk space that a Kubernetes pod or a command holds, with
 eBPF, and stops the writer at its limit. This package holds the command-line
 program, which is also a kubectl plugin.
CONTROL
dpkg-deb --root-owner-group --build "$tree" "$output"
