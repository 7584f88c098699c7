/* The CPU time that the probes add to a writer: the same work with and without them, in rounds that
 * are short beside the machine's moods. The fence is armed far above what is written. A third side,
 * with empty programs on the same tracepoints, shows the least that any probes could add. */
#include <bpf/bpf.h>
#include <pthread.h>

#include "base/text.h"
#include "kernel/files.h"
#include "kernel/ratios.h"
#include "kernel/site.h"
#include "meter/state.h"
#include "probes.skel.h"

#define ROUNDS 51
#define WRITERS_MAX 2
#define TRACEPOINTS_MAX 16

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
    return time_writes(name, 4096, 2048);
}

static int64_t large_writes(const char *name)
{
    return time_writes(name, PL_MIB, 32);
}

static int64_t create_write_unlink(const char *name)
{
    const int count = 300;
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

static int attach_empty_program(const char *tracepoint)
{
    const struct bpf_insn code[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
                                     { .code = BPF_JMP | BPF_EXIT } };
    PL_AUTO(pl_closep)
    int program =
        bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL, "GPL", code, PL_COUNT(code), NULL);
    int link = bpf_raw_tracepoint_open(tracepoint, program);
    assert_true(link >= 0);
    return link;
}

static enum pl_filesystem filesystem_of(const struct site *site)
{
    return site_is_xfs(site) ? PL_FILESYSTEM_XFS : PL_FILESYSTEM_EXT4;
}

static double with_nothing(struct site *site, const struct workload *workload)
{
    return measure(workload);
}

static double with_probes(struct site *site, const struct workload *workload)
{
    assert_ok(pl_probes_attach(&site->meter->probes, filesystem_of(site)));
    double ns = measure(workload);
    pl_probes_detach(&site->meter->probes, filesystem_of(site));
    return ns;
}

static double with_empty_programs(struct site *site, const struct workload *workload)
{
    int links[TRACEPOINTS_MAX], count = 0;
    struct bpf_program *program;
    bpf_object__for_each_program (program, site->meter->probes.object->obj) {
        const char *tracepoint = pl_text_after(bpf_program__section_name(program), "tp_btf/");
        if (tracepoint && bpf_program__autoload(program))
            links[count++] = attach_empty_program(tracepoint);
    }
    double ns = measure(workload);
    while (count > 0)
        close(links[--count]);
    return ns;
}

static struct spread percent_added(const double *with_ns, const double *without_ns)
{
    double percent[ROUNDS];
    for (int round = 0; round < ROUNDS; round++)
        percent[round] = 100 * (with_ns[round] / without_ns[round] - 1);
    return spread_of(percent, ROUNDS);
}

static void compare(struct site *site, const struct workload *workload)
{
    enum {
        NOTHING,
        PROBES,
        EMPTY,
        SIDES
    };
    double (*const sides[SIDES])(struct site *, const struct workload *) = {
        [NOTHING] = with_nothing, [PROBES] = with_probes, [EMPTY] = with_empty_programs
    };
    double ns[SIDES][ROUNDS];

    for (int round = 0; round < ROUNDS; round++)
        for (int turn = round; turn < round + SIDES; turn++)
            ns[turn % SIDES][round] = sides[turn % SIDES](site, workload);

    struct spread probes = percent_added(ns[PROBES], ns[NOTHING]);
    struct spread empty = percent_added(ns[EMPTY], ns[NOTHING]);
    printf("%-34s %+5.1f%% (quartiles %+.1f to %+.1f) of %.0f ns; empty programs %+.1f%%\n",
           workload->name, probes.median, probes.lower_quartile, probes.upper_quartile,
           spread_of(ns[NOTHING], ROUNDS).median, empty.median);
}

static void added_cpu(void **state)
{
    struct site *site = *state;
    start_probes(site);
    pl_probes_detach(&site->meter->probes, filesystem_of(site));
    for (size_t i = 0; i < PL_COUNT(workloads); i++)
        compare(site, &workloads[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = { TEST_ON_BOTH(added_cpu) };
    return RUN_KERNEL_TESTS("overhead", tests);
}
