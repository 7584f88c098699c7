#!/bin/bash
# Turns a tree that `make install` filled into a Debian package.
#
#   deb.sh TREE VERSION OUTPUT
set -euo pipefail

tree=$(realpath "$1") version=$2 output=$3
umask 022

# dpkg-shlibdeps runs only beside a debian/control.
dependencies() (
    cd "$tree/DEBIAN"
    mkdir debian && touch debian/control
    dpkg-shlibdeps -O "$tree/usr/bin/plimsoll" | sed 's/^shlibs:Depends=//'
    rm -r debian
)

gzip -9n "$tree"/usr/share/man/man1/plimsoll.1
mkdir "$tree/DEBIAN"
depends=$(dependencies)
cat >"$tree/DEBIAN/control" <<CONTROL
Package: plimsoll
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: Plimsoll maintainers
Installed-Size: $(du -sk "$tree/usr" | cut -f1)
Depends: $depends
Section: admin
Priority: optional
Description: disk limits for pods and commands, enforced as they write
 Plimsoll counts the disk space that a Kubernetes pod or a command holds, with
 eBPF, and stops the writer at its limit. This package holds the command-line
 program, which is also a kubectl plugin.
CONTROL
dpkg-deb --root-owner-group --build "$tree" "$output"
