/* A quota, as a program meets it. The hooks load only in guests. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "kernel/files.h"
#include "kernel/holds.h"
#include "kernel/truth.h"
#include "kernel/ways.h"

#define MIB PL_MIB
#define BLOCK 4096
#define QUOTA (4 * MIB)
/* More than directories and extent trees take here. */
#define METADATA (64 * PL_KIB)

#define assert_fails(call, error) assert_int_equal((call) < 0 ? errno : 0, error)

static void arm(struct site *site)
{
    site_count(site);
    site_quota(site, (struct pl_quota){ EDQUOT, QUOTA, PL_UNLIMITED, PL_UNLIMITED });
}

static int64_t allocated_bytes(int fd)
{
    struct stat status;
    assert_ok(fstat(fd, &status));
    return status.st_blocks * 512;
}

static void make_source(const struct site *site)
{
    const char *directory = site->layout.overlay ? "../image/lower" : "..";
    assert_ok(shell("test -e %s/source || head -c %d /dev/zero >%s/source", directory,
                    WAY_BYTES_MAX, directory));
    open_source(site->layout.overlay ? "lower/source" : "../source");
}

static void expect(const struct way *way, int fd, int64_t offset, int64_t bytes, int64_t wanted)
{
    int64_t result = add_by(way, fd, offset, bytes);
    if (result != wanted)
        fail_msg("%s of %ld bytes at %ld gave %ld, not %ld", way->name, bytes, offset, result,
                 wanted);
}

/* To the last block, with the meter's threads stopped. */
static void fill_by(const struct site *site, const struct way *way)
{
    int fd = open_file("file");
    int64_t size = 0;
    if (!way->is_piped)
        expect(way, fd, 0, QUOTA + BLOCK, -EDQUOT);
    for (int64_t step = MIB; step >= BLOCK; step /= 16)
        while (size <= QUOTA && add_by(way, fd, size, step) == step)
            size += step;
    expect(way, fd, size, BLOCK, -EDQUOT);

    /* A walk cannot tell what was kept from XFS's speculation. */
    int64_t held = way->leaves_size ? QUOTA : measure_truth(site, NULL, 0).bytes;
    if (held > QUOTA + BLOCK || held <= QUOTA - BLOCK || size > QUOTA || size < QUOTA - METADATA)
        fail_msg("%s was refused with %ld bytes in its file, and %ld in all", way->name, size,
                 held);
    expect(way, fd, 0, MIB, MIB);
    assert_ok(close(fd) | unlink("file"));
}

static int fill_in_every_way(void *context)
{
    const struct site *site = context;
    for (size_t i = 0; i < way_count; i++)
        if (!ways[i].clones || site_is_xfs(site))
            fill_by(site, &ways[i]);
    return 0;
}

static void every_call_stops_at_the_quota(void **state)
{
    struct site *site = *state;
    make_source(site);
    arm(site);
    site_pause_meter(site);
    assert_int_equal(site_run(site, fill_in_every_way, site), 0);
    site_resume_meter(site);

    struct pl_group_reading reading = pl_group_read(site->group);
    assert_true(reading.refused_writes >= (int64_t)way_count && !reading.fired);
    assert_in_range(reading.peak_bytes, QUOTA - METADATA, QUOTA + BLOCK);
}

/* Returns how much it wrote before it was refused. */
static int64_t fill(int fd, int64_t offset, int64_t step)
{
    int64_t done = 0;
    while (done <= 2 * QUOTA && add_by(&ways[0], fd, offset + done, step) == step)
        done += step;
    assert_int_equal(errno, EDQUOT);
    return done;
}

static void assert_has_room(int fd, int64_t offset, int64_t room)
{
    assert_in_range(fill(fd, offset, 4 * BLOCK), pl_max(0, room - METADATA), room);
}

static int use_a_full_scope(void *unused)
{
    char byte;
    int full = open_file("full"), other = open_file("other");
    assert_has_room(full, 0, QUOTA);
    fill(full, lseek(full, 0, SEEK_END), 1000);

    assert_int_equal(pread(full, &byte, 1, 0), 1);
    write_at(full, 100, MIB);
    assert_ok(fsync(full) | fallocate(full, 0, 0, MIB) | rename("full", "renamed"));
    assert_fails(write(other, "x", 1), EDQUOT);

    int ends[2];
    assert_ok(pipe(ends) ?: close(ends[1]));
    assert_int_equal(splice(ends[0], NULL, other, NULL, MIB, 0), 0);

    assert_ok(fallocate(full, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, MIB, MIB));
    assert_has_room(other, 0, MIB);
    assert_int_equal(add_by(&ways[0], full, MIB, MIB / 2), -EDQUOT);
    assert_ok(ftruncate(other, 0));
    write_at(full, MIB, MIB / 2);
    assert_ok(close(full) | unlink("renamed"));
    assert_has_room(other, 0, QUOTA);
    return 0;
}

static void all_but_growth_works_at_the_quota(void **state)
{
    arm(*state);
    assert_int_equal(site_run(*state, use_a_full_scope, NULL), 0);
}

