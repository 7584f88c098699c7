#include "disk/writes.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/text.h"
#include "node/cgroup.h"
#include "writes.skel.h"

#define KERNEL_MINOR_BITS 20
#define RING_BYTES_PER_CPU (16 * PL_KIB)
#define SMALLEST_RING_BYTES (128 * PL_KIB)
#define LARGEST_RING_BYTES (2 * PL_MIB)
/* A service may keep its processes in a child of its cgroup. */
#define UNIT_LEVELS 2

static bool names_a_pod(const char *cgroup, struct pl_write_author *writer)
{
    char path[PL_CGROUP_NAME_BYTES + 1];
    PL_AUTO(pl_freep) char *uid = NULL;

    snprintf(path, sizeof(path), "/%s", cgroup);
    if (pl_cgroup_pod_uid(path, &uid) < 0)
        return false;
    writer->kind = PL_GROWER_POD;
    snprintf(writer->name, sizeof(writer->name), "%s", uid);
    return true;
}

struct pl_write_author pl_write_author_of(const struct pl_cgroup_names *cgroup,
                                          struct pl_process process)
{
    struct pl_write_author writer = { .kind = PL_GROWER_PROCESS, .process = process };

    /* From the top, since a container can name the cgroups below its own. */
    for (int level = PL_CGROUP_LEVELS - 1; level >= 0; level--)
        if (names_a_pod(cgroup->names[level], &writer))
            return writer;
    const char *name = process.name;
    for (int level = UNIT_LEVELS - 1; level >= 0; level--) {
        if (pl_text_ends_with(cgroup->names[level], ".service")) {
            writer.kind = PL_GROWER_UNIT;
            name = cgroup->names[level];
        }
    }
    snprintf(writer.name, sizeof(writer.name), "%s", name);
    return writer;
}

static int on_event(void *context, void *data, size_t size)
{
    struct pl_writes *writes = context;
    const struct pl_write_event *event = data;
    struct pl_cgroup_names cgroup = { 0 };
    struct pl_process process = { .pid = (pid_t)event->pid };

    (void)size;
    memcpy(process.name, event->command, sizeof(process.name) - 1);
    bpf_map_lookup_elem(bpf_map__fd(writes->probes->maps.cgroups), &event->cgroup_id, &cgroup);
    struct pl_write write = {
        .file = { makedev(event->device >> KERNEL_MINOR_BITS,
                          event->device & ((1U << KERNEL_MINOR_BITS) - 1)),
                  event->inode, event->generation },
        .writer = pl_write_author_of(&cgroup, process),
        .bytes = (int64_t)event->bytes,
        .weight = event->weight,
        .paced = event->paced,
    };
    writes->take(&write, writes->context);
    return 0;
}

/* Each CPU has its own allowance of events. */
static uint32_t ring_bytes(void)
{
    uint32_t bytes = SMALLEST_RING_BYTES;
    while (bytes < LARGEST_RING_BYTES && bytes < sysconf(_SC_NPROCESSORS_ONLN) * RING_BYTES_PER_CPU)
        bytes *= 2;
    return bytes;
}

static int load(struct pl_writes *writes, bool with_ext4, bool with_xfs)
{
    pl_writes_bpf__destroy(writes->probes);
    writes->probes = pl_writes_bpf__open();
    if (!writes->probes)
        return -errno;
    bpf_program__set_autoload(writes->probes->progs.ext4_allocating, with_ext4);
    bpf_program__set_autoload(writes->probes->progs.ext4_touched, with_ext4);
    bpf_program__set_autoload(writes->probes->progs.xfs_touched, with_xfs);
    bpf_program__set_autoload(writes->probes->progs.xfs_writing_directly, with_xfs);
    bpf_program__set_autoload(writes->probes->progs.xfs_allocating, with_xfs);
    bpf_map__set_max_entries(writes->probes->maps.events, ring_bytes());
    return pl_writes_bpf__load(writes->probes) ?: pl_writes_bpf__attach(writes->probes);
}

int pl_writes_new(struct pl_writes **ret, struct pl_error *error)
{
    PL_AUTO(pl_writes_freep) struct pl_writes *writes = calloc(1, sizeof(*writes));
    struct stat namespace;
    if (!writes)
        return pl_fail(error, -ENOMEM, "%m");

    /* The kernel may lack either filesystem. */
    int r = load(writes, true, true);
    if (r < 0)
        r = load(writes, true, false);
    if (r < 0)
        r = load(writes, false, true);
    if (r < 0)
        return pl_fail(error, r, "the kernel refused the probes: %m");
    if (stat("/proc/self/ns/pid", &namespace) == 0)
        writes->probes->bss->settings.pid_namespace = (uint32_t)(namespace.st_ino);
    writes->events =
        ring_buffer__new(bpf_map__fd(writes->probes->maps.events), on_event, writes, NULL);
    if (!writes->events)
        return pl_fail(error, -errno, "cannot read the probes' events: %m");
    *ret = PL_MOVE(writes);
    return 0;
}

void pl_writes_free(struct pl_writes *writes)
{
    if (!writes)
        return;
    ring_buffer__free(writes->events);
    pl_writes_bpf__destroy(writes->probes);
    free(writes);
}

void pl_writes_watch(struct pl_writes *writes, const dev_t *devices, size_t count)
{
    for (size_t i = 0; i < PL_WATCHED_DEVICES; i++)
        writes->probes->bss->settings.devices[i] =
            i < count ? major(devices[i]) << KERNEL_MINOR_BITS | minor(devices[i]) : 0;
}

void pl_writes_collect(struct pl_writes *writes, void (*take)(const struct pl_write *, void *),
                       void *context)
{
    writes->take = take;
    writes->context = context;
    ring_buffer__consume(writes->events);
    writes->probes->bss->settings.round++;
}

int64_t pl_writes_lost(const struct pl_writes *writes)
{
    return (int64_t)writes->probes->bss->lost_events;
}
