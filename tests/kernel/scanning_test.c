/* What a scan or a walk finds in a tree that was there first, and where it must not go. */
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/resource.h>

#include "kernel/files.h"
#include "kernel/truth.h"
#include "meter/du.h"

#define MIB PL_MIB

/* Runs `check` once with the probes, where the filesystem has them, and once with walks. */
static void with_each_meter(struct site *site, void (*check)(struct site *site))
{
    if (site->layout.disk != BTRFS && site->layout.disk != TMPFS) {
        site_count(site);
        check(site);
        site_unload(site);
        site->options.walk_only = true;
    }
    site_track(site);
    site_refresh(site);
    assert_int_equal(site_usage(site).state, PL_SCOPE_WALKED);
    assert_non_null(site_usage(site).why_walked);
    check(site);
}

static void check_exact(struct site *site)
{
    assert_exact(site, "the first look");
}

static void odd_names_and_links_are_measured_safely(void **state)
{
    make_file("../outside", 10 * MIB);
    make_file("new\nline \xff\xfe", MIB);
    assert_ok(symlink("..", "up") | symlink("../outside", "out") | symlink("loop", "loop"));
    assert_ok(link("new\nline \xff\xfe", "again") | mkfifo("fifo", 0) | mkdir("closed", 0));
    make_files("closed/", 300, 5000);
    with_each_meter(*state, check_exact);
}

static void check_unlinked(struct site *site)
{
    assert_int_equal(site_usage(site).unlinked_bytes, 3 * MIB);
}

static void files_unlinked_earlier_are_found(void **state)
{
    assert_ok(mkdir("deep", 0755) | mkdir("deep/er", 0755));
    append(hold(open_file("deep/er/open")), MIB);
    append(hold(open_file("../elsewhere")), 8 * MIB);
    append(hold(memfd_create("memory", 0)), 8 * MIB);
    make_file("mapped", 2 * MIB);

    int fd = open_file("mapped");
    void *pages = mmap(NULL, MIB, PROT_READ, MAP_SHARED, fd, 0);
    assert_ok(close(fd) | unlink("mapped") | unlink("deep/er/open") | unlink("../elsewhere"));
    with_each_meter(*state, check_unlinked);
    munmap(pages, MIB);
}

static void check_one_mebibyte(struct site *site)
{
    assert_int_equal(site_usage(site).bytes / MIB, 1);
}

static void mounts_below_are_not_counted(void **state)
{
    assert_ok(shell("mkdir sub again memory foreign ../foreign && touch file"));
    make_file("sub/data", MIB);
    make_file("../foreign/data", 4 * MIB);
    assert_ok(mount("sub", "again", NULL, MS_BIND, NULL) |
              mount("../foreign", "foreign", NULL, MS_BIND, NULL) |
              mount("../foreign/data", "file", NULL, MS_BIND, NULL) |
              mount("tmpfs", "memory", "tmpfs", 0, NULL));
    make_file("memory/data", 4 * MIB);

    with_each_meter(*state, check_one_mebibyte);
    /* None is busy, so the meter kept no descriptor. */
    assert_ok(umount("again") | umount("foreign") | umount("file") | umount("memory"));
}

static void check_flat(struct site *site)
{
    make_file("0.log", MIB);
    assert_ok(shell("mkdir -p later && head -c 100000 /dev/zero >later/file"));
    if (site->options.walk_only)
        site_refresh(site);
    struct pl_usage usage = site_usage(site);
    assert_int_equal(usage.bytes, 2 * MIB);
    assert_int_equal(usage.inodes, 1);
    assert_ok(truncate("0.log", MIB));
}

static void a_flat_scope_counts_only_its_own_files(void **state)
{
    struct site *site = *state;
    site->spec.flat = true;
    assert_ok(mkdir("earlier", 0755));
    make_file("earlier/file", MIB);
    make_file("0.log", MIB);
    with_each_meter(site, check_flat);
}

static void a_scope_may_be_one_file(void **state)
{
    struct site *site = *state;
    make_file("hosts", MIB);
    make_file("neighbour", MIB);
    strncat(site->root, "/hosts", sizeof(site->root) - strlen(site->root) - 1);
    with_each_meter(site, check_one_mebibyte);
}