static int fill_holes(void *unused)
{
    int fd = open_file("sparse");
    assert_ok(ftruncate(fd, 100 * PL_GIB));
    assert_int_equal(add_by(&ways[0], fd, PL_GIB, 2 * QUOTA), -EDQUOT);
    assert_has_room(fd, PL_GIB, QUOTA);

    /* A tree of several levels, with an extent and a hole in turn. */
    assert_ok(ftruncate(fd, 0) | ftruncate(fd, PL_GIB));
    int64_t count = 0;
    while (count < QUOTA / BLOCK && add_by(&ways[0], fd, 2 * count * BLOCK, BLOCK) == BLOCK)
        count++;
    assert_in_range(count, (QUOTA - METADATA) / BLOCK, QUOTA / BLOCK);
    for (int64_t i = 0; i < count; i += 7) {
        assert_int_equal(add_by(&ways[0], fd, 2 * i * BLOCK, BLOCK), BLOCK);
        assert_int_equal(add_by(&ways[0], fd, (2 * i + 1) * BLOCK, BLOCK), -EDQUOT);
    }
    return 0;
}

static void writing_into_a_hole_is_growth(void **state)
{
    arm(*state);
    assert_int_equal(site_run(*state, fill_holes, NULL), 0);
}

static int write_into_kept_blocks(void *unused)
{
    int old = open_file("old"), sparse = open_file("sparse");
    assert_ok(ftruncate(sparse, MIB) | fallocate(sparse, FALLOC_FL_KEEP_SIZE, MIB, MIB));
    assert_has_room(open_file("rest"), 0, QUOTA - 2 * MIB);

    assert_int_equal(fill(sparse, MIB, MIB / 4), MIB);
    assert_int_equal(fill(old, 0, MIB / 4), MIB);
    return 0;
}

static void what_fallocate_has_kept_can_be_written(void **state)
{
    assert_ok(shell("touch old && fallocate --keep-size --length 1M old"));
    drop_cached_files(".");
    arm(*state);
    assert_int_equal(site_run(*state, write_into_kept_blocks, NULL), 0);
}

static int clone_sparse_files(void *unused)
{
    assert_ok(shell("truncate -s 1G ../sparse && head -c 3M /dev/zero >>../sparse && "
                    "fallocate -l 64M ../unwritten"));
    assert_ok(shell("cp --reflink=always ../sparse ../unwritten ."));
    return shell("cp --reflink=always ../sparse again 2>&1 | grep -q 'quota exceeded'");
}

static void a_clone_counts_its_data_alone(void **state)
{
    arm(*state);
    assert_int_equal(site_run(*state, clone_sparse_files, NULL), 0);
}

static int copy_up(void *unused)
{
    assert_fails(open("lower/large0", O_WRONLY), EDQUOT);
    assert_fails(chmod("lower/large0", 0600), EDQUOT);
    assert_ok(close(open("lower/large1", O_WRONLY | O_TRUNC)) | unlink("lower/large0"));
    assert_ok(close(open("lower/sparse", O_WRONLY)) | close(open("lower/fits", O_WRONLY)));
    assert_ok(chmod("lower/unwritten", 0600));
    return 0;
}

static void a_copy_up_is_refused_if_it_does_not_fit(void **state)
{
    make_files("../image/lower/large", 2, QUOTA + MIB);
    make_file("../image/lower/fits", QUOTA - MIB);
    assert_ok(shell("truncate -s 1G ../image/lower/sparse && echo >>../image/lower/sparse"));
    assert_ok(shell("fallocate -l 64M ../image/lower/unwritten && sync -f ../image"));
    arm(*state);
    assert_int_equal(site_run(*state, copy_up, NULL), 0);
    assert_in_range(site_usage(*state).peak_bytes, QUOTA - MIB, QUOTA);
}

static int write_beside_held_files(void *unused)
{
    for (enum holder holder = 0; holder < HOLDER_COUNT; holder++) {
        struct file_hold hold;
        int hidden = open_file("hidden"), fd = open(".", O_RDWR | O_TMPFILE, 0600);
        append(hidden, 3 * MIB);
        assert_ok(unlink("hidden"));
        hold_file(&hold, hidden, holder);
        assert_has_room(fd, 0, MIB);
        let_go_of_file(&hold);
        assert_ok(ftruncate(fd, 0));
        assert_has_room(fd, 0, QUOTA);
        assert_ok(close(fd));
    }
    return 0;
}

static void unlinked_files_count_while_they_are_held(void **state)
{
    arm(*state);
    site_pause_meter(*state);
    assert_int_equal(site_run(*state, write_beside_held_files, NULL), 0);
}

static int copy_side_by_side(void *unused)
{
    return shell("for i in 1 2 3 4; do cp ../large $i 2>/dev/null & done; wait");
}

static void calls_that_are_still_running_count(void **state)
{
    struct site *site = *state;
    make_file("../large", 30 * MIB);
    arm(site);
    site_quota(site, (struct pl_quota){ EDQUOT, 32 * MIB, PL_UNLIMITED, PL_UNLIMITED });
    assert_int_equal(site_run(site, copy_side_by_side, NULL), 0);
    assert_false(pl_group_read(site->group).fired);
}

