#include "report/report.h"

#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/number.h"

/* The first failure is kept, and later reads change nothing that matters. */
struct reader {
    int result;
    struct pl_error *error;
};

static void complain(struct reader *reader, int code, const char *field, const char *problem)
{
    if (reader->result == 0)
        reader->result = pl_fail(reader->error, code, "%s %s", field, problem);
}

static void *need(struct reader *reader, void *allocation)
{
    if (!allocation)
        complain(reader, -ENOMEM, "memory", "ran out");
    return allocation;
}

static char *optional_text(struct reader *reader, const pl_json *object, const char *path)
{
    const char *text = pl_json_string(object, path);
    return text ? need(reader, strdup(text)) : NULL;
}

static char *text(struct reader *reader, const pl_json *object, const char *path)
{
    if (!pl_json_string(object, path))
        complain(reader, -EBADMSG, *path ? path : "a pod's UID", "is missing or is not text");
    return optional_text(reader, object, path);
}

static int64_t integer(struct reader *reader, const pl_json *object, const char *path,
                       int64_t fallback)
{
    int64_t value;
    double rounded;

    int r = pl_json_integer(object, path, &value);
    /* Pods may be promised exabytes, and then the last digits do not matter. */
    if (r == -ERANGE && pl_json_number(object, path, &rounded) == 0)
        return rounded >= 0x1p63 ? INT64_MAX : rounded <= -0x1p63 ? -INT64_MAX : (int64_t)rounded;
    if (r < 0 && r != -ENOENT)
        complain(reader, -EBADMSG, path,
                 pl_json_string(object, path) ? "must be a number, without quotes"
                                              : "is not a whole number");
    return r < 0 ? fallback : value;
}

static int64_t amount(struct reader *reader, const pl_json *object, const char *path,
                      int64_t fallback)
{
    int64_t value = integer(reader, object, path, fallback);
    if (value >= 0 || !pl_json_at(object, path))
        return value;
    complain(reader, -EBADMSG, path, "is negative");
    return 0;
}

static int64_t required_amount(struct reader *reader, const pl_json *object, const char *path)
{
    if (!pl_json_at(object, path))
        complain(reader, -EBADMSG, path, "is missing");
    return amount(reader, object, path, 0);
}

static int64_t moment(struct reader *reader, const pl_json *object, const char *path)
{
    int64_t time_ns = 0;

    if (pl_json_at(object, path) &&
        pl_time_parse(pl_json_string_or(object, path, ""), &time_ns) < 0)
        complain(reader, -EBADMSG, path, "is not an RFC 3339 time, such as 2025-01-31T12:00:00Z");
    return time_ns;
}

static const pl_json *list(struct reader *reader, const pl_json *object, const char *path)
{
    const pl_json *value = pl_json_at(object, path);
    if (!value || pl_json_is_array(value))
        return value;
    complain(reader, -EBADMSG, path, "is not a list");
    return NULL;
}

static void read_filesystem(struct reader *reader, const pl_json *json,
                            struct pl_report_filesystem *fs)
{
    fs->device = optional_text(reader, json, "device");
    PL_JSON_FOREACH (name, list(reader, json, "roles"))
        for (enum pl_role role = PL_ROLE_NODEFS; role <= PL_ROLE_LOGS; role <<= 1)
            if (pl_json_string_is(name, "", pl_role_name(role)))
                fs->roles |= role;
    fs->capacity_bytes = required_amount(reader, json, "capacityBytes");
    fs->available_bytes = required_amount(reader, json, "availableBytes");
    fs->inodes = amount(reader, json, "inodes", 0);
    fs->inodes_free = amount(reader, json, "inodesFree", 0);
    fs->threshold_bytes = amount(reader, json, "evictionThreshold.bytes", 0);
    fs->threshold_inodes = amount(reader, json, "evictionThreshold.inodes", 0);
    fs->threshold_source = optional_text(reader, json, "evictionThreshold.source");
    fs->pod_bytes = amount(reader, json, "podBytes", 0);
    fs->other_bytes = amount(reader, json, "otherBytes", 0);
    fs->promised_bytes = amount(reader, json, "promisedBytes", 0);
    fs->growth_bytes_per_second = integer(reader, json, "growthBytesPerSecond", 0);

    const pl_json *split = pl_json_at(json, "split");
    fs->has_split = split;
    fs->knows_images = pl_json_at(split, pl_disk_part_name(PL_PART_UNUSED_IMAGES));
    for (enum pl_disk_part part = 0; part < PL_PART_COUNT; part++)
        fs->split_bytes[part] = amount(reader, split, pl_disk_part_name(part), 0);
    fs->unused_image_inodes = amount(reader, json, "unusedImageInodes", 0);

    pl_report_derive_headroom(fs);
    fs->headroom_bytes = integer(reader, json, "headroomBytes", fs->headroom_bytes);
    fs->headroom_inodes = integer(reader, json, "headroomInodes", fs->headroom_inodes);
}

