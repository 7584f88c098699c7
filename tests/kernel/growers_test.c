/* Real writers, through the probes that find growers, into their ledger. */
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/text.h"
#include "disk/ledger.h"
#include "kernel/files.h"
#include "kernel/site.h"
#include "writes.skel.h"

#define WRITER "writer"
#define FILE_BYTES (32 * PL_MIB)

struct watch {
    struct pl_writes *writes;
    struct pl_disk_site site;
    struct pl_ledger ledger;
    struct pl_file_reading *readings;
    size_t reading_count;
};

static void watch_done(struct watch *watch)
{
    pl_ledger_done(&watch->ledger);
    pl_disk_site_done(&watch->site);
    pl_writes_free(watch->writes);
}

/* The site's base stands for a kubelet's root, with `pods` and `logs`. */
static void start_watch(struct watch *watch, const struct site *site)
{
    PL_AUTO(pl_mounts_done) struct pl_mounts mounts = { 0 };
    PL_AUTO(pl_freep) char *logs = pl_text_format("%s/logs", site->base);
    struct pl_layout layout = { { "/proc/self/root", "/proc/self/mountinfo" },
                                (char *)site->base,
                                logs };
    struct stat status;

    assert_ok(mkdir("../pods", 0755) | mkdir(logs, 0755) | stat(".", &status));
    assert_ok(pl_mounts_read(layout.host.mountinfo, &mounts));
    assert_ok(pl_disk_site_locate(&layout, &mounts, NULL, status.st_dev, &watch->site));
    assert_ok(pl_writes_new(&watch->writes, NULL));
    pl_writes_watch(watch->writes, &status.st_dev, 1);
}

#define WATCH(name, site)                                                                          \
    PL_AUTO(watch_done) struct watch name = { 0 };                                                 \
    start_watch(&(name), (site))

static void plan(const struct pl_write *write, void *context)
{
    struct watch *watch = context;
    struct pl_file_reading *reading = PL_APPEND(watch->readings, watch->reading_count);
    assert_non_null(reading);
    reading->write = *write;
    /* Whatever cgroup the tests run in. */
    reading->write.writer.kind = PL_GROWER_PROCESS;
    snprintf(reading->write.writer.name, PL_CGROUP_NAME_BYTES, "%s", write->writer.process.name);
    if (write->paced)
        pl_ledger_note_pacing(&watch->ledger, watch->site.device, &reading->write.writer);
}

static struct pl_grower *after_a_round(struct watch *watch, const char *name)
{
    pl_writes_collect(watch->writes, plan, watch);
    for (struct pl_followed_file *file = watch->ledger.files; file; file = file->hh.next)
        plan(&(struct pl_write){ .file = file->id }, watch);
    pl_files_read(&watch->site, 1, watch->readings, watch->reading_count);
    for (size_t i = 0; i < watch->reading_count; i++) {
        pl_ledger_post(&watch->ledger, &watch->readings[i], pl_monotonic_ns());
        free(watch->readings[i].path);
    }
    free(PL_MOVE(watch->readings));
    watch->reading_count = 0;
    return pl_ledger_find(&watch->ledger, watch->site.device, PL_GROWER_PROCESS, name);
}

static int64_t grown_by(struct watch *watch, const char *name)
{
    const struct pl_grower *grower = after_a_round(watch, name);
    return grower ? grower->outside.total_bytes : 0;
}

static void write_buffered(const char *name)
{
    make_file(name, FILE_BYTES);
}

static void add_directly(int fd, int64_t offset)
{
    PL_AUTO(pl_freep) char *block = aligned_alloc(PL_MIB, PL_MIB);
    memset(block, 1, PL_MIB);
    for (int64_t done = 0; done < FILE_BYTES; done += PL_MIB)
        assert_int_equal(pwrite(fd, block, PL_MIB, offset + done), PL_MIB);
}

static void write_directly(const char *name)
{
    PL_AUTO(pl_closep) int fd = open(name, O_CREAT | O_WRONLY | O_DIRECT, 0644);
    add_directly(fd, 0);
}

static void allocate(const char *name)
{
    PL_AUTO(pl_closep) int fd = open_file(name);
    assert_ok(fallocate(fd, 0, 0, FILE_BYTES));
}

static void write_and_rename(const char *name)
{
    make_file("temporary", FILE_BYTES);
    assert_ok(rename("temporary", name));
}

static void each_way_of_writing_is_named(void **state)
{
    static void (*const ways[])(const char *) = { write_buffered, write_directly, allocate,
                                                  write_and_rename };
    const struct site *site = *state;
    WATCH(watch, site);

    prctl(PR_SET_NAME, WRITER);
    for (size_t i = 0; i < PL_COUNT(ways); i++) {
        PL_AUTO(pl_freep) char *path = pl_text_format("%s/file%zu", site->root, i);
        const struct pl_followed_file *file;
        ways[i](path);
        /* The first event can come after the first blocks. */
        int64_t grown = grown_by(&watch, WRITER);
        const struct pl_grower *grower = after_a_round(&watch, WRITER);
        assert_non_null(grower);
        assert_int_equal(grower->process.pid, getpid());
        assert_int_equal(pl_ledger_files(&watch.ledger, grower, &file, 1), 1);
        assert_string_equal(file->path, path);
        assert_in_range(file->grown_bytes, FILE_BYTES - PL_MIB, FILE_BYTES + PL_MIB);

        assert_ok(unlink(path));
        AWAIT((struct site *)site, grown_by(&watch, WRITER) <= grown - FILE_BYTES);
    }
}

