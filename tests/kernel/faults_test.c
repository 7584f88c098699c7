/* The meter when things run out or go wrong. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <glob.h>
#include <poll.h>
#include <signal.h>
#include <sys/mount.h>

#include "kernel/files.h"
#include "kernel/truth.h"
#include "meter/state.h"
#include "support/allocation.h"

#define MIB PL_MIB

static struct pl_scope *track_neighbour(struct site *site)
{
    struct pl_tenant *tenant;
    struct pl_scope *scope;
    assert_ok(mkdir("../neighbour", 0755));
    PL_AUTO(pl_freep) char *path = realpath("../neighbour", NULL);
    assert_ok(pl_tenant_new(site->meter, &tenant));
    assert_ok(
        pl_scope_new(tenant, &(struct pl_scope_spec){ "neighbour", path, .sealed = true }, &scope));
    return scope;
}

static int write_a_lot(void *unused)
{
    make_file("big", 100 * MIB);
    return 0;
}

static void overflow_and_check_the_neighbour(struct site *site)
{
    site_count(site);
    struct pl_scope *neighbour = track_neighbour(site);
    make_files("", 600, 4096);
    make_files("../neighbour/", 20, 4096);

    site_await(site, PL_SCOPE_WALKED);
    assert_true(site_usage(site).bytes >= 200 * 4096);
    site_refresh(site);
    assert_exact(site, "the demotion");
    AWAIT(site, pl_meter_health(site->meter).map_entries < 200);
    AWAIT(site, pl_scope_read(neighbour).state == PL_SCOPE_EXACT);
    assert_int_equal(pl_scope_read(neighbour).inodes, 21);

    /* Its fence is still in the kernel. */
    site_fence(site, 20 * MIB, PL_UNLIMITED);
    site_pause_meter(site);
    assert_int_equal(site_run(site, write_a_lot, NULL), 128 + SIGKILL);
}

static void a_tenant_past_its_share_is_demoted_alone(void **state)
{
    struct site *site = *state;
    site->options.max_tenant_inodes = 300;
    overflow_and_check_the_neighbour(site);
}

static void a_thinned_tenants_small_files_stay_possible(void **state)
{
    struct site *site = *state;
    site->options.max_tenant_inodes = 300;
    make_files("", 600, 16 * PL_KIB);
    site_track(site);
    site_await(site, PL_SCOPE_WALKED);
    AWAIT(site, pl_meter_health(site->meter).map_entries < 200);
    site_refresh(site);

    site_pause_meter(site);
    int fd = hold(open_file("large"));
    assert_ok(fallocate(fd, 0, 0, 5 * MIB));
    struct pl_bounds bounds = pl_scope_bounds(site->scope, false);
    site_resume_meter(site);
    assert_true(bounds.possible.bytes >= 600 * 16 * PL_KIB + 5 * MIB);
}

static void a_full_map_demotes_its_largest_tenant_alone(void **state)
{
    struct site *site = *state;
    site->options.max_inodes = 300;
    overflow_and_check_the_neighbour(site);
}

/* As on a kernel before 6.1. */
static void a_preallocated_map_counts_the_same(void **state)
{
    struct site *site = *state;
    struct bpf_map_info info = { 0 };
    site->options.preallocate = true;
    site_count(site);
    make_files("", 100, 10000);
    assert_exact(site, "making files");

    assert_ok(bpf_obj_get_info_by_fd(site_inode_map(site), &info, &(uint32_t){ sizeof(info) }));
    assert_false(info.map_flags & BPF_F_NO_PREALLOC);
    assert_int_equal(pl_meter_health(site->meter).map_capacity, info.max_entries);
}

static void free_the_tenant(void *context)
{
    struct site *site = context;
    pl_tenant_free(PL_MOVE(site->tenant));
}

static void a_callback_may_free_a_tenant_that_has_no_scopes(void **state)
{
    struct site *site = *state;
    site->options.walk_only = true;
    site_load(site);
    assert_ok(pl_tenant_refresh(site->tenant, free_the_tenant, site));
    AWAIT(site, !site->tenant);
}

static int wait_for_ever(void *unused)
{
    return pause();
}

/* A pipe in place of its maps blocks a reader as its locked memory map would. */
static void a_stuck_process_does_not_hold_up_the_search_for_unlinked_files(void **state)
{
    struct site *site = *state;
    char maps[32];
    pid_t stuck = site_spawn(site, wait_for_ever, NULL);
    snprintf(maps, sizeof(maps), "/proc/%d/maps", stuck);
    assert_ok(mkfifo("../pipe", 0600) | mount("../pipe", maps, NULL, MS_BIND, NULL));
    append(hold(open_file("gone")), MIB);
    assert_ok(unlink("gone"));

    site_track(site);
    site_refresh(site);
    assert_int_equal(pl_scope_read(site->scope).unlinked_bytes, MIB);
    assert_ok(umount2(maps, MNT_DETACH) | close(open("../pipe", O_RDWR)) | kill(stuck, SIGKILL));
    site_wait(site, stuck);
}

