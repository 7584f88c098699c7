#include "kernel/paired.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <string.h>

#include "base/text.h"
#include "disk/writes.h"
#include "kernel/files.h"
#include "kernel/ratios.h"
#include "meter/state.h"
#include "writes.skel.h"

#define NEIGHBOURS 50
#define NEIGHBOURS_LIMIT (100 * PL_MIB)
#define ROUNDS_MAX 201

enum side {
    NO_PROBES,
    AS_THE_METER_CHOOSES,
    EMPTY_PROGRAMS,
    FINE_GEAR,
    SIDE_COUNT,
};

static void add_neighbour(struct site *site, int number, int64_t bytes)
{
    struct pl_tenant *tenant;
    struct pl_scope *scope;
    struct pl_group *group;
    PL_AUTO(pl_freep) char *path = pl_text_format("%s/neighbour%d", site->base, number);
    PL_AUTO(pl_freep) char *file = pl_text_format("%s/log", path);
    struct pl_scope_spec spec = { .path = path, .fenced = true, .sealed = true };
    struct pl_group_thresholds limits = { NEIGHBOURS_LIMIT, NEIGHBOURS_LIMIT + 8 * PL_MIB,
                                          PL_UNLIMITED, PL_UNLIMITED };

    assert_ok(mkdir(path, 0755));
    make_file(file, bytes);
    assert_ok(pl_tenant_new(site->meter, &tenant) ?: pl_scope_new(tenant, &spec, &scope));
    assert_ok(pl_group_new(tenant, &group)
                  ?: pl_group_set(group, &(struct pl_group_member){ scope }, 1, limits));
}

static int write_slowly(void *unused)
{
    for (int turn = 0;; turn++, usleep(20000)) {
        char path[32];
        snprintf(path, sizeof(path), "../neighbour%d/log", turn % NEIGHBOURS);
        make_file(path, 16 * PL_KIB);
    }
}

void start_paired_runs(struct site *site)
{
    assert_ok(mkdir("../unmetered", 0755));
    site_count(site);
    site_fence(site, 100 * PL_GIB, PL_UNLIMITED);
    for (int i = 0; i <= NEIGHBOURS; i++)
        add_neighbour(site, i, i < NEIGHBOURS ? 0 : NEIGHBOURS_LIMIT * 95 / 100);
    site_spawn(site, write_slowly, NULL);
    assert_ok(shell("sync -f . && sleep 2"));
}

static int attach_empty_program(const char *tracepoint)
{
    const struct bpf_insn code[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
                                     { .code = BPF_JMP | BPF_EXIT } };
    PL_AUTO(pl_closep)
    int program =
        bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL, "GPL", code, PL_COUNT(code), NULL);
    return hold(bpf_raw_tracepoint_open(tracepoint, program));
}

static void attach_empty_programs(const struct bpf_object *object)
{
    struct bpf_program *program;
    bpf_object__for_each_program (program, object) {
        const char *tracepoint = pl_text_after(bpf_program__section_name(program), "tp_btf/");
        if (tracepoint && !pl_text_after(bpf_program__name(program), "fine_"))
            attach_empty_program(tracepoint);
    }
}

static void ignore(const struct pl_write *write, void *context)
{
}

/* As the agent has them, with a round each second. GROWERS=0 leaves them out. */
static void set_growers_probes(bool attached)
{
    static struct pl_writes *writes;
    static int64_t collected_ns;
    struct stat status;

    if (!writes)
        assert_ok(pl_writes_new(&writes, NULL));
    assert_ok(stat(".", &status));
    pl_writes_watch(writes, &status.st_dev, 1);
    pl_writes_bpf__detach(writes->probes);
    if (attached && setting("GROWERS", 1))
        assert_ok(pl_writes_bpf__attach(writes->probes));
    if (pl_monotonic_ns() - collected_ns >= PL_SECOND) {
        pl_writes_collect(writes, ignore, NULL);
        collected_ns = pl_monotonic_ns();
    }
}

static void set_side(struct site *site, enum side side)
{
    struct pl_meter *meter = site->meter;
    enum pl_filesystem filesystem = site->scope->filesystem;

    release_held_files();
    set_growers_probes(side == AS_THE_METER_CHOOSES || side == FINE_GEAR);
    pthread_mutex_lock(&meter->settler.lock);
    if (side == AS_THE_METER_CHOOSES || side == FINE_GEAR)
        assert_ok(pl_probes_attach(&meter->probes, filesystem, PL_GEAR_COARSE));
    else
        pl_probes_detach(&meter->probes, filesystem, PL_GEAR_COARSE);
    if (side == EMPTY_PROGRAMS)
        attach_empty_programs(meter->probes.filesystems[filesystem].object);
    /* The neighbours must not have engaged the fine gear by themselves. */
    int64_t *fine_until_ns = &meter->settler.fine_until_ns[filesystem];
    assert_true(*fine_until_ns == PL_UNLIMITED || *fine_until_ns < pl_monotonic_ns());
    *fine_until_ns = side == FINE_GEAR ? PL_UNLIMITED : 0;
    pthread_mutex_unlock(&meter->settler.lock);
    pl_meter_settle(meter);
}

static struct spread percent_added(const double *with_ns, const double *without_ns, int rounds)
{
    double percent[ROUNDS_MAX];
    for (int round = 0; round < rounds; round++)
        percent[round] = 100 * (with_ns[round] / without_ns[round] - 1);
    return spread_of(percent, rounds);
}

static void compare_in(struct site *site, const struct paired_work *work, const char *directory)
{
    int sides = work->in_detail ? SIDE_COUNT : AS_THE_METER_CHOOSES + 1;
    int rounds = (int)pl_min(setting("ROUNDS", work->rounds), ROUNDS_MAX);
    double ns[SIDE_COUNT][ROUNDS_MAX] = { 0 };

    assert_ok(chdir(site->base) | chdir(directory));
    for (int round = 0; round < rounds; round++) {
        for (int turn = round; turn < round + sides; turn++) {
            set_side(site, turn % sides);
            ns[turn % sides][round] = work->run(work->context);
        }
    }
    set_side(site, AS_THE_METER_CHOOSES);

    struct spread added = percent_added(ns[AS_THE_METER_CHOOSES], ns[NO_PROBES], rounds);
    printf("%-24s %-9s %+5.1f%% (quartiles %+.1f to %+.1f)", work->name, directory, added.median,
           added.lower_quartile, added.upper_quartile);
    if (work->in_detail)
        printf("; empty programs %+.1f%%; fine gear %+.0f%%",
               percent_added(ns[EMPTY_PROGRAMS], ns[NO_PROBES], rounds).median,
               percent_added(ns[FINE_GEAR], ns[NO_PROBES], rounds).median);
    printf("; %.0f ns without\n", spread_of(ns[NO_PROBES], rounds).median);
}

void compare_paired_runs(struct site *site, const struct paired_work *work)
{
    if (!strstr(work->name, getenv("WORK") ?: ""))
        return;
    compare_in(site, work, "scope");
    compare_in(site, work, "unmetered");
}
