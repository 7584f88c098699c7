/* The CPU time that the probes add to a writer: the same work with and without them, in alternating
 * pairs. With them, the fence is armed far above what is written. */
#include <pthread.h>

#include "kernel/files.h"
#include "kernel/ratios.h"
#include "kernel/site.h"

#define PAIRS 31
#define WRITERS_MAX 2

static char data[PL_MIB];

static int64_t time_writes(const char *name, size_t size, int count)
{
    int fd = open_file(name);
    int64_t start_ns = pl_thread_cpu_ns();
    for (int i = 0; i < count; i++)
        assert_int_equal(write(fd, data, size), size);
    int64_t spent_ns = pl_thread_cpu_ns() - start_ns;
    assert_ok(unlink(name) | close(fd));
    return spent_ns / count;
}

static int64_t small_appends(const char *name)
{
    return time_writes(name, 4096, 8192);
}

static int64_t large_writes(const char *name)
{
    return time_writes(name, PL_MIB, 32);
}

static int64_t create_write_unlink(const char *name)
{
    const int count = 1000;
    int64_t start_ns = pl_thread_cpu_ns();
    for (int i = 0; i < count; i++) {
        int fd = open_file(name);
        assert_int_equal(write(fd, data, 4096), 4096);
        assert_ok(close(fd) | unlink(name));
    }
    return (pl_thread_cpu_ns() - start_ns) / count;
}

static const struct workload {
    const char *name;
    int64_t (*run)(const char *name); /* returns CPU nanoseconds for each operation */
    const char *directory;
    int writers;
} workloads[] = {
    { "4 KiB appends", small_appends, ".", 1 },
    { "4 KiB appends, two writers", small_appends, ".", 2 },
    { "create-write-unlink", create_write_unlink, ".", 1 },
    { "create-write-unlink, two writers", create_write_unlink, ".", 2 },
    { "1 MiB writes", large_writes, ".", 1 },
    { "untracked 4 KiB appends", small_appends, "..", 1 },
    { "untracked create-write-unlink", create_write_unlink, "..", 1 },
};

struct writer {
    const struct workload *workload;
    char name[32];
    pthread_t thread;
    int64_t ns;
};

/* The first run warms the caches; the best of the rest is the least disturbed. */
static void *write_thrice(void *context)
{
    struct writer *writer = context;
    writer->workload->run(writer->name);
    writer->ns = writer->workload->run(writer->name);
    writer->ns = pl_min(writer->ns, writer->workload->run(writer->name));
    return NULL;
}

static double measure(const struct workload *workload)
{
    struct writer writers[WRITERS_MAX];
    double sum = 0;
    for (int i = 0; i < workload->writers; i++) {
        writers[i].workload = workload;
        snprintf(writers[i].name, sizeof(writers[i].name), "%s/file%d", workload->directory, i);
        assert_ok(pthread_create(&writers[i].thread, NULL, write_thrice, &writers[i]));
    }
    for (int i = 0; i < workload->writers; i++) {
        assert_ok(pthread_join(writers[i].thread, NULL));
        sum += (double)writers[i].ns;
    }
    return sum / workload->writers;
}

static void start_probes(struct site *site)
{
    site_count(site);
    assert_ok(pl_gauge_new(site->tenant, &site->gauge));
    assert_ok(pl_gauge_set(site->gauge, &(struct pl_gauge_member){ site->scope }, 1,
                           (struct pl_gauge_marks){ PL_GIB, PL_GIB, PL_UNLIMITED, PL_UNLIMITED }));
}

static void added_cpu(void **state)
{
    struct site *site = *state;
    double ns[2][PL_COUNT(workloads)][PAIRS], percent[PAIRS];

    for (int turn = 0; turn < 2 * PAIRS; turn++) {
        /* Without, with, with, without: neither always goes first. */
        bool with = (turn + 1) / 2 % 2;
        if (with && !site->meter)
            start_probes(site);
        if (!with)
            pl_meter_free(PL_MOVE(site->meter));
        for (size_t i = 0; i < PL_COUNT(workloads); i++)
            ns[with][i][turn / 2] = measure(&workloads[i]);
    }

    for (size_t i = 0; i < PL_COUNT(workloads); i++) {
        for (int pair = 0; pair < PAIRS; pair++)
            percent[pair] = 100 * (ns[true][i][pair] / ns[false][i][pair] - 1);
        struct spread added = spread_of(percent, PAIRS);
        printf("%-34s %+5.1f%% (quartiles %+.1f to %+.1f) of %.0f ns\n", workloads[i].name,
               added.median, added.lower_quartile, added.upper_quartile,
               spread_of(ns[false][i], PAIRS).median);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { TEST_ON_BOTH(added_cpu) };
    return RUN_KERNEL_TESTS("overhead", tests);
}