static void a_file_that_was_dirty_before_the_probes_came_is_found(void **state)
{
    int fd = hold(open_file("log"));
    append(fd, PL_MIB);
    WATCH(watch, *state);

    prctl(PR_SET_NAME, WRITER);
    append(fd, 96 * PL_MIB);
    assert_in_range(grown_by(&watch, WRITER), 32 * PL_MIB, 96 * PL_MIB);
}

static void an_allocation_goes_to_its_caller_and_not_to_who_made_the_file_dirty(void **state)
{
    WATCH(watch, *state);
    int fd = hold(open_file("file"));

    prctl(PR_SET_NAME, "maker");
    append(fd, 1);
    after_a_round(&watch, "maker");
    prctl(PR_SET_NAME, WRITER);
    assert_ok(fallocate(fd, 0, 0, FILE_BYTES));
    assert_in_range(grown_by(&watch, WRITER), FILE_BYTES - PL_MIB, FILE_BYTES + PL_MIB);
}

static void a_mapping_is_followed_once_it_is_dirty(void **state)
{
    int fd = hold(open_file("mapped"));
    assert_ok(ftruncate(fd, FILE_BYTES) | syncfs(fd));
    char *memory = mmap(NULL, FILE_BYTES, PROT_WRITE, MAP_SHARED, fd, 0);
    assert_ok(syncfs(fd));
    WATCH(watch, *state);

    prctl(PR_SET_NAME, WRITER);
    memory[0] = 1;
    after_a_round(&watch, WRITER);
    memset(memory, 1, FILE_BYTES);
    assert_in_range(grown_by(&watch, WRITER), FILE_BYTES - 4 * PL_MIB, FILE_BYTES + PL_MIB);
    munmap(memory, FILE_BYTES);
}

/* Relief needs that. One event vouches for 64 MiB, so each of these writes twice as much. */
static void assert_is_sure_of_a_long_run(struct watch *watch, void (*add)(int fd, int64_t offset),
                                         int fd)
{
    const int64_t steps = 4;
    prctl(PR_SET_NAME, WRITER);
    for (int64_t step = 0; step < steps; step++) {
        add(fd, step * FILE_BYTES);
        after_a_round(watch, WRITER);
    }
    const struct pl_grower *grower = after_a_round(watch, WRITER);
    assert_non_null(grower);
    assert_in_range(grower->alone.total_bytes, (steps - 1) * FILE_BYTES - 4 * PL_MIB,
                    steps * FILE_BYTES + PL_MIB);
}

static void add_through_a_mapping(int fd, int64_t offset)
{
    char *memory = mmap(NULL, FILE_BYTES, PROT_WRITE, MAP_SHARED, fd, offset);
    assert_ptr_not_equal(memory, MAP_FAILED);
    memset(memory, 1, FILE_BYTES);
    munmap(memory, FILE_BYTES);
}

static void a_writer_through_a_mapping_is_sure(void **state)
{
    int fd = hold(open_file("mapped"));
    assert_ok(ftruncate(fd, 4 * FILE_BYTES) | syncfs(fd));
    WATCH(watch, *state);
    assert_is_sure_of_a_long_run(&watch, add_through_a_mapping, fd);
}

static void a_direct_writer_is_sure_though_the_file_was_dirty(void **state)
{
    append(hold(open_file("direct")), 1);
    WATCH(watch, *state);
    assert_is_sure_of_a_long_run(&watch, add_directly, hold(open("direct", O_WRONLY | O_DIRECT)));
}

static bool knows_what_lies_past_the_end(struct watch *watch, int fd)
{
    struct stat status;
    const struct pl_grower *grower = after_a_round(watch, WRITER);
    assert_ok(fstat(fd, &status));
    return llabs(status.st_blocks * 512 - status.st_size -
                 (grower ? grower->speculative_bytes : 0)) < PL_MIB;
}

/* Or the disk would seem to fill in leaps. */
static void speculation_is_known_in_a_pods_own_file_too(void **state)
{
    WATCH(watch, *state);
    prctl(PR_SET_NAME, WRITER);
    int fd = hold(open_file("../pods/volume"));

    for (int64_t written = 0; written < FILE_BYTES; written += 3 * PL_MIB) {
        append(fd, 3 * PL_MIB);
        AWAIT((struct site *)*state, knows_what_lies_past_the_end(&watch, fd));
    }
    assert_int_equal(grown_by(&watch, WRITER), 0);
}

