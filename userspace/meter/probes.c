#include "meter/probes.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/statfs.h>

#include "base/array.h"
#include "base/log.h"
#include "base/text.h"
#include "probes.skel.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"
#define SWEEP_ENTRIES 1024

static const struct {
    const char *name; /* also how its programs' names begin */
    long magic;
} filesystems[] = {
    [PL_FILESYSTEM_EXT4] = { "ext4", EXT4_SUPER_MAGIC },
    [PL_FILESYSTEM_XFS] = { "xfs", XFS_SUPER_MAGIC },
};

const char *pl_filesystem_name(enum pl_filesystem filesystem)
{
    return filesystems[filesystem].name;
}

int pl_filesystem_from_magic(long magic)
{
    for (int i = 0; i < PL_FILESYSTEM_COUNT; i++)
        if (filesystems[i].magic == magic)
            return i;
    return -EOPNOTSUPP;
}

/* -1 for a program that serves every filesystem. */
static int filesystem_of(const struct bpf_program *program)
{
    for (int i = 0; i < PL_FILESYSTEM_COUNT; i++)
        if (pl_text_after(bpf_program__name(program), filesystems[i].name))
            return i;
    return -1;
}

/* The verifier's log runs to many lines, and only someone who is debugging wants it. */
__attribute__((format(printf, 2, 0))) static int log_libbpf(enum libbpf_print_level level,
                                                            const char *format, va_list arguments)
{
    PL_AUTO(pl_freep) char *text = NULL;
    if (level != LIBBPF_WARN || vasprintf(&text, format, arguments) < 0)
        return 0;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        if (*line)
            pl_debug("%s", line);
    return 0;
}

static int run(const struct bpf_program *program, struct pl_batch batch)
{
    LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = &batch, .ctx_size_in = sizeof(batch));
    int r = bpf_prog_test_run_opts(bpf_program__fd(program), &options);
    return r < 0 ? r : (int)options.retval;
}

static void *map_slots(const struct bpf_map *map)
{
    void *slots = mmap(NULL, (size_t)bpf_map__max_entries(map) * bpf_map__value_size(map),
                       PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);
    return slots == MAP_FAILED ? NULL : slots;
}

void pl_probes_done(struct pl_probes *probes)
{
    if (probes->scopes)
        munmap(probes->scopes, probes->slot_count * sizeof(*probes->scopes));
    if (probes->gauges)
        munmap(probes->gauges, probes->slot_count * sizeof(*probes->gauges));
    if (probes->tenants)
        munmap(probes->tenants, probes->slot_count * sizeof(*probes->tenants));
    ring_buffer__free(PL_MOVE(probes->wakeups));
    pl_probes_bpf__destroy(PL_MOVE(probes->object));
    probes->scopes = NULL;
    probes->gauges = NULL;
    probes->tenants = NULL;
    probes->shared = NULL;
}

static int ignore_record(void *context, void *data, size_t size)
{
    (void)context, (void)data, (void)size;
    return 0;
}

static int open_maps(struct pl_probes *probes)
{
    struct pl_probes_bpf *object = probes->object;
    probes->shared = &object->bss->shared;
    probes->scopes = map_slots(object->maps.scopes);
    probes->gauges = map_slots(object->maps.gauges);
    probes->tenants = map_slots(object->maps.tenants);
    probes->wakeups =
        ring_buffer__new(bpf_map__fd(object->maps.wakeups), ignore_record, NULL, NULL);
    if (!probes->scopes || !probes->gauges || !probes->tenants || !probes->wakeups)
        return -ENOMEM;
    return run(object->progs.introduce, (struct pl_batch){ 0 });
}

/* `wanted` has a bit for each filesystem. */
static int try_load(struct pl_probes *probes, const struct pl_meter_options *options,
                    unsigned wanted, bool with_folios)
{
    struct pl_probes_bpf *object = probes->object = pl_probes_bpf__open();
    if (!object)
        return -errno;

    struct bpf_program *program;
    bpf_object__for_each_program (program, object->obj) {
        int filesystem = filesystem_of(program);
        bpf_program__set_autoload(program, filesystem < 0 || wanted & 1U << filesystem);
    }
    bpf_program__set_autoload(
        with_folios ? object->progs.xfs_page_dirtied : object->progs.xfs_folio_dirtied, false);
    object->rodata->page_shift = (uint32_t)__builtin_ctz((unsigned)getpagesize());
    bpf_map__set_max_entries(object->maps.inodes, (uint32_t)options->max_inodes);
    bpf_map__set_max_entries(object->maps.scopes, probes->slot_count);
    bpf_map__set_max_entries(object->maps.gauges, probes->slot_count);
    bpf_map__set_max_entries(object->maps.tenants, probes->slot_count);

    int r = pl_probes_bpf__load(object);
    if (r == 0)
        r = open_maps(probes);
    if (r < 0)
        pl_probes_done(probes);
    return r;
}