static int jump_over_speculation(void *unused)
{
    int fd = open_file("file");
    append(fd, 17 * MIB);
    assert_true(allocated_bytes(fd) > 24 * MIB);
    assert_fails(pwrite(fd, "x", 1, PL_GIB), EDQUOT);
    assert_fails(ftruncate(fd, PL_GIB), EDQUOT);
    return ftruncate(fd, 18 * MIB) | ftruncate(fd, MIB) | ftruncate(fd, PL_GIB);
}

static void speculation_that_a_file_would_take_in_is_growth(void **state)
{
    arm(*state);
    site_quota(*state, (struct pl_quota){ EDQUOT, 20 * MIB, PL_UNLIMITED, PL_UNLIMITED });
    assert_int_equal(site_run(*state, jump_over_speculation, NULL), 0);
}

static int make_inodes(void *unused)
{
    assert_ok(shell("touch $(seq 100) 2>../errors; grep -q 'No space left' ../errors"));
    assert_fails(open("file", O_CREAT | O_WRONLY, 0600), ENOSPC);
    /* An overlay has no O_TMPFILE before Linux 6.10. */
    if (access("lower", F_OK) < 0)
        assert_fails(open(".", O_TMPFILE | O_WRONLY, 0600), ENOSPC);
    assert_fails(mkdir("directory", 0700), ENOSPC);
    assert_fails(symlink("target", "link"), ENOSPC);
    assert_fails(mkfifo("pipe", 0600), ENOSPC);
    assert_int_equal(access("directory", F_OK), -1);

    append(open_file("1"), MIB);
    assert_ok(link("1", "same") | unlink("2") | mkdir("directory", 0700));
    return access("lower", F_OK) == 0 ? unlink("lower/f0") : 0;
}

static void inodes_have_a_quota_too(void **state)
{
    struct site *site = *state;
    arm(site);
    site_quota(site, (struct pl_quota){ ENOSPC, QUOTA, 50, PL_UNLIMITED });
    assert_int_equal(site_run(site, make_inodes, NULL), 0);
    /* Deleting from the lower layer took a directory and a whiteout. */
    assert_int_equal(site_usage(site).inodes, site->layout.overlay ? 52 : 50);
    assert_true(pl_group_read(site->group).refused_inodes > 50);
}

static void only_the_tenant_is_refused(void **state)
{
    arm(*state);
    make_file("by-the-kubelet", 2 * QUOTA);
    assert_ok(mkdir("directory", 0700));
    assert_int_equal(pl_group_read(((struct site *)*state)->group).refused_writes, 0);
}

static int store_through_a_mapping(void *unused)
{
    fill_file(open_file("mapped"), 16 * QUOTA, FILL_MAPPED);
    return 0;
}

static void what_no_hook_sees_meets_the_fence(void **state)
{
    struct site *site = *state;
    site_load(site);
    site_set_fine_gear(site, true);
    arm(site);
    assert_int_equal(site_run(site, store_through_a_mapping, NULL), 128 + SIGKILL);
    assert_true(pl_group_read(site->group).fired);
}

static void speculation_goes_when_du_would_pass_the_limit(void **state)
{
    struct site *site = *state;
    site->options.with_trimmer = true;
    arm(site);
    site_quota(site, (struct pl_quota){ EDQUOT, 22 * MIB, PL_UNLIMITED, 24 * MIB });

    int fd = hold(open_file("file"));
    for (int round = 0; round < 2; round++) {
        site_pause_meter(site);
        append(fd, round == 0 ? 20 * MIB : MIB);
        assert_ok(fsync(fd));
        assert_true(allocated_bytes(fd) > 24 * MIB);
        site_resume_meter(site);
        AWAIT(site, allocated_bytes(fd) <= 24 * MIB);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_ON_BOTH(every_call_stops_at_the_quota),
        TEST_THROUGH_OVERLAY_ON_BOTH(every_call_stops_at_the_quota),
        TEST_ON_BOTH(all_but_growth_works_at_the_quota),
        TEST_ON_BOTH(writing_into_a_hole_is_growth),
        TEST_ON_BOTH(what_fallocate_has_kept_can_be_written),
        TEST_ON(a_clone_counts_its_data_alone, XFS),
        TEST_THROUGH_OVERLAY_ON_BOTH(a_copy_up_is_refused_if_it_does_not_fit),
        TEST_ON_BOTH(unlinked_files_count_while_they_are_held),
        TEST_ON(calls_that_are_still_running_count, EXT4),
        TEST_ON(speculation_that_a_file_would_take_in_is_growth, XFS),
        TEST_ON_BOTH(inodes_have_a_quota_too),
        TEST_THROUGH_OVERLAY_ON(inodes_have_a_quota_too, EXT4),
        TEST_ON(only_the_tenant_is_refused, EXT4),
        TEST_ON(what_no_hook_sees_meets_the_fence, EXT4),
        TEST_ON(speculation_goes_when_du_would_pass_the_limit, XFS),
    };
    use_hooks();
    return RUN_KERNEL_TESTS("quota", tests);
}
