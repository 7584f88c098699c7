/* Moves and links across a scope's edge: corrected without an audit, and never a reason to kill. */
#include <sys/resource.h>

#include "kernel/files.h"
#include "kernel/truth.h"

#define MIB PL_MIB

/* Each leaves the scope without the 15 MiB that it began with. */
static const char *const departures[] = {
    "mv tree/big ../outside/",
    "mv tree ../outside/",
    "ln tree/big ../outside/big && rm tree/big",
    "ln tree/big ../outside/big && touch empty && mv empty tree/big",
    "cd .. && mv scope outside/ && mkdir scope && sleep 1",
    "cp -al tree stage && mv stage ../outside/ && sleep 1 && rm -r tree",
};

static int exchange_with_an_outsider(void *unused)
{
    make_file("../outside/small", 1);
    assert_ok(renameat2(AT_FDCWD, "../outside/small", AT_FDCWD, "tree/big", RENAME_EXCHANGE));
    make_file("next", 15 * MIB);
    return 0;
}

struct departure {
    const struct site *site;
    const char *command;
};

static int depart_and_refill(void *context)
{
    const struct departure *departure = context;
    assert_ok(shell("%s", departure->command));
    assert_ok(chdir(departure->site->root));
    make_file("next", 15 * MIB);
    return 0;
}

static void fill(struct site *site)
{
    assert_ok(chdir(site->root));
    assert_ok(shell("rm -rf -- * ../outside && mkdir tree ../outside"));
    make_file("tree/big", 15 * MIB);
    site_await(site, PL_SCOPE_EXACT);
}

static void what_has_left_is_not_held_against_the_writer(void **state)
{
    struct site *site = *state;
    site->spec.sealed = false;
    site_count(site);
    site_fence(site, 20 * MIB, PL_UNLIMITED);

    for (size_t i = 0; i < PL_COUNT(departures); i++) {
        fill(site);
        struct departure departure = { site, departures[i] };
        if (site_run(site, depart_and_refill, &departure) != 0)
            fail_msg("the writer was stopped after: %s", departures[i]);
        assert_exact(site, departures[i]);
    }
    fill(site);
    assert_ok(site_run(site, exchange_with_an_outsider, NULL));
    assert_exact(site, "an exchange");
    assert_in_range(site_usage(site).peak_bytes, 15 * MIB, 16 * MIB);
}

static int rename_the_root_and_write_on(void *unused)
{
    assert_ok(rename("../scope", "../earlier"));
    make_file("next", 2 * MIB);
    return 0;
}

static void a_renamed_root_stops_counting_at_once(void **state)
{
    struct site *site = *state;
    site->spec.sealed = false;
    make_file("big", 15 * MIB);
    site_count(site);
    site_fence(site, 15 * MIB + 64 * PL_KIB, PL_UNLIMITED);
    assert_ok(site_run(site, rename_the_root_and_write_on, NULL));
}

static void unlinked_files_outlive_a_removed_root(void **state)
{
    struct site *site = *state;
    site->spec.sealed = false;
    site_count(site);
    append(hold(open_file("open")), 5 * MIB);
    assert_ok(unlink("open") | chdir(site->base) | rmdir(site->root));
    site_refresh(site);

    assert_ok(mkdir(site->root, 0755) | chdir(site->root));
    make_file("next", 2 * MIB);
    AWAIT(site, pl_scope_read(site->scope).bytes / MIB == 7);
}

static long times_asleep(void)
{
    struct rusage usage;
    assert_ok(getrusage(RUSAGE_SELF, &usage));
    return usage.ru_nvcsw;
}

static void a_log_directory_is_looked_at_only_once_it_has_gone(void **state)
{
    struct site *site = *state;
    site->spec.sealed = false;
    site->spec.flat = true;
    site_count(site);
    long before = times_asleep();
    sleep(1);
    assert_in_range(times_asleep() - before, 1, 10);

    assert_ok(chdir(site->base) | rmdir(site->root));
    assert_ok(mkdir(site->root, 0755) | chdir(site->root));
    make_file("0.log", 2 * MIB);
    AWAIT(site, pl_scope_read(site->scope).bytes / MIB == 2);
}

static void what_arrives_is_counted(void **state)
{
    static const char *const arrivals[] = {
        "mv ../outside/file .",
        "mv ../outside/tree .",
        "ln ../outside/shared .",
        "rm shared",
        "mv file ../outside/ && mv ../outside/file back",
    };
    struct site *site = *state;
    site->spec.sealed = false;
    assert_ok(mkdir("../outside", 0755) | mkdir("../outside/tree", 0755));
    make_file("../outside/file", MIB);
    make_file("../outside/shared", 2 * MIB);
    make_files("../outside/tree/", 10, 10000);
    site_count(site);

    for (size_t i = 0; i < PL_COUNT(arrivals); i++) {
        assert_ok(shell("%s", arrivals[i]));
        assert_exact(site, arrivals[i]);
    }
}

static void a_file_that_left_grows_at_nobodys_cost(void **state)
{
    struct site *site = *state;
    site_count(site);
    assert_ok(mkdir("tree", 0755));
    int alone = hold(open_file("alone")), inside = hold(open_file("tree/inside"));
    assert_ok(rename("alone", "../alone") | rename("tree", "../tree"));
    append(alone, 10 * MIB);
    append(inside, 10 * MIB);
    assert_exact(site, "growth outside");
    assert_in_range(site_usage(site).peak_bytes, 0, MIB);
}

static void a_move_between_scopes_changes_both(void **state)
{
    struct site *site = *state;
    struct pl_scope *other;
    assert_ok(mkdir("../other", 0755));
    PL_AUTO(pl_freep) char *path = realpath("../other", NULL);
    site_count(site);
    assert_ok(pl_scope_new(site->tenant, &(struct pl_scope_spec){ "other", path, .sealed = true },
                           &other));

    make_file("file", 3 * MIB);
    assert_ok(rename("file", "../other/file"));
    assert_exact(site, "the move");
    AWAIT(site, pl_scope_read(other).bytes / MIB == 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_ON_BOTH(what_has_left_is_not_held_against_the_writer),
        TEST_ON_BOTH(a_renamed_root_stops_counting_at_once),
        TEST_ON_BOTH(unlinked_files_outlive_a_removed_root),
        TEST_ON(a_log_directory_is_looked_at_only_once_it_has_gone, EXT4),
        TEST_ON_BOTH(what_arrives_is_counted),
        TEST_ON_BOTH(a_file_that_left_grows_at_nobodys_cost),
        TEST_ON(a_move_between_scopes_changes_both, EXT4),
    };
    return RUN_KERNEL_TESTS("edges", tests);
}