static void explain(struct pl_error *problem, const char *name, int code)
{
    if (access(KERNEL_BTF, R_OK) < 0)
        pl_error_set(problem, code, "the kernel has no BTF (%s)", KERNEL_BTF);
    else if (code == -EPERM)
        pl_error_set(problem, code,
                     "loading probes is not permitted (it needs CAP_BPF, "
                     "CAP_PERFMON and a kernel that is not locked down)");
    else if (code == -ESRCH)
        pl_error_set(problem, code,
                     "the kernel shows no %s tracepoints (its module is not loaded, "
                     "or reading its BTF needs CAP_SYS_ADMIN)",
                     name);
    else
        pl_error_set(problem, code, "the kernel refused the %s probes: %m", name);
}

static unsigned wanted_filesystems(const struct pl_meter_options *options)
{
    struct statfs status;
    if (options->walk_only)
        return 0;
    if (!options->only_for_path)
        return (1U << PL_FILESYSTEM_COUNT) - 1;
    int filesystem =
        statfs(options->only_for_path, &status) < 0 ? -1 : pl_filesystem_from_magic(status.f_type);
    return filesystem < 0 ? 0 : 1U << filesystem;
}

static int load_for(struct pl_probes *probes, const struct pl_meter_options *options,
                    unsigned wanted)
{
    int r = try_load(probes, options, wanted, true);
    if (r == -ESRCH && wanted & 1U << PL_FILESYSTEM_XFS)
        r = try_load(probes, options, wanted, false);
    return r;
}

void pl_probes_load(struct pl_probes *probes, const struct pl_meter_options *options)
{
    *probes = (struct pl_probes){ .slot_count = (uint32_t)options->max_scopes + 1 };
    unsigned wanted = wanted_filesystems(options), loaded = 0;
    int failures[PL_FILESYSTEM_COUNT] = { 0 };
    libbpf_set_print(log_libbpf);

    /* All that are wanted at once; failing that, the first that loads alone. */
    if (wanted & (wanted - 1) && load_for(probes, options, wanted) == 0)
        loaded = wanted;
    for (int i = 0; i < PL_FILESYSTEM_COUNT && !loaded; i++)
        if (wanted & 1U << i && (failures[i] = load_for(probes, options, 1U << i)) == 0)
            loaded = 1U << i;

    for (int i = 0; i < PL_FILESYSTEM_COUNT; i++) {
        struct pl_error *problem = &probes->filesystems[i].problem;
        probes->filesystems[i].loaded = loaded & 1U << i;
        if (!(wanted & 1U << i))
            pl_error_set(problem, 0, "probes are turned off");
        else if (!probes->filesystems[i].loaded)
            explain(problem, filesystems[i].name, failures[i] ?: -ESRCH);
    }
}

void pl_probes_detach(struct pl_probes *probes, enum pl_filesystem filesystem)
{
    struct bpf_object_skeleton *skeleton = probes->object->skeleton;
    for (int i = 0; i < skeleton->prog_cnt; i++)
        if (filesystem_of(*skeleton->progs[i].prog) == (int)filesystem)
            bpf_link__destroy(PL_MOVE(*skeleton->progs[i].link));
    probes->filesystems[filesystem].attached = false;
}

int pl_probes_attach(struct pl_probes *probes, enum pl_filesystem filesystem)
{
    __auto_type state = &probes->filesystems[filesystem];
    if (!state->loaded || state->attached)
        return state->loaded ? 0 : -EOPNOTSUPP;

    struct bpf_object_skeleton *skeleton = probes->object->skeleton;
    for (int i = 0; i < skeleton->prog_cnt; i++) {
        struct bpf_program *program = *skeleton->progs[i].prog;
        if (filesystem_of(program) != (int)filesystem || !bpf_program__autoload(program) ||
            bpf_program__type(program) != BPF_PROG_TYPE_TRACING)
            continue;
        *skeleton->progs[i].link = bpf_program__attach(program);
        if (!*skeleton->progs[i].link) {
            int r = -errno;
            pl_probes_detach(probes, filesystem);
            state->loaded = false;
            explain(&state->problem, filesystems[filesystem].name, r);
            return r;
        }
    }
    state->attached = true;
    return 0;
}