/* As if an event had been lost: one entry too large, and one for a file that is gone. */
static void inject_drift(struct site *site)
{
    struct pl_inode_key key;
    struct pl_inode_entry entry;
    struct pl_scope_slot *slot = pl_scope_slot(site->scope);
    struct stat file;
    assert_ok(stat("0", &file) | bpf_map_get_next_key(site_inode_map(site), NULL, &key));
    key.ino_low = (uint32_t)file.st_ino;
    assert_ok(bpf_map_lookup_elem(site_inode_map(site), &key, &entry));

    entry.charge.kib += MIB / PL_KIB;
    assert_ok(bpf_map_update_elem(site_inode_map(site), &key, &entry, BPF_EXIST));
    key.ino_high = 1;
    entry.charge.kib = MIB / PL_KIB;
    assert_ok(bpf_map_update_elem(site_inode_map(site), &key, &entry, BPF_NOEXIST));
    slot->linked_bytes += 2 * MIB;
    slot->certain_kib += (2 * MIB / PL_KIB) << PL_SUM_ERA_BITS;
    slot->certain_inodes += 1 << PL_SUM_ERA_BITS;
    slot->inodes++;
    slot->entries[entry.charge.epoch]++;
}

static void an_audit_corrects_drift_and_reports_it(void **state)
{
    struct site *site = *state;
    site->options.max_scopes = 1;
    /* Any event for the file would correct it before the audit: writeback, or on XFS a close. */
    make_files("", 10, 4096);
    assert_ok(shell("sync -f ."));
    site_count(site);
    struct truth truth = measure_truth(site, NULL, 0);
    inject_drift(site);
    assert_int_equal(pl_scope_read(site->scope).bytes, truth.bytes + 2 * MIB);

    pthread_mutex_lock(&site->meter->lock);
    site->meter->options.audit_period_ns = PL_SECOND;
    pthread_mutex_unlock(&site->meter->lock);
    AWAIT(site, pl_meter_health(site->meter).audits_total > 0);
    assert_exact(site, "an audit");
    assert_int_equal(pl_meter_health(site->meter).drift_bytes_total, 2 * MIB);
}

/* More crossings than the ring buffer has room for records, and nobody reading. */
static void unread_wakeups_lose_nothing(void **state)
{
    struct site *site = *state;
    site_count(site);
    int fd = hold(open_file("file"));
    for (int i = 0; i < 1000; i++) {
        site_fence(site, site_usage(site).bytes, PL_UNLIMITED);
        append(fd, 4096);
    }
    assert_int_equal(poll(&(struct pollfd){ pl_meter_fd(site->meter), POLLIN }, 1, 10000), 1);
    assert_int_equal(site_run(site, write_a_lot, NULL), 128 + SIGKILL);
    assert_true(pl_group_read(site->group).fired);
    assert_exact(site, "the flood");
}

static void a_full_disk_is_counted_exactly(void **state)
{
    struct site *site = *state;
    site_count(site);
    int filler = hold(open_file("../filler")), fd = hold(open_file("file"));
    off_t size = 0;
    for (off_t step = PL_GIB; step >= 4 * MIB; step /= 2)
        while (available_bytes(".") > step + 8 * MIB && fallocate(filler, 0, size, step) == 0)
            size += step;

    static const char block[65536];
    while (write(fd, block, sizeof(block)) > 0)
        ;
    assert_int_equal(errno, ENOSPC);
    assert_exact(site, "filling the disk");
    assert_ok(ftruncate(fd, 4096) | ftruncate(filler, 0));
    assert_exact(site, "making room");
}

static size_t open_descriptors(void)
{
    glob_t links;
    assert_ok(glob("/proc/self/fd/*", 0, NULL, &links));
    size_t count = links.gl_pathc;
    globfree(&links);
    return count;
}

static bool is_empty(struct site *site)
{
    struct pl_inode_key key;
    PL_METER_LOCKED(site->meter);
    return site->meter->tenants->next == NULL &&
           site->meter->search_progress.wanted <= site->meter->search_progress.finished &&
           bpf_map_get_next_key(site_inode_map(site), NULL, &key) == -ENOENT;
}