static void read_volume(struct reader *reader, const pl_json *json, struct pl_report_volume *volume)
{
    volume->handle = text(reader, json, "handle");
    volume->persistent_volume = optional_text(reader, json, "persistentVolume");
    for (enum pl_volume_state state = PL_VOLUME_ATTACHING; state <= PL_VOLUME_DETACHING; state++)
        if (pl_json_string_is(json, "state", pl_volume_state_name(state)))
            volume->state = state;
    for (enum pl_volume_problem problem = PL_VOLUME_MOUNTED_WITHOUT_ATTACHMENT;
         problem <= PL_VOLUME_ATTACHED_WITHOUT_POD; problem++)
        if (pl_json_string_is(json, "problem", pl_volume_problem_name(problem)))
            volume->problem = problem;
}

static void read_driver(struct reader *reader, const pl_json *json, struct pl_report_driver *driver)
{
    PL_JSON_FOREACH (item, list(reader, json, "volumes")) {
        struct pl_report_volume *volume = PL_APPEND(driver->volumes, driver->volume_count);
        if (need(reader, volume))
            read_volume(reader, item, volume);
    }
    driver->name = text(reader, json, "name");
    driver->registered = pl_json_is_true(json, "registered");
    driver->limit = amount(reader, json, "limit",
                           pl_json_is_true(json, "unlimited") ? PL_UNLIMITED : PL_REPORT_UNKNOWN);
    driver->limit_last_seen_ns = moment(reader, json, "limitLastSeenAt");
    driver->attach_refused_ns = moment(reader, json, "attachRefusedAt");
    driver->reserved_slots = amount(reader, json, "reservedSlots", 0);
    driver->used_slots =
        pl_max(amount(reader, json, "usedSlots", 0), (int64_t)driver->volume_count);
    pl_report_derive_free_slots(driver);
}

static void read_consumer(struct reader *reader, const pl_json *json,
                          struct pl_report_consumer *consumer)
{
    consumer->namespace = text(reader, json, "namespace");
    consumer->name = text(reader, json, "name");
    consumer->uid = text(reader, json, "uid");
    consumer->used_bytes = amount(reader, json, "usedBytes", 0);
    consumer->limit_bytes = amount(reader, json, "limitBytes", PL_UNLIMITED);
}

static void read_peak(struct reader *reader, const pl_json *json, struct pl_report_peak *peak)
{
    peak->uid = text(reader, json, "uid");
    peak->used_bytes = amount(reader, json, "usedBytes", 0);
    peak->peak_bytes = pl_max(peak->used_bytes, amount(reader, json, "peakBytes", 0));
}

static void read_lists(struct reader *reader, const pl_json *status, struct pl_report *report)
{
    PL_JSON_FOREACH (item, list(reader, status, "filesystems")) {
        struct pl_report_filesystem *fs = PL_APPEND(report->filesystems, report->filesystem_count);
        if (need(reader, fs))
            read_filesystem(reader, item, fs);
    }
    PL_JSON_FOREACH (item, list(reader, status, "includedPods")) {
        char **uid = PL_APPEND(report->included_pods, report->included_pod_count);
        if (need(reader, uid))
            *uid = text(reader, item, "");
    }
    PL_JSON_FOREACH (item, list(reader, status, "csiDrivers")) {
        struct pl_report_driver *driver = PL_APPEND(report->drivers, report->driver_count);
        if (need(reader, driver))
            read_driver(reader, item, driver);
    }
    PL_JSON_FOREACH (item, list(reader, status, "largestConsumers")) {
        struct pl_report_consumer *consumer = PL_APPEND(report->consumers, report->consumer_count);
        if (need(reader, consumer))
            read_consumer(reader, item, consumer);
    }
    PL_JSON_FOREACH (item, list(reader, status, "emptyDirPeaks")) {
        struct pl_report_peak *peak = PL_APPEND(report->peaks, report->peak_count);
        if (need(reader, peak))
            read_peak(reader, item, peak);
    }
    const pl_json *evictions = list(reader, status, "evictions");
    if (evictions)
        report->evictions = need(reader, pl_json_copy(evictions));
}

int pl_report_from_json(const pl_json *object, struct pl_report **ret, struct pl_error *error)
{
    struct reader reader = { .error = error };
    PL_AUTO(pl_report_freep) struct pl_report *report = need(&reader, calloc(1, sizeof(*report)));
    const pl_json *status = pl_json_member(object, "status");

    if (!report)
        return -ENOMEM;
    report->node_name = text(&reader, object, "metadata.name");
    if (pl_json_first(status)) {
        report->node_uid = text(&reader, status, "nodeUID");
        report->observed_ns = moment(&reader, status, "observedAt");
        report->expires_ns = moment(&reader, status, "expiresAt");
        report->meter = optional_text(&reader, status, "meter");
        report->isolation = pl_json_is_true(status, "isolation");
        report->log_retention_bytes = amount(&reader, status, "logRetentionBytes", 0);
        read_lists(&reader, status, report);
    }
    if (reader.result < 0)
        return reader.result;
    pl_report_sort_pods(report);
    *ret = PL_MOVE(report);
    return 0;
}
