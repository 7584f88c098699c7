#!/bin/bash
# Prints the paths, within SYSROOT, of a program's loader and then of every library that it needs.
# Unlike ldd, it reads programs of any architecture.
#
#   libraries.sh PROGRAM
set -euo pipefail
shopt -s inherit_errexit
export LC_ALL=C

# Without the warnings that patched programs cause.
read_elf() {
    readelf "$@" 2>/dev/null || { echo "$2 is no program or library." >&2 && return 1; }
}

sysroot=${SYSROOT:-}
loader=$(read_elf --program-headers "$1" | sed -n 's/.*interpreter: \(.*\)]/\1/p')
[[ -n $loader ]] || exit 0
echo "$loader"
# The loader lies among the libraries, behind its link.
directory=$(dirname "$(realpath "$sysroot$loader")")
declare -A seen=([${loader##*/}]=1)

print_needs() {
    local names name
    names=$(read_elf --dynamic "$1" | sed -n 's/.*(NEEDED).*\[\(.*\)]/\1/p')
    for name in $names; do
        [[ ! -v seen[$name] ]] || continue
        seen[$name]=1
        echo "${directory#"$sysroot"}/$name"
        print_needs "$directory/$name"
    done
}

print_needs "$1"
