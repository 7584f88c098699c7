# What the benchmarks on a cluster share. Each row is printed as it is measured.

. "$(dirname "${BASH_SOURCE[0]}")/../lib/cluster.sh"
. tests/cluster/visibility.sh

# A case's own output is hidden unless it fails.
exec 3>&1

row() {
    printf '%-52s %s\n' "$1" "$2" >&3
}

# median FILE: of its numbers.
median() {
    sort -n "$1" | awk '{ v[NR] = $1 } END { printf "%.1f", (v[int((NR + 1) / 2)] + v[int(NR / 2) + 1]) / 2 }'
}

# spread FILE DIVISOR UNIT: "median unit (lowest-highest)" of its numbers.
spread() {
    sort -n "$1" | awk -v median="$(median "$1")" -v by="$2" -v unit="$3" '{ v[NR] = $1 } END {
        printf "%.2f %s (%.2f-%.2f)", median / by, unit, v[1] / by, v[NR] / by }'
}

# ratio FILE FILE: of their medians.
ratio() {
    awk -v a="$(median "$1")" -v b="$(median "$2")" 'BEGIN { if (b > 0) printf "%.1f", a / b; else printf "-" }'
}

# status_kib PID FIELD
status_kib() {
    awk -v field="$2:" '$1 == field { print $2 }' "/proc/$1/status"
}

cpu_ns() {
    cat "/proc/$1/task/"*/schedstat | awk '{ sum += $1 } END { printf "%.0f", sum }'
}
