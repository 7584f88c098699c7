#include "report/report.h"

#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/json_reader.h"
#include "base/number.h"

static void read_filesystem(struct pl_json_reader *reader, const pl_json *json,
                            struct pl_report_filesystem *fs)
{
    fs->device = pl_read_optional_text(reader, json, "device");
    PL_JSON_FOREACH (name, pl_read_list(reader, json, "roles"))
        for (enum pl_role role = PL_ROLE_NODEFS; role <= PL_ROLE_LOGS; role <<= 1)
            if (pl_json_string_is(name, "", pl_role_name(role)))
                fs->roles |= role;
    fs->capacity_bytes = pl_read_required_amount(reader, json, "capacityBytes");
    fs->available_bytes = pl_read_required_amount(reader, json, "availableBytes");
    fs->inodes = pl_read_amount(reader, json, "inodes", 0);
    fs->inodes_free = pl_read_amount(reader, json, "inodesFree", 0);
    fs->threshold_bytes = pl_read_amount(reader, json, "evictionThreshold.bytes", 0);
    fs->threshold_inodes = pl_read_amount(reader, json, "evictionThreshold.inodes", 0);
    fs->threshold_source = pl_read_optional_text(reader, json, "evictionThreshold.source");
    fs->pod_bytes = pl_read_amount(reader, json, "podBytes", 0);
    fs->other_bytes = pl_read_amount(reader, json, "otherBytes", 0);
    fs->promised_bytes = pl_read_amount(reader, json, "promisedBytes", 0);
    fs->growth_bytes_per_second = pl_read_integer(reader, json, "growthBytesPerSecond", 0);

    const pl_json *split = pl_json_at(json, "split");
    fs->has_split = split;
    fs->knows_images = pl_json_at(split, pl_disk_part_name(PL_PART_UNUSED_IMAGES));
    for (enum pl_disk_part part = 0; part < PL_PART_COUNT; part++)
        fs->split_bytes[part] = pl_read_amount(reader, split, pl_disk_part_name(part), 0);
    fs->unused_image_inodes = pl_read_amount(reader, json, "unusedImageInodes", 0);

    pl_report_derive_headroom(fs);
    fs->headroom_bytes = pl_read_integer(reader, json, "headroomBytes", fs->headroom_bytes);
    fs->headroom_inodes = pl_read_integer(reader, json, "headroomInodes", fs->headroom_inodes);
}

static void read_volume(struct pl_json_reader *reader, const pl_json *json,
                        struct pl_report_volume *volume)
{
    volume->handle = pl_read_text(reader, json, "handle");
    volume->persistent_volume = pl_read_optional_text(reader, json, "persistentVolume");
    for (enum pl_volume_state state = PL_VOLUME_ATTACHING; state <= PL_VOLUME_DETACHING; state++)
        if (pl_json_string_is(json, "state", pl_volume_state_name(state)))
            volume->state = state;
    for (enum pl_volume_problem problem = PL_VOLUME_MOUNTED_WITHOUT_ATTACHMENT;
         problem <= PL_VOLUME_ATTACHED_WITHOUT_POD; problem++)
        if (pl_json_string_is(json, "problem", pl_volume_problem_name(problem)))
            volume->problem = problem;
}

static void read_driver(struct pl_json_reader *reader, const pl_json *json,
                        struct pl_report_driver *driver)
{
    PL_JSON_FOREACH (item, pl_read_list(reader, json, "volumes")) {
        struct pl_report_volume *volume = PL_APPEND(driver->volumes, driver->volume_count);
        if (pl_read_need(reader, volume))
            read_volume(reader, item, volume);
    }
    driver->name = pl_read_text(reader, json, "name");
    driver->registered = pl_json_is_true(json, "registered");
    driver->limit =
        pl_read_amount(reader, json, "limit",
                       pl_json_is_true(json, "unlimited") ? PL_UNLIMITED : PL_REPORT_UNKNOWN);
    driver->limit_last_seen_ns = pl_read_time(reader, json, "limitLastSeenAt");
    driver->attach_refused_ns = pl_read_time(reader, json, "attachRefusedAt");
    driver->reserved_slots = pl_read_amount(reader, json, "reservedSlots", 0);
    driver->used_slots =
        pl_max(pl_read_amount(reader, json, "usedSlots", 0), (int64_t)driver->volume_count);
    pl_report_derive_free_slots(driver);
}

