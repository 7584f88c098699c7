#include "report/report.h"

#include <string.h>

#include "base/clock.h"
#include "base/number.h"
#include "base/quantity.h"
#include "history/summaries.h"
#include "report/evictions.h"

/* Volumes are cut before they leave the eviction records less than this. */
#define RECORDS_FLOOR_BYTES ((size_t)6 * 1024)

/* The peaks that are kept once room runs short. */
#define PEAKS_FLOOR 10

/* How much of the volumes to write. */
struct detail {
    bool persistent_volumes;
    size_t volumes_per_driver;
};

void pl_report_add_split(struct pl_json_builder *json,
                         const struct pl_report_filesystem *filesystem)
{
    if (!filesystem->has_split)
        return;
    pl_json_open_object(json, "split");
    for (enum pl_disk_part part = 0; part < PL_PART_COUNT; part++)
        if (pl_report_knows_part(filesystem, part))
            pl_json_add_integer(json, pl_disk_part_name(part), filesystem->split_bytes[part]);
    pl_json_close(json);
}

static void add_filesystem(struct pl_json_builder *json, const struct pl_report_filesystem *fs)
{
    pl_json_open_object(json, NULL);
    pl_json_add_string(json, "device", fs->device);
    pl_json_open_array(json, "roles");
    for (enum pl_role role = PL_ROLE_NODEFS; role <= PL_ROLE_LOGS; role <<= 1)
        if (fs->roles & role)
            pl_json_add_string(json, NULL, pl_role_name(role));
    pl_json_close(json);
    pl_json_add_integer(json, "capacityBytes", fs->capacity_bytes);
    pl_json_add_integer(json, "availableBytes", fs->available_bytes);
    pl_json_add_integer(json, "inodes", fs->inodes);
    pl_json_add_integer(json, "inodesFree", fs->inodes_free);
    pl_json_open_object(json, "evictionThreshold");
    pl_json_add_integer(json, "bytes", fs->threshold_bytes);
    pl_json_add_integer(json, "inodes", fs->threshold_inodes);
    pl_json_add_string(json, "source", fs->threshold_source);
    pl_json_close(json);
    pl_json_add_integer(json, "podBytes", fs->pod_bytes);
    pl_json_add_integer(json, "otherBytes", fs->other_bytes);
    pl_json_add_integer(json, "promisedBytes", fs->promised_bytes);
    pl_json_add_integer(json, "headroomBytes", fs->headroom_bytes);
    pl_json_add_integer(json, "headroomInodes", fs->headroom_inodes);
    pl_json_add_integer(json, "growthBytesPerSecond", fs->growth_bytes_per_second);
    pl_report_add_split(json, fs);
    if (fs->unused_image_inodes > 0)
        pl_json_add_integer(json, "unusedImageInodes", fs->unused_image_inodes);
    pl_json_close(json);
}

static void add_volume(struct pl_json_builder *json, const struct pl_report_volume *volume,
                       struct detail detail)
{
    pl_json_open_object(json, NULL);
    pl_json_add_string(json, "handle", volume->handle);
    pl_json_add_string(json, "persistentVolume",
                       detail.persistent_volumes ? volume->persistent_volume : NULL);
    pl_json_add_string(json, "state", pl_volume_state_name(volume->state));
    pl_json_add_string(json, "problem", pl_volume_problem_name(volume->problem));
    pl_json_close(json);
}

static void add_driver(struct pl_json_builder *json, const struct pl_report_driver *driver,
                       struct detail detail)
{
    pl_json_open_object(json, NULL);
    pl_json_add_string(json, "name", driver->name);
    pl_json_add_bool(json, "registered", driver->registered);
    bool has_limit = driver->limit != PL_UNLIMITED && driver->limit != PL_REPORT_UNKNOWN;
    if (driver->limit == PL_UNLIMITED)
        pl_json_add_bool(json, "unlimited", true);
    if (has_limit)
        pl_json_add_integer(json, "limit", driver->limit);
    if (has_limit || driver->attach_refused_ns)
        pl_json_add_integer(json, "freeSlots", driver->free_slots);
    if (driver->attach_refused_ns)
        pl_json_add_string(json, "attachRefusedAt", pl_time_format(driver->attach_refused_ns).text);
    if (driver->limit_last_seen_ns)
        pl_json_add_string(json, "limitLastSeenAt",
                           pl_time_format(driver->limit_last_seen_ns).text);
    pl_json_add_integer(json, "reservedSlots", driver->reserved_slots);
    pl_json_add_integer(json, "usedSlots", driver->used_slots);
    pl_json_open_array(json, "volumes");
    for (size_t i = 0; i < driver->volume_count && i < detail.volumes_per_driver; i++)
        add_volume(json, &driver->volumes[i], detail);
    pl_json_close(json);
    pl_json_close(json);
}

static void add_consumer(struct pl_json_builder *json, const struct pl_report_consumer *consumer)
{
    pl_json_open_object(json, NULL);
    pl_json_add_string(json, "namespace", consumer->namespace);
    pl_json_add_string(json, "name", consumer->name);
    pl_json_add_string(json, "uid", consumer->uid);
    pl_json_add_integer(json, "usedBytes", consumer->used_bytes);
    if (consumer->limit_bytes != PL_UNLIMITED)
        pl_json_add_integer(json, "limitBytes", consumer->limit_bytes);
    pl_json_close(json);
}