#define DEPTH SCALED(100000, 1500)
#define SIDE_BRANCHES 100

static void check_deep(struct site *site)
{
    assert_int_equal(site_usage(site).inodes, 1 + DEPTH + 2 * SIDE_BRANCHES + 1);
}

static void depth_is_no_obstacle(void **state)
{
    struct site *site = *state;
    for (int level = 0; level < DEPTH; level++) {
        assert_ok(mkdir("d", 0755));
        /* Whatever order a listing takes, the walk must come back for some of these. */
        if (level < SIDE_BRANCHES)
            assert_ok(mkdir("after", 0755) | mkfifo("file", 0644));
        assert_ok(chdir("d"));
    }
    make_file("bottom", MIB);
    assert_ok(chdir(site->view));

    struct rlimit usual, few;
    free_spare_meters();
    assert_ok(getrlimit(RLIMIT_NOFILE, &usual));
    few = (struct rlimit){ 100, usual.rlim_max };
    assert_ok(setrlimit(RLIMIT_NOFILE, &few));
    with_each_meter(site, check_deep);
    assert_ok(setrlimit(RLIMIT_NOFILE, &usual));
}

/* The files that wait for a visit take all the descriptors that are left. */
static void a_scan_that_is_short_of_descriptors_misses_no_directory(void **state)
{
    struct site *site = *state;
    make_files("file", 300, 0);
    assert_ok(shell("for i in $(seq 30); do mkdir d$i && echo >d$i/file; done"));
    site_count(site);

    struct rlimit usual;
    int spare[4];
    for (size_t i = 0; i < PL_COUNT(spare); i++)
        spare[i] = dup(STDIN_FILENO);
    for (size_t i = 0; i < PL_COUNT(spare); i++)
        assert_ok(close(spare[i]));
    assert_ok(getrlimit(RLIMIT_NOFILE, &usual));
    assert_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ spare[3] + 1, usual.rlim_max }));
    site_refresh(site);
    assert_ok(setrlimit(RLIMIT_NOFILE, &usual));
    assert_int_equal(site_usage(site).inodes, 361);
}

static void check_survey(const struct pl_survey_file *files, size_t count, void *done)
{
    assert_int_equal(count, PL_SURVEY_FILES);
    assert_string_equal(files[0].scope, "scope");
    assert_string_equal(files[0].path, "a/b\n\xff");
    assert_int_equal(files[0].bytes, 3 * MIB);
    assert_true(files[1].unlinked);
    assert_non_null(strstr(files[1].path, "/gone"));
    assert_int_equal(files[1].holder.pid, getpid());
    assert_int_equal(files[2].bytes, 8192);
    *(bool *)done = true;
}

static void survey(struct site *site)
{
    bool done = false;
    assert_ok(pl_tenant_survey(site->tenant, check_survey, &done));
    AWAIT(site, done);
}

static void a_survey_names_the_largest_files_and_their_holders(void **state)
{
    assert_ok(mkdir("a", 0755));
    make_files("a/", 40, 8192);
    make_file("a/b\n\xff", 3 * MIB);
    append(hold(open_file("gone")), 2 * MIB);
    assert_ok(unlink("gone"));
    with_each_meter(*state, survey);
}

static void walks_follow_a_writer_and_wake_the_caller(void **state)
{
    struct site *site = *state;
    site_track(site);
    site_fence(site, 10 * MIB, PL_UNLIMITED);
    int fd = hold(open_file("file"));
    assert_ok(unlink("file"));
    append(fd, 11 * MIB);
    AWAIT(site, pl_group_read(site->group).bytes > 10 * MIB);
    assert_exact(site, "a walk");
}