int pl_probes_wakeup_fd(const struct pl_probes *probes)
{
    return ring_buffer__epoll_fd(probes->wakeups);
}

void pl_probes_acknowledge(struct pl_probes *probes)
{
    if (!probes->object)
        return;
    ring_buffer__consume(probes->wakeups);
    __atomic_store_n(&probes->shared->wake_pending, 0, __ATOMIC_SEQ_CST);
}

int64_t pl_probes_missed_events(const struct pl_probes *probes)
{
    int64_t missed = 0;
    struct bpf_program *program;
    if (!probes->object)
        return 0;

    bpf_object__for_each_program (program, probes->object->obj) {
        struct bpf_prog_info info = { 0 };
        uint32_t size = sizeof(info);
        /* The per-folio probes only hurry the fence; no count depends on them. */
        if (bpf_program__autoload(program) &&
            !pl_text_ends_with(bpf_program__name(program), "_dirtied") &&
            bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size) == 0)
            missed += (int64_t)info.recursion_misses;
    }
    return missed;
}

int pl_probes_visit(const struct pl_probes *probes, enum pl_filesystem filesystem,
                    uint32_t scope_id, const struct pl_visit *visits, size_t count)
{
    const struct bpf_program *program = filesystem == PL_FILESYSTEM_XFS
                                            ? probes->object->progs.xfs_visit
                                            : probes->object->progs.ext4_visit;
    return run(program,
               (struct pl_batch){ .items = (uintptr_t)visits, .count = count, .scope = scope_id });
}

void pl_probes_begin_holding(const struct pl_probes *probes, uint32_t scope_id)
{
    if (scope_id)
        __atomic_store_n(&probes->scopes[scope_id].visited, true, __ATOMIC_SEQ_CST);
    else
        __atomic_store_n(&probes->shared->visiting_unlinked, true, __ATOMIC_SEQ_CST);
}

void pl_probes_end_holding(const struct pl_probes *probes, uint32_t scope_id)
{
    __atomic_store_n(&probes->shared->visiting_unlinked, false, __ATOMIC_SEQ_CST);
    __atomic_store_n(&probes->scopes[scope_id].visited, false, __ATOMIC_SEQ_CST);
    __atomic_store_n(&probes->scopes[scope_id].excused_bytes, 0, __ATOMIC_SEQ_CST);
    __atomic_store_n(&probes->scopes[scope_id].excused_inodes, 0, __ATOMIC_SEQ_CST);
}

static bool is_swept(const struct pl_probes *probes, const struct pl_sweep *sweep,
                     const struct pl_inode_entry *entry)
{
    const struct pl_scope_slot *scope = &probes->scopes[entry->scope];
    return !PL_ONCE(scope->live) ||
           (entry->scope == sweep->scope_id && entry->charge.epoch != scope->epoch);
}

int pl_probes_sweep_step(const struct pl_probes *probes, struct pl_sweep *sweep)
{
    struct pl_inode_key keys[SWEEP_ENTRIES];
    struct pl_inode_entry entries[SWEEP_ENTRIES];
    uint32_t count = SWEEP_ENTRIES, doomed = 0;

    int r = bpf_map_lookup_batch(bpf_map__fd(probes->object->maps.inodes),
                                 sweep->started ? &sweep->position : NULL, &sweep->position, keys,
                                 entries, &count, NULL);
    if (r < 0 && r != -ENOENT)
        return r;
    sweep->started = true;

    for (uint32_t i = 0; i < count; i++) {
        if (!is_swept(probes, sweep, &entries[i]))
            continue;
        keys[doomed++] = keys[i];
        if (entries[i].scope == sweep->scope_id && !entries[i].charge.unlinked)
            sweep->dropped_bytes += pl_charge_bytes(entries[i].charge);
    }
    for (uint32_t first = 0; first < doomed; first += PL_BATCH_MAX)
        run(probes->object->progs.sweep,
            (struct pl_batch){ .items = (uintptr_t)&keys[first],
                               .count = doomed - first,
                               .keep_unlinked = sweep->keep_unlinked });
    return r == 0;
}