static void add_peaks(struct pl_json_builder *json, const struct pl_report *report,
                      struct detail detail)
{
    if (report->peak_count == 0)
        return;
    pl_json_open_array(json, "emptyDirPeaks");
    for (size_t i = 0; i < report->peak_count && (detail.persistent_volumes || i < PEAKS_FLOOR);
         i++) {
        pl_json_open_object(json, NULL);
        pl_json_add_string(json, "uid", report->peaks[i].uid);
        pl_json_add_integer(json, "usedBytes", report->peaks[i].used_bytes);
        pl_json_add_integer(json, "peakBytes", report->peaks[i].peak_bytes);
        pl_json_close(json);
    }
    pl_json_close(json);
}

/* kubectl's columns can neither round bytes nor add up a list. */
static void add_summary(struct pl_json_builder *json, const struct pl_report *report)
{
    const struct pl_report_filesystem *nodefs = pl_report_filesystem(report, PL_ROLE_NODEFS);
    const struct pl_report_filesystem *imagefs = pl_report_filesystem(report, PL_ROLE_IMAGEFS);
    int64_t used_slots = 0;

    pl_json_open_object(json, "summary");
    if (nodefs) {
        pl_json_add_string(json, "capacity", pl_size_format(nodefs->capacity_bytes).text);
        pl_json_add_string(json, "available", pl_size_format(nodefs->available_bytes).text);
        pl_json_add_string(json, "promised", pl_size_format(nodefs->promised_bytes).text);
        pl_json_add_string(json, "headroom", pl_size_format(nodefs->headroom_bytes).text);
    }
    if (imagefs)
        pl_json_add_string(json, "imageHeadroom", pl_size_format(imagefs->headroom_bytes).text);
    for (size_t i = 0; i < report->driver_count; i++)
        used_slots = pl_add_saturating(used_slots, report->drivers[i].used_slots);
    pl_json_add_integer(json, "pods", (int64_t)report->included_pod_count);
    pl_json_add_integer(json, "volumes", used_slots);
    pl_json_close(json);
}

static void add_fields(struct pl_json_builder *json, const struct pl_report *report,
                       struct detail detail, const pl_json *evictions)
{
    pl_json_add_string(json, "nodeUID", report->node_uid);
    pl_json_add_string(json, "observedAt", pl_time_format_micro(report->observed_ns).text);
    pl_json_add_string(json, "expiresAt", pl_time_format(report->expires_ns).text);
    pl_json_add_string(json, "meter", report->meter);
    pl_json_add_bool(json, "isolation", report->isolation);
    pl_add_bytes(json, "logRetentionBytes", report->log_retention_bytes);
    add_summary(json, report);

    pl_json_open_array(json, "filesystems");
    for (size_t i = 0; i < report->filesystem_count; i++)
        add_filesystem(json, &report->filesystems[i]);
    pl_json_close(json);
    pl_json_open_array(json, "includedPods");
    for (size_t i = 0; i < report->included_pod_count; i++)
        pl_json_add_string(json, NULL, report->included_pods[i]);
    pl_json_close(json);
    pl_json_open_array(json, "csiDrivers");
    for (size_t i = 0; i < report->driver_count; i++)
        add_driver(json, &report->drivers[i], detail);
    pl_json_close(json);
    pl_json_open_array(json, "largestConsumers");
    for (size_t i = 0; i < report->consumer_count; i++)
        add_consumer(json, &report->consumers[i]);
    pl_json_close(json);
    pl_gaps_add_json(json, &report->gaps);
    add_peaks(json, report, detail);
    pl_json_add_copy(json, "evictions", evictions);
}

static int print(const struct pl_report *report, struct detail detail, const pl_json *evictions,
                 const pl_json *summaries, char **ret)
{
    struct pl_json_builder json = { 0 };

    pl_json_open_object(&json, NULL);
    add_fields(&json, report, detail, evictions);
    pl_json_add_copy(&json, "podSummaries", summaries);
    return pl_json_finish_text(&json, ret);
}

static struct detail less_detail(const struct pl_report *report, struct detail detail)
{
    size_t longest = 0;

    if (detail.persistent_volumes)
        return (struct detail){ false, SIZE_MAX };
    for (size_t i = 0; i < report->driver_count; i++)
        if (report->drivers[i].volume_count > longest)
            longest = report->drivers[i].volume_count;
    if (detail.volumes_per_driver < longest)
        longest = detail.volumes_per_driver;
    return (struct detail){ false, longest * 7 / 8 };
}

int pl_report_print_status(const struct pl_report *report, char **ret)
{
    PL_AUTO(pl_json_freep) pl_json *evictions = NULL;
    PL_AUTO(pl_json_freep) pl_json *summaries = NULL;
    struct detail detail = { true, SIZE_MAX };
    size_t room;

    for (;; detail = less_detail(report, detail)) {
        PL_AUTO(pl_freep) char *text = NULL;
        int r = print(report, detail, NULL, NULL, &text);
        if (r < 0)
            return r;
        size_t size = strlen(text) + strlen(",\"evictions\":");
        room = size < PL_REPORT_MAX_STATUS_BYTES ? PL_REPORT_MAX_STATUS_BYTES - size : 0;
        if (room >= RECORDS_FLOOR_BYTES || detail.volumes_per_driver == 0)
            break;
    }
    if (report->summaries && pl_summaries_to_json(report->summaries, &summaries) < 0)
        return -ENOMEM;
    return pl_evictions_within(report->evictions, room, &evictions)
               ?: print(report, detail, evictions, summaries, ret);
}