/* Whichever directory the walk takes first, one of each pair carries its files on ahead of it. */
static void files_that_move_ahead_of_a_walk_count_once(void **state)
{
    static const char *const moves[] = { "mv a/* b", "mv b/* a", "cp a/* b && rm a/*",
                                         "cp b/* a && rm b/*" };
    struct site *site = *state;

    for (size_t i = 0; i < PL_COUNT(moves); i++) {
        struct pl_du *du;
        struct pl_du_options options = { &site->spec };
        assert_ok(shell("rm -rf a b && mkdir a b"));
        make_files("a/a", 300, 16 * PL_KIB);
        make_files("b/b", 300, 16 * PL_KIB);
        assert_ok(usleep(20000));
        options.started_ns = pl_du_clock_ns();
        assert_ok(pl_du_new(&options, NULL, &(struct pl_deleted_files){ 0 }, &du));
        assert_false(pl_du_step(du));

        assert_ok(shell("sleep 0.02 && %s", moves[i]));
        while (!pl_du_step(du))
            continue;
        struct pl_proven sum = pl_du_result(du);
        pl_du_free(du);
        assert_in_range(sum.linked_bytes, MIB, measure_truth(site, NULL, 0).bytes);
    }
}

static struct pl_du *start_walk(struct site *site, struct pl_known_files *known,
                                const struct pl_deleted_files *deleted)
{
    struct pl_du *du;
    assert_ok(usleep(20000));
    struct pl_du_options options = { &site->spec, .started_ns = pl_du_clock_ns() };
    assert_ok(pl_du_new(&options, known, deleted, &du));
    for (int round = 0; round < PL_DU_ROUNDS; round++)
        pl_du_read_known(du, round);
    return du;
}

static int64_t finish_walk(struct pl_du *du, struct pl_known_files *known)
{
    while (!pl_du_step(du))
        continue;
    struct pl_proven sum = pl_du_result(du);
    pl_du_hand_over(du, known);
    pl_du_free(du);
    return sum.linked_bytes + sum.unlinked_bytes;
}

static void a_walk_does_not_count_both_sides_of_a_swap(void **state)
{
    struct site *site = *state;
    struct pl_known_files known = { 0 };
    struct pl_deleted_files none = { 0 };
    site->spec.sealed = false;
    assert_ok(mkdir("current", 0755) | mkdir("../staged", 0755));
    make_file("current/old", 4 * MIB);
    make_file("../staged/new", 5 * MIB);
    finish_walk(start_walk(site, &known, &none), &known);

    struct pl_du *du = start_walk(site, &known, &none);
    assert_ok(shell(
        "sleep 0.02 && mv current ../retired && mv ../staged current && touch current/ready"));
    assert_int_equal(finish_walk(du, &known) / MIB, 4);
    assert_int_equal(finish_walk(start_walk(site, &known, &none), &known) / MIB, 5);
    pl_known_files_done(&known);
}

/* ext4 hands the descriptor's number and the inode's to the next file at once. */
static void a_walk_does_not_take_an_outsider_for_a_deleted_file(void **state)
{
    struct site *site = *state;
    struct pl_proc_search *search;
    struct pl_deleted_files deleted;
    struct pl_known_files known = { 0 };
    int fd = open_file("inside");
    append(fd, MIB);
    assert_ok(unlink("inside") | pl_proc_search_new(&search));
    AWAIT(site, pl_proc_search_poll(search, &deleted, &(int64_t){ 0 }));
    assert_int_equal(finish_walk(start_walk(site, &known, &deleted), &known) / MIB, 1);

    assert_ok(close(fd));
    assert_int_equal(hold(open_file("../outside")), fd);
    append(fd, 8 * MIB);
    assert_ok(unlink("../outside"));
    assert_int_equal(finish_walk(start_walk(site, &known, &deleted), &known) / MIB, 0);
    pl_known_files_done(&known);
    pl_deleted_files_done(&deleted);
    pl_proc_search_free(search);
}

#define SHUFFLED_FILES SCALED(100, 30)
#define SHUFFLED_BYTES (128 * PL_KIB)

static int shuffle_space(void *unused)
{
    for (int round = 0;; round++) {
        for (int i = 0; i < SHUFFLED_FILES; i++) {
            char path[32];
            snprintf(path, sizeof(path), "%s/%d", round % 2 ? "../other" : "a", i);
            assert_ok(truncate(path, 0));
            snprintf(path, sizeof(path), "%s/%d", round % 2 ? "a" : "../other", i);
            make_file(path, SHUFFLED_BYTES);
        }
    }
}