/* Each scope goes with its files still in place, many of them before their first scan has ended. */
static void churned_scopes_leave_nothing_behind(void **state)
{
    struct site *site = *state;
    site->options.max_scopes = 16000;
    make_files("", 3, 4096);
    site_count(site);
    pl_scope_free(site->scope);
    AWAIT(site, is_empty(site));
    size_t descriptors = open_descriptors();

    for (int i = 0; i < SCALED(10000, 200); i++) {
        struct pl_tenant *tenant;
        struct pl_group *group;
        struct pl_scope *scope;
        assert_ok(pl_tenant_new(site->meter, &tenant));
        assert_ok(pl_scope_new(tenant, &site->spec, &scope));
        assert_ok(pl_group_new(tenant, &group));
        assert_ok(pl_group_set(group, &(struct pl_group_member){ scope }, 1,
                               (struct pl_group_thresholds){ 0 }));
        if (i % 100 == 0)
            AWAIT(site, pl_scope_read(scope).inodes == 4);
        pl_tenant_free(tenant);
    }
    AWAIT(site, is_empty(site));
    assert_int_equal(open_descriptors(), descriptors);
    site_count(site);
    assert_exact(site, "the churn");
}

static void ignore_survey(const struct pl_survey_file *files, size_t count, void *context)
{
}

static int build_a_tenant(void *context)
{
    struct site *site = context;
    struct pl_tenant *tenant = NULL;
    struct pl_scope *scope;
    struct pl_group *group;
    int r = pl_tenant_new(site->meter, &tenant);
    r = r ?: pl_scope_new(tenant, &site->spec, &scope);
    r = r ?: pl_group_new(tenant, &group);
    r = r
            ?: pl_group_set(group, &(struct pl_group_member){ scope }, 1,
                            (struct pl_group_thresholds){ 0 });
    r = r ?: pl_tenant_survey(tenant, ignore_survey, NULL);
    pl_tenant_free(tenant);
    return r;
}

/* A walk that is short of memory may miss files, but must not invent any. */
static int walk_once(void *context)
{
    struct site *site = context;
    struct pl_du *du;
    struct pl_du_options options = { &site->spec, .started_ns = pl_du_clock_ns() };
    int r = pl_du_new(&options, NULL, &(struct pl_deleted_files){ 0 }, &du);
    if (r < 0)
        return r;
    while (!pl_du_step(du))
        ;
    assert_in_range(pl_du_result(du).inodes, 0, 5);
    pl_du_free(du);
    return 0;
}

static void failed_allocations_leak_nothing(void **state)
{
    struct site *site = *state;
    assert_ok(mkdir("directory", 0755));
    make_files("directory/", 3, MIB);
    site_load(site);
    fail_each_allocation(build_a_tenant, site);
    fail_each_allocation(walk_once, site);
    AWAIT(site, is_empty(site));
}

static void probes_stay_within_the_verifiers_budget(void **state)
{
    /* A tenth of the kernel's limit leaves room for verifiers that prune less. */
    const uint32_t budget = 100000;
    struct site *site = *state;
    struct bpf_program *program;
    site->options.only_for_path = NULL;
    site_count(site);

    struct pl_meter_health health = pl_meter_health(site->meter);
    assert_null(health.probes[PL_FILESYSTEM_EXT4].problem);
    assert_null(health.probes[PL_FILESYSTEM_XFS].problem);
    for (int i = 0; i < PL_FILESYSTEM_COUNT; i++) {
        bpf_object__for_each_program (program, site->meter->probes.filesystems[i].object) {
            struct bpf_prog_info info = { 0 };
            if (!bpf_program__autoload(program))
                continue;
            assert_ok(bpf_obj_get_info_by_fd(bpf_program__fd(program), &info,
                                             &(uint32_t){ sizeof(info) }));
            assert_in_range(info.verified_insns, 1, budget);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_ON(probes_stay_within_the_verifiers_budget, XFS),
        TEST_ON(a_tenant_past_its_share_is_demoted_alone, EXT4),
        TEST_ON(a_thinned_tenants_small_files_stay_possible, EXT4),
        TEST_ON(a_full_map_demotes_its_largest_tenant_alone, EXT4),
        TEST_ON(a_preallocated_map_counts_the_same, EXT4),
        TEST_ON(a_callback_may_free_a_tenant_that_has_no_scopes, TMPFS),
        TEST_ON(a_stuck_process_does_not_hold_up_the_search_for_unlinked_files, TMPFS),
        TEST_ON_BOTH(an_audit_corrects_drift_and_reports_it),
        TEST_ON(unread_wakeups_lose_nothing, EXT4),
        TEST_ON_BOTH(a_full_disk_is_counted_exactly),
        TEST_ON(churned_scopes_leave_nothing_behind, EXT4),
        TEST_ON(failed_allocations_leak_nothing, EXT4),
    };
    return RUN_KERNEL_TESTS("faults", tests);
}