static void read_consumer(struct pl_json_reader *reader, const pl_json *json,
                          struct pl_report_consumer *consumer)
{
    consumer->namespace = pl_read_text(reader, json, "namespace");
    consumer->name = pl_read_text(reader, json, "name");
    consumer->uid = pl_read_text(reader, json, "uid");
    consumer->used_bytes = pl_read_amount(reader, json, "usedBytes", 0);
    consumer->limit_bytes = pl_read_amount(reader, json, "limitBytes", PL_UNLIMITED);
}

static void read_peak(struct pl_json_reader *reader, const pl_json *json,
                      struct pl_report_peak *peak)
{
    peak->uid = pl_read_text(reader, json, "uid");
    peak->used_bytes = pl_read_amount(reader, json, "usedBytes", 0);
    peak->peak_bytes = pl_max(peak->used_bytes, pl_read_amount(reader, json, "peakBytes", 0));
}

static void read_lists(struct pl_json_reader *reader, const pl_json *status,
                       struct pl_report *report)
{
    PL_JSON_FOREACH (item, pl_read_list(reader, status, "filesystems")) {
        struct pl_report_filesystem *fs = PL_APPEND(report->filesystems, report->filesystem_count);
        if (pl_read_need(reader, fs))
            read_filesystem(reader, item, fs);
    }
    PL_JSON_FOREACH (item, pl_read_list(reader, status, "includedPods")) {
        char **uid = PL_APPEND(report->included_pods, report->included_pod_count);
        if (pl_read_need(reader, uid))
            *uid = pl_read_text(reader, item, "");
    }
    PL_JSON_FOREACH (item, pl_read_list(reader, status, "csiDrivers")) {
        struct pl_report_driver *driver = PL_APPEND(report->drivers, report->driver_count);
        if (pl_read_need(reader, driver))
            read_driver(reader, item, driver);
    }
    PL_JSON_FOREACH (item, pl_read_list(reader, status, "largestConsumers")) {
        struct pl_report_consumer *consumer = PL_APPEND(report->consumers, report->consumer_count);
        if (pl_read_need(reader, consumer))
            read_consumer(reader, item, consumer);
    }
    PL_JSON_FOREACH (item, pl_read_list(reader, status, "emptyDirPeaks")) {
        struct pl_report_peak *peak = PL_APPEND(report->peaks, report->peak_count);
        if (pl_read_need(reader, peak))
            read_peak(reader, item, peak);
    }
    const pl_json *evictions = pl_read_list(reader, status, "evictions");
    if (evictions)
        report->evictions = pl_read_need(reader, pl_json_copy(evictions));
}

int pl_report_from_json(const pl_json *object, struct pl_report **ret, struct pl_error *error)
{
    struct pl_json_reader reader = { .error = error };
    PL_AUTO(pl_report_freep)
    struct pl_report *report = pl_read_need(&reader, calloc(1, sizeof(*report)));
    const pl_json *status = pl_json_member(object, "status");

    if (!report)
        return -ENOMEM;
    report->node_name = pl_read_text(&reader, object, "metadata.name");
    if (pl_json_first(status)) {
        report->node_uid = pl_read_text(&reader, status, "nodeUID");
        report->observed_ns = pl_read_time(&reader, status, "observedAt");
        report->expires_ns = pl_read_time(&reader, status, "expiresAt");
        report->meter = pl_read_optional_text(&reader, status, "meter");
        report->isolation = pl_json_is_true(status, "isolation");
        report->log_retention_bytes = pl_read_amount(&reader, status, "logRetentionBytes", 0);
        read_lists(&reader, status, report);
    }
    if (reader.result < 0)
        return reader.result;
    pl_report_sort_pods(report);
    *ret = PL_MOVE(report);
    return 0;
}
