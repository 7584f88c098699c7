# What the benchmarks on a cluster share. Each row is printed as it is measured.

. "$(dirname "${BASH_SOURCE[0]}")/../lib/cluster.sh"
. tests/cluster/eviction.sh

# A case's own output is hidden unless it fails.
exec 3>&1

row() {
    printf '%-46s %s\n' "$1" "$2" >&3
}

# spread DIVISOR UNIT: "median (lowest-highest)" of the numbers on standard input.
spread() {
    sort -n | awk -v by="$1" -v unit="$2" '{ v[NR] = $1 / by } END {
        printf "%.2f %s (%.2f-%.2f)", (v[int((NR + 1) / 2)] + v[int(NR / 2) + 1]) / 2, unit, v[1], v[NR] }'
}

# status_kib PID FIELD
status_kib() {
    awk -v field="$2:" '$1 == field { print $2 }' "/proc/$1/status"
}