/* ext4 allocates a file's blocks when it takes another's name. */
static void renaming_is_not_writing(void **state)
{
    make_file("file", 1);
    WATCH(watch, *state);

    prctl(PR_SET_NAME, WRITER);
    make_file("temporary", 4096);
    prctl(PR_SET_NAME, "mover");
    assert_ok(rename("temporary", "file"));
    assert_null(after_a_round(&watch, "mover"));
}

/* The maker has dirtied the inode, and is busy elsewhere. */
static void a_files_maker_is_not_blamed_for_what_another_maps(void **state)
{
    WATCH(watch, *state);
    int fd = hold(open_file("mapped"));

    prctl(PR_SET_NAME, "maker");
    append(fd, 1);
    assert_ok(ftruncate(fd, FILE_BYTES));
    after_a_round(&watch, "maker");
    usleep(20000); /* a tick of the timestamps' clock */
    prctl(PR_SET_NAME, WRITER);
    add_through_a_mapping(fd, 0);
    assert_in_range(grown_by(&watch, WRITER), FILE_BYTES - 4 * PL_MIB, FILE_BYTES + PL_MIB);
    assert_in_range(grown_by(&watch, "maker"), 0, 4 * PL_MIB);
}

static void events_that_find_the_ring_full_are_counted(void **state)
{
    WATCH(watch, *state);
    int fd = hold(open_file("file"));

    /* Each round renews the allowance, and the largest ring holds 32,768 events. */
    for (int64_t block = 0; block < 40000 && pl_writes_lost(watch.writes) == 0; block++) {
        watch.writes->probes->bss->settings.round++;
        assert_ok(fallocate(fd, 0, block * 4096, 4096));
    }
    assert_true(pl_writes_lost(watch.writes) > 0);
}

static void a_deleted_file_counts_until_it_is_closed(void **state)
{
    WATCH(watch, *state);
    int fd = open_file("hidden");

    prctl(PR_SET_NAME, WRITER);
    assert_ok(unlink("hidden"));
    append(fd, 2 * FILE_BYTES);
    assert_in_range(grown_by(&watch, WRITER), 2 * FILE_BYTES - PL_MIB, 2 * FILE_BYTES + PL_MIB);
    assert_true(watch.ledger.files && watch.ledger.files->unlinked);
    assert_true(watch.ledger.large_deletion_ns > 0);
    assert_ok(close(fd));
    AWAIT((struct site *)*state, grown_by(&watch, WRITER) <= 0);
}

static void readers_overwrites_and_pods_own_files_add_nothing(void **state)
{
    int fd = hold(open_file("old"));
    char byte;
    append(fd, FILE_BYTES);
    assert_ok(syncfs(fd));
    WATCH(watch, *state);

    prctl(PR_SET_NAME, "reader");
    assert_int_equal(pread(fd, &byte, 1, 0), 1);
    assert_null(after_a_round(&watch, "reader"));
    prctl(PR_SET_NAME, WRITER);
    assert_ok(syncfs(fd));
    write_at(fd, 0, FILE_BYTES);
    make_file("../pods/volume", FILE_BYTES);
    make_file("../logs/0.log", PL_MIB);
    assert_int_equal(grown_by(&watch, WRITER), 0);
    assert_int_equal(HASH_COUNT(watch.ledger.files), 1);
}

static void a_flood_of_small_files_is_sampled(void **state)
{
    const struct site *site = *state;
    const int count = SCALED(6000, 1500), bytes = 4096;
    WATCH(watch, site);

    prctl(PR_SET_NAME, WRITER);
    assert_ok(mkdir("cache", 0755));
    make_files("cache/", count, bytes);
    assert_in_range(grown_by(&watch, WRITER), count * bytes / 3, count * bytes * 2);
    assert_in_range(HASH_COUNT(watch.ledger.files), 64, 600);
    PL_AUTO(pl_freep)
    char *directory = pl_ledger_directory(&watch.ledger, after_a_round(&watch, WRITER));
    assert_string_equal(pl_text_after(directory, site->root), "/cache");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_ON_BOTH(each_way_of_writing_is_named),
        TEST_ON_BOTH(a_file_that_was_dirty_before_the_probes_came_is_found),
        TEST_ON_BOTH(an_allocation_goes_to_its_caller_and_not_to_who_made_the_file_dirty),
        TEST_ON_BOTH(a_mapping_is_followed_once_it_is_dirty),
        TEST_ON_BOTH(a_writer_through_a_mapping_is_sure),
        TEST_ON_BOTH(a_direct_writer_is_sure_though_the_file_was_dirty),
        TEST_ON_BOTH(speculation_is_known_in_a_pods_own_file_too),
        TEST_ON_BOTH(renaming_is_not_writing),
        TEST_ON_BOTH(a_files_maker_is_not_blamed_for_what_another_maps),
        TEST_ON_BOTH(events_that_find_the_ring_full_are_counted),
        TEST_ON_BOTH(a_deleted_file_counts_until_it_is_closed),
        TEST_ON_BOTH(readers_overwrites_and_pods_own_files_add_nothing),
        TEST_ON_BOTH(a_flood_of_small_files_is_sampled),
    };
    return RUN_KERNEL_TESTS("growers", tests);
}
