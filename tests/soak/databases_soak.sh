#!/bin/bash
# SQLite and PostgreSQL run into a quota, on ext4 and XFS in a guest. Each must report a full disk,
# and have every committed row once space has been freed.
. "$(dirname "$0")/../lib/test.sh"

PATH=$(pg_config --bindir):$PATH:/usr/sbin

as_postgres() {
    setpriv --reuid postgres --regid postgres --clear-groups "$@"
}

if [[ -z ${TEMPLATE:-} ]]; then
    # Emulated, this alone would take minutes.
    template=$(as_postgres mktemp --directory)
    trap 'rm -r "$template"' EXIT
    (cd / && as_postgres initdb --pgdata "$template" --wal-segsize 1 --no-sync --no-locale --auth trust >/dev/null)
    tests/guest/guest "${GUEST_KERNEL:-6.12}" env TEMPLATE="$template" VERBOSE="${VERBOSE:-}" "$TEST_FILE" "$@"
    exit
fi

# under_quota FILESYSTEM SIZE FUNCTION: runs it in a new directory that also holds 8Mi of ballast.
under_quota() {
    truncate --size 1G "$SCRATCH/disk"
    "mkfs.$1" -q "$SCRATCH/disk"
    mount -o loop "$SCRATCH/disk" /mnt
    defer umount --lazy /mnt
    install -d -o postgres /mnt/data
    cd /mnt/data || exit
    fallocate --length 8M ballast
    export -f "${3?}" as_postgres
    capture "$PLIMSOLL" run --dir . --limit "$2" --on-limit refuse --errno ENOSPC --report ../report -- bash -ec "$3"
    assert_status 0
    assert_json "$(<../report)" '.refused and (.exceeded | not)'
    echo "$stderr"
}

use_sqlite() {
    local committed=0 mode
    for mode in delete wal; do
        sqlite3 "$mode.db" "pragma journal_mode = $mode; create table t (b)" >/dev/null
        for ((committed = 0; ; committed += 50)); do
            sqlite3 "$mode.db" 'insert into t select randomblob(20000) from generate_series(1, 50)' || break
        done
        rm ballast
        sqlite3 "$mode.db" "insert into t values (1); pragma integrity_check;
            select count(*) = $committed + 1 and count(*) > 100 from t"
        rm "$mode".db*
        fallocate --length 8M ballast
    done
}

use_postgresql() {
    local committed=0
    sql() { as_postgres psql --host /tmp --no-psqlrc --quiet --tuples-only --no-align --command "$1"; }
    serve() { as_postgres pg_ctl --pgdata pg --log ../log --timeout 600 --silent --options '-k /tmp -h ""' "$@"; }

    install -o postgres -m 644 /dev/null ../log
    chmod 1777 /dev/shm
    trap 'cat ../log >&2' EXIT
    cp -a "$TEMPLATE" pg
    serve start
    sql 'create table t (n int, b text); alter table t alter b set storage plain'
    while sql "insert into t select n, repeat('x', 4000) from generate_series(1, 250) n"; do
        committed=$((committed + 250))
    done
    rm ballast
    # Without room for its write-ahead log it panics, and may have given up on recovery.
    serve restart --mode immediate 2>/dev/null
    sql "insert into t values (0, '')"
    sql "select count(*) = $committed + 1 and count(*) > 1000 from t"
    serve stop
}

assert_sqlite_recovers() {
    under_quota "$1" 16Mi use_sqlite
    assert_equal "$stdout" $'ok\n1\nok\n1'
    assert_equal "$(grep -c 'database or disk is full' <<<"$stderr")" 2
}

assert_postgresql_recovers() {
    under_quota "$1" 64Mi use_postgresql
    assert_equal "$stdout" t
    assert_contains "$stderr" 'No space left on device'
}

test_sqlite_on_ext4() { assert_sqlite_recovers ext4; }
test_sqlite_on_xfs() { assert_sqlite_recovers xfs; }
test_postgresql_on_ext4() { assert_postgresql_recovers ext4; }
test_postgresql_on_xfs() { assert_postgresql_recovers xfs; }

run_cases test_sqlite_on_ext4 test_sqlite_on_xfs test_postgresql_on_ext4 test_postgresql_on_xfs
