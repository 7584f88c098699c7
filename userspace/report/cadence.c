#include "report/cadence.h"

#include <string.h>

#include "base/number.h"
#include "history/summaries.h"
#include "kube/backoff.h"

/* The sustained rate is that of the kubelet's own status updates. Figures may spend only half of
 * the burst, so that a steady writer never delays the news of a pod or a volume. */
#define WRITE_COST_NS (10 * PL_SECOND)
#define BURST_FOR_FIGURES 15
#define BURST_FOR_FACTS 30

/* A figure matters once it has moved by 1/200 of the headroom: finely on a full disk, coarsely on
 * an empty one. */
#define HEADROOM_STEPS 200
#define SMALLEST_STEP_BYTES (16 * PL_MIB)
#define SMALLEST_STEP_INODES 1000

/* FNV-1a. */
static void mix_bytes(uint64_t *hash, const void *data, size_t size)
{
    for (const unsigned char *byte = data; size > 0; size--)
        *hash = (*hash ^ *byte++) * UINT64_C(0x100000001b3);
}

static void mix(uint64_t *hash, int64_t number)
{
    mix_bytes(hash, &number, sizeof(number));
}

static void mix_text(uint64_t *hash, const char *text)
{
    mix_bytes(hash, text ?: "", strlen(text ?: "") + 1);
}

static void mix_driver(uint64_t *hash, const struct pl_report_driver *driver)
{
    mix_text(hash, driver->name);
    mix(hash, driver->registered);
    mix(hash, driver->limit);
    mix(hash, driver->reserved_slots);
    mix(hash, driver->attach_refused_ns);
    for (size_t i = 0; i < driver->volume_count; i++) {
        mix_text(hash, driver->volumes[i].handle);
        mix(hash, driver->volumes[i].state);
        mix(hash, driver->volumes[i].problem);
    }
}

struct pl_report_gist pl_report_gist(const struct pl_report *report)
{
    struct pl_report_gist gist = { .facts = UINT64_C(0xcbf29ce484222325) };

    mix_text(&gist.facts, report->node_uid);
    mix_text(&gist.facts, report->meter);
    mix(&gist.facts, report->isolation);
    for (size_t i = 0; i < report->filesystem_count && i < PL_MAX_DISKS; i++) {
        const struct pl_report_filesystem *fs = &report->filesystems[i];
        mix_text(&gist.facts, fs->device);
        mix_text(&gist.facts, fs->threshold_source);
        mix(&gist.facts, fs->roles);
        mix(&gist.facts, fs->knows_images);
        /* On ZFS the capacity moves with every write to the pool, and this with it. */
        mix(&gist.facts, fs->threshold_bytes / SMALLEST_STEP_BYTES);
        gist.filesystems[i] = (struct pl_gist_figures){ fs->available_bytes, fs->headroom_bytes,
                                                        .headroom_inodes = fs->headroom_inodes };
        memcpy(gist.filesystems[i].split_bytes, fs->split_bytes, sizeof(fs->split_bytes));
    }
    for (size_t i = 0; i < report->included_pod_count; i++)
        mix_text(&gist.facts, report->included_pods[i]);
    for (size_t i = 0; i < report->gaps.count; i++) {
        mix_text(&gist.facts, report->gaps.items[i].pod);
        mix(&gist.facts, report->gaps.items[i].kind);
    }
    for (size_t i = 0; i < report->driver_count; i++)
        mix_driver(&gist.facts, &report->drivers[i]);
    gist.peaks = report->summaries ? pl_summaries_gist(report->summaries) : 0;
    return gist;
}

static bool has_moved(int64_t before, int64_t after, int64_t headroom, int64_t smallest_step)
{
    __int128 distance = before > after ? (__int128)before - after : (__int128)after - before;
    return distance >= pl_max(smallest_step, llabs(headroom / HEADROOM_STEPS));
}

enum pl_change pl_report_change(const struct pl_report_gist *before,
                                const struct pl_report_gist *after)
{
    if (before->facts != after->facts)
        return PL_CHANGE_FACTS;
    for (size_t i = 0; i < PL_MAX_DISKS; i++) {
        const struct pl_gist_figures *old = &before->filesystems[i], *new = &after->filesystems[i];
        if (has_moved(old->headroom_bytes, new->headroom_bytes, new->headroom_bytes,
                      SMALLEST_STEP_BYTES) ||
            has_moved(old->available_bytes, new->available_bytes, new->available_bytes,
                      SMALLEST_STEP_BYTES) ||
            has_moved(old->headroom_inodes, new->headroom_inodes, new->headroom_inodes,
                      SMALLEST_STEP_INODES))
            return PL_CHANGE_FIGURES;
        for (enum pl_disk_part part = 0; part < PL_PART_COUNT; part++)
            if (has_moved(old->split_bytes[part], new->split_bytes[part], new->available_bytes,
                          SMALLEST_STEP_BYTES))
                return PL_CHANGE_FIGURES;
    }
    return before->peaks != after->peaks ? PL_CHANGE_FIGURES : PL_CHANGE_NONE;
}

bool pl_cadence_is_due(const struct pl_cadence *cadence, enum pl_change change, int64_t now_ns)
{
    int64_t burst = change == PL_CHANGE_FACTS ? BURST_FOR_FACTS : BURST_FOR_FIGURES;

    if (now_ns >= cadence->heartbeat_at_ns)
        return true;
    return change != PL_CHANGE_NONE && cadence->full_at_ns - now_ns <= (burst - 1) * WRITE_COST_NS;
}

void pl_cadence_wrote(struct pl_cadence *cadence, int64_t now_ns)
{
    cadence->full_at_ns = pl_max(cadence->full_at_ns, now_ns) + WRITE_COST_NS;
    cadence->heartbeat_at_ns =
        now_ns + pl_jitter(PL_HEARTBEAT_SHORTEST_NS, PL_HEARTBEAT_LONGEST_NS);
}