/* Between files that are there all along, in two scopes of one group. */
static void space_that_moves_during_a_walk_counts_once(void **state)
{
    struct site *site = *state;
    struct pl_scope *other;
    assert_ok(mkdir("a", 0755) | mkdir("ballast", 0755) | mkdir("../other", 0755));
    make_files("a/", SHUFFLED_FILES, SHUFFLED_BYTES);
    make_files("ballast/", SCALED(3000, 300), 0);
    make_files("../other/", SHUFFLED_FILES, 0);
    PL_AUTO(pl_freep) char *path = realpath("../other", NULL);
    site_track(site);
    site_fence(site, PL_UNLIMITED, PL_UNLIMITED);
    assert_ok(pl_scope_new(site->tenant, &(struct pl_scope_spec){ "other", path }, &other));
    struct pl_group_thresholds none = { PL_UNLIMITED, PL_UNLIMITED, PL_UNLIMITED, PL_UNLIMITED };
    assert_ok(pl_group_set(site->group, (struct pl_group_member[]){ { site->scope }, { other } }, 2,
                           none));

    site_spawn(site, shuffle_space, NULL);
    for (int i = 0; i < SCALED(60, 8); i++)
        site_refresh(site);
    /* A walk that is slow beside the writer proves little, so it may take many more. */
    int64_t true_bytes = SHUFFLED_FILES * SHUFFLED_BYTES;
    AWAIT(site, (site_refresh(site), pl_group_read(site->group).peak_bytes >= true_bytes / 2));
    assert_in_range(pl_group_read(site->group).peak_bytes, true_bytes / 2, true_bytes);
}

static void check_nested(const struct pl_survey_file *files, size_t count, void *done)
{
    assert_true(count > 0 && files[0].unlinked);
    assert_int_equal(files[0].bytes, 2 * MIB);
    *(bool *)done = true;
}

static void a_survey_finds_a_file_that_is_held_through_the_pods_own_overlay(void **state)
{
    struct site *site = *state;
    bool done = false;
    site_count(site);
    assert_ok(shell("mkdir low up work merged"));
    assert_ok(mount("overlay", "merged", "overlay", 0, "lowerdir=low,upperdir=up,workdir=work"));
    append(hold(open_file("merged/gone")), 2 * MIB);
    assert_ok(unlink("merged/gone"));
    assert_ok(pl_tenant_survey(site->tenant, check_nested, &done));
    AWAIT(site, done);
    assert_ok(umount2("merged", MNT_DETACH));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_ON_BOTH(odd_names_and_links_are_measured_safely),
        TEST_ON(odd_names_and_links_are_measured_safely, BTRFS),
        TEST_ON(odd_names_and_links_are_measured_safely, TMPFS),
        TEST_ON(files_unlinked_earlier_are_found, EXT4),
        TEST_THROUGH_OVERLAY_ON_BOTH(files_unlinked_earlier_are_found),
        TEST_ON(mounts_below_are_not_counted, EXT4),
        TEST_ON(a_flat_scope_counts_only_its_own_files, XFS),
        TEST_ON(a_scope_may_be_one_file, EXT4),
        TEST_ON(depth_is_no_obstacle, EXT4),
        TEST_ON(a_scan_that_is_short_of_descriptors_misses_no_directory, EXT4),
        TEST_THROUGH_OVERLAY_ON(a_survey_names_the_largest_files_and_their_holders, EXT4),
        TEST_ON(walks_follow_a_writer_and_wake_the_caller, BTRFS),
        TEST_ON(walks_follow_a_writer_and_wake_the_caller, TMPFS),
        TEST_ON(a_survey_finds_a_file_that_is_held_through_the_pods_own_overlay, EXT4),
        TEST_ON(a_walk_does_not_count_both_sides_of_a_swap, EXT4),
        TEST_ON(a_walk_does_not_take_an_outsider_for_a_deleted_file, EXT4),
        TEST_ON(space_that_moves_during_a_walk_counts_once, TMPFS),
        TEST_ON(files_that_move_ahead_of_a_walk_count_once, BTRFS),
    };
    return RUN_KERNEL_TESTS("scanning", tests);
}
