#include "meter/probes.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <sys/utsname.h>

#include "base/log.h"
#include "base/text.h"
#include "ext4.skel.h"
#include "meter/calls.h"
#include "meter/diagnosis.h"
#include "xfs.skel.h"

#define OBJECT_NAME "plimsoll"
#define GLOBALS_MAP OBJECT_NAME ".bss"
/* About 32 MiB. */
#define PREALLOCATED_INODES_MAX (1 << 18)

static const struct {
    const char *name;
    long magic;
    const void *(*elf_bytes)(size_t *ret_size);
} filesystems[] = {
    [PL_FILESYSTEM_EXT4] = { "ext4", EXT4_SUPER_MAGIC, pl_ext4_bpf__elf_bytes },
    [PL_FILESYSTEM_XFS] = { "xfs", XFS_SUPER_MAGIC, pl_xfs_bpf__elf_bytes },
};

static const char *const call_names[PL_CALL_COUNT] = {
    [PL_CALL_VISIT] = "visit",
    [PL_CALL_SETTLE] = "settle",
    [PL_CALL_SWEEP] = "sweep",
    [PL_CALL_INTRODUCE] = "introduce",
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

/* ---- Maps ---- */

int pl_probes_map_fd(const struct pl_probes *probes, const char *name)
{
    return bpf_object__find_map_fd_by_name(probes->maps_owner, name);
}

static void *map_memory(const struct pl_probes *probes, const char *name, size_t size)
{
    void *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, pl_probes_map_fd(probes, name), 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static void unmap(void *memory, size_t size)
{
    if (memory)
        munmap(memory, size);
}

static void close_maps(struct pl_probes *probes)
{
    unmap(PL_MOVE(probes->globals), sizeof(*probes->globals));
    unmap(PL_MOVE(probes->scopes), probes->slot_count * sizeof(*probes->scopes));
    unmap(PL_MOVE(probes->groups), probes->slot_count * sizeof(*probes->groups));
    unmap(PL_MOVE(probes->tenants), probes->slot_count * sizeof(*probes->tenants));
    probes->maps_owner = NULL;
}

static int open_maps(struct pl_probes *probes, struct bpf_object *object)
{
    probes->maps_owner = object;
    probes->globals = map_memory(probes, GLOBALS_MAP, sizeof(*probes->globals));
    probes->scopes = map_memory(probes, "scopes", probes->slot_count * sizeof(*probes->scopes));
    probes->groups = map_memory(probes, "groups", probes->slot_count * sizeof(*probes->groups));
    probes->tenants = map_memory(probes, "tenants", probes->slot_count * sizeof(*probes->tenants));
    if (!probes->globals || !probes->scopes || !probes->groups || !probes->tenants)
        return -ENOMEM;

    int cpu_count = libbpf_num_possible_cpus();
    probes->globals->node.cpu_count = (uint32_t)cpu_count;
    probes->globals->node.page_shift = (uint32_t)__builtin_ctz((unsigned)getpagesize());
    /* A new entry has round 0, and must not look as if it had been queued. */
    probes->globals->node.round = 1;
    return cpu_count < 0 ? cpu_count : 0;
}

/* Until BPF got an allocator of its own, in 6.1, a raw tracepoint program whose hash map allocates
 * as it goes makes the kernel warn. That taints it, or panics it under panic_on_warn. */
static bool needs_preallocation(void)
{
    struct utsname names;
    if (uname(&names) == 0 && strverscmp(names.release, "6.1") >= 0)
        return false;
    struct btf *types = btf__load_vmlinux_btf();
    bool has_allocator =
        types && btf__find_by_name_kind(types, "bpf_mem_alloc", BTF_KIND_STRUCT) > 0;
    btf__free(types);
    return !has_allocator;
}

static int prepare_map(const struct pl_probes *probes, struct bpf_map *map)
{
    const char *name = bpf_map__name(map);
    if (pl_text_after(name, "own_") || strstr(name, ".rodata"))
        return 0;
    if (probes->maps_owner)
        return bpf_map__reuse_fd(map, pl_probes_map_fd(probes, name));
    if (strcmp(name, "inodes") == 0)
        return bpf_map__set_map_flags(map, probes->is_preallocated ? 0 : BPF_F_NO_PREALLOC)
                   ?: bpf_map__set_max_entries(map, (uint32_t)probes->inode_capacity);
    if (bpf_map__type(map) == BPF_MAP_TYPE_ARRAY && !bpf_map__is_internal(map))
        return bpf_map__set_max_entries(map, probes->slot_count);
    return 0;
}

/* ---- Loading ---- */

static void unload(struct pl_probes *probes, enum pl_filesystem filesystem)
{
    struct pl_filesystem_probes *own = &probes->filesystems[filesystem];
    for (enum pl_gear gear = 0; gear < PL_GEAR_COUNT; gear++)
        pl_probes_detach(probes, filesystem, gear);
    pl_hooks_done(&own->hooks);
    if (own->object == probes->maps_owner)
        close_maps(probes);
    bpf_object__close(PL_MOVE(own->object));
}

void pl_probes_done(struct pl_probes *probes)
{
    for (enum pl_filesystem filesystem = 0; filesystem < PL_FILESYSTEM_COUNT; filesystem++)
        unload(probes, filesystem);
}

static int introduce(struct pl_probes *probes, enum pl_filesystem filesystem)
{
    uint32_t first = probes->vital_count;
    struct bpf_program *program;
    bpf_object__for_each_program (program, probes->filesystems[filesystem].object) {
        if (!pl_text_after(bpf_program__name(program), "vital_"))
            continue;
        if (probes->vital_count == PL_VITAL_PROBES_MAX)
            return -E2BIG;
        probes->vital_fds[probes->vital_count++] = bpf_program__fd(program);
    }
    return pl_call_introduce(probes, filesystem, first);
}

static int try_load(struct pl_probes *probes, enum pl_filesystem filesystem, const char *left_out)
{
    struct pl_filesystem_probes *own = &probes->filesystems[filesystem];
    size_t size;
    const void *bytes = filesystems[filesystem].elf_bytes(&size);
    LIBBPF_OPTS(bpf_object_open_opts, open_options, .object_name = OBJECT_NAME);
    own->object = bpf_object__open_mem(bytes, size, &open_options);
    if (!own->object)
        return -errno;

    int r = 0;
    struct bpf_program *program;
    bpf_object__for_each_program (program, own->object)
        if (pl_program_is_hook(program) || pl_text_equal(bpf_program__name(program), left_out))
            r = r ?: bpf_program__set_autoload(program, false);
    struct bpf_map *map;
    bpf_object__for_each_map(map, own->object) r = r ?: prepare_map(probes, map);
    r = r ?: bpf_object__load(own->object);
    if (r == 0 && !probes->maps_owner)
        r = open_maps(probes, own->object);
    for (enum pl_call call = 0; r == 0 && call < PL_CALL_COUNT; call++)
        own->call_fds[call] =
            bpf_program__fd(bpf_object__find_program_by_name(own->object, call_names[call]));
    return r ?: introduce(probes, filesystem);
}

static int load(struct pl_probes *probes, enum pl_filesystem filesystem, const char *left_out)
{
    uint32_t vital_count = probes->vital_count;
    int r = try_load(probes, filesystem, left_out);
    if (r < 0) {
        unload(probes, filesystem);
        probes->vital_count = vital_count;
    }
    return r;
}

static void load_hooks(struct pl_probes *probes, enum pl_filesystem filesystem, bool wanted)
{
    struct pl_filesystem_probes *own = &probes->filesystems[filesystem];
    size_t size;
    const void *bytes = filesystems[filesystem].elf_bytes(&size);

    if (wanted)
        pl_hooks_load(&own->hooks, own->object, bytes, size, &probes->globals->node);
    else
        pl_error_set(&own->hooks.problem, 0, "hooks are turned off");
}

static bool is_wanted(const struct pl_meter_options *options, enum pl_filesystem filesystem)
{
    struct statfs status;
    if (options->walk_only || !options->only_for_path)
        return !options->walk_only;
    return statfs(options->only_for_path, &status) == 0 &&
           status.f_type == filesystems[filesystem].magic;
}

void pl_probes_load(struct pl_probes *probes, const struct pl_meter_options *options)
{
    *probes = (struct pl_probes){ .slot_count = (uint32_t)options->max_scopes + 1,
                                  .batch_lock = PTHREAD_MUTEX_INITIALIZER };
    libbpf_set_print(log_libbpf);
    probes->is_preallocated =
        options->preallocate || (!options->walk_only && needs_preallocation());
    probes->inode_capacity = pl_min(
        options->max_inodes, probes->is_preallocated ? PREALLOCATED_INODES_MAX : PL_UNLIMITED);

    for (enum pl_filesystem filesystem = 0; filesystem < PL_FILESYSTEM_COUNT; filesystem++) {
        struct pl_error *problem = &probes->filesystems[filesystem].problem;
        if (!is_wanted(options, filesystem)) {
            pl_error_set(problem, 0, "probes are turned off");
            continue;
        }
        int r = load(probes, filesystem, "fine_page_dirtied");
        if (r == -ESRCH && filesystem == PL_FILESYSTEM_XFS)
            r = load(probes, filesystem, "fine_folio_dirtied");
        if (r < 0)
            pl_diagnose_here(filesystems[filesystem].name, r, problem);
        else
            load_hooks(probes, filesystem, options->with_hooks);
    }
}

/* ---- Gears ---- */

void pl_probes_detach(struct pl_probes *probes, enum pl_filesystem filesystem, enum pl_gear gear)
{
    struct pl_filesystem_probes *own = &probes->filesystems[filesystem];
    PL_ONCE(own->attached[gear]) = false;
    for (size_t i = 0; i < PL_GEAR_PROBES_MAX; i++)
        bpf_link__destroy(PL_MOVE(own->links[gear][i]));
}

static bool is_of_gear(const struct bpf_program *program, enum pl_gear gear)
{
    bool is_fine = pl_text_after(bpf_program__name(program), "fine_");
    return bpf_program__autoload(program) && is_fine == (gear == PL_GEAR_FINE) &&
           bpf_program__type(program) == BPF_PROG_TYPE_TRACING;
}

int pl_probes_attach(struct pl_probes *probes, enum pl_filesystem filesystem, enum pl_gear gear)
{
    struct pl_filesystem_probes *own = &probes->filesystems[filesystem];
    if (!own->object)
        return -EOPNOTSUPP;
    if (own->attached[gear])
        return 0;

    size_t count = 0;
    struct bpf_program *program;
    bpf_object__for_each_program (program, own->object) {
        if (!is_of_gear(program, gear))
            continue;
        struct bpf_link *link = count < PL_GEAR_PROBES_MAX ? bpf_program__attach(program) : NULL;
        if (!link) {
            int r = count < PL_GEAR_PROBES_MAX ? -errno : -E2BIG;
            pl_probes_detach(probes, filesystem, gear);
            return r;
        }
        own->links[gear][count++] = link;
    }
    PL_ONCE(own->attached[gear]) = true;
    return 0;
}

void pl_probes_notice_skips(const struct pl_probes *probes)
{
    uint64_t skipped_runs = 0;
    for (uint32_t i = 0; i < probes->vital_count; i++) {
        struct bpf_prog_info info = { 0 };
        if (bpf_obj_get_info_by_fd(probes->vital_fds[i], &info, &(uint32_t){ sizeof(info) }) == 0)
            skipped_runs += info.recursion_misses;
    }
    if (!skipped_runs || skipped_runs <= PL_ONCE(probes->globals->node.skipped_runs))
        return;
    __atomic_fetch_add(&probes->globals->node.era, 1, __ATOMIC_SEQ_CST);
    __atomic_store_n(&probes->globals->node.skipped_runs, skipped_runs, __ATOMIC_SEQ_CST);
}
