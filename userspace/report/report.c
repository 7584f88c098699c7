#include "report/report.h"

#include <string.h>

#include "base/array.h"
#include "base/number.h"
#include "base/text.h"
#include "node/thresholds.h"

#define KUBELET_DEFAULT_BYTES_PERCENT 15
#define KUBELET_DEFAULT_INODES_PERCENT 5

void pl_report_drop_details(struct pl_report *report)
{
    for (size_t i = 0; i < report->consumer_count; i++) {
        free(report->consumers[i].namespace);
        free(report->consumers[i].name);
        free(report->consumers[i].uid);
    }
    free(PL_MOVE(report->consumers));
    report->consumer_count = 0;
    pl_json_free(PL_MOVE(report->evictions));
}

static void driver_done(struct pl_report_driver *driver)
{
    for (size_t i = 0; i < driver->volume_count; i++) {
        free(driver->volumes[i].handle);
        free(driver->volumes[i].persistent_volume);
    }
    free(driver->volumes);
    free(driver->name);
}

void pl_report_free(struct pl_report *report)
{
    if (!report)
        return;
    for (size_t i = 0; i < report->filesystem_count; i++) {
        free(report->filesystems[i].device);
        free(report->filesystems[i].threshold_source);
    }
    for (size_t i = 0; i < report->included_pod_count; i++)
        free(report->included_pods[i]);
    for (size_t i = 0; i < report->driver_count; i++)
        driver_done(&report->drivers[i]);
    for (size_t i = 0; i < report->peak_count; i++)
        free(report->peaks[i].uid);
    free(report->peaks);
    pl_report_drop_details(report);
    pl_gaps_done(&report->gaps);
    free(report->filesystems);
    free(report->included_pods);
    free(report->drivers);
    free(report->node_name);
    free(report->node_uid);
    free(report->meter);
    free(report);
}

int64_t pl_report_free_bytes(const struct pl_report_filesystem *filesystem)
{
    return pl_add_saturating(filesystem->available_bytes,
                             filesystem->split_bytes[PL_PART_UNUSED_IMAGES]);
}

int64_t pl_report_free_inodes(const struct pl_report_filesystem *filesystem)
{
    return pl_add_saturating(filesystem->inodes_free, filesystem->unused_image_inodes);
}

void pl_report_derive_headroom(struct pl_report_filesystem *fs)
{
    fs->headroom_bytes =
        pl_add_saturating(pl_report_free_bytes(fs) - fs->threshold_bytes, -fs->promised_bytes);
    fs->headroom_inodes = pl_report_free_inodes(fs) - fs->threshold_inodes;
}

bool pl_report_knows_part(const struct pl_report_filesystem *filesystem, enum pl_disk_part part)
{
    bool is_of_images = part == PL_PART_IMAGES || part == PL_PART_UNUSED_IMAGES;
    return filesystem->has_split && (filesystem->knows_images || !is_of_images);
}

int64_t pl_report_margin_bytes(const struct pl_report_filesystem *filesystem)
{
    if (!pl_text_equal(filesystem->threshold_source, PL_THRESHOLD_UNKNOWN))
        return filesystem->threshold_bytes;
    return filesystem->capacity_bytes / 100 * KUBELET_DEFAULT_BYTES_PERCENT;
}

int64_t pl_report_margin_inodes(const struct pl_report_filesystem *filesystem)
{
    if (!pl_text_equal(filesystem->threshold_source, PL_THRESHOLD_UNKNOWN))
        return filesystem->threshold_inodes;
    return filesystem->inodes / 100 * KUBELET_DEFAULT_INODES_PERCENT;
}

void pl_report_derive_free_slots(struct pl_report_driver *driver)
{
    int64_t taken = pl_add_saturating(driver->reserved_slots, driver->used_slots);
    bool is_number = driver->limit != PL_UNLIMITED && driver->limit != PL_REPORT_UNKNOWN;

    driver->free_slots = is_number ? pl_max(0, driver->limit - taken) : driver->limit;
    if (driver->attach_refused_ns)
        driver->free_slots = 0;
}

const struct pl_report_filesystem *pl_report_filesystem(const struct pl_report *report,
                                                        enum pl_role role)
{
    for (size_t i = 0; i < report->filesystem_count; i++)
        if (report->filesystems[i].roles & role)
            return &report->filesystems[i];
    return NULL;
}

const struct pl_report_driver *pl_report_driver(const struct pl_report *report, const char *name)
{
    for (size_t i = 0; i < report->driver_count; i++)
        if (pl_text_equal(report->drivers[i].name, name))
            return &report->drivers[i];
    return NULL;
}

const struct pl_report_peak *pl_report_peak(const struct pl_report *report, const char *uid)
{
    for (size_t i = 0; i < report->peak_count; i++)
        if (strcmp(report->peaks[i].uid, uid) == 0)
            return &report->peaks[i];
    return NULL;
}

struct pl_report_driver *pl_report_ensure_driver(struct pl_report *report, const char *name)
{
    struct pl_report_driver *driver = (struct pl_report_driver *)pl_report_driver(report, name);
    if (driver)
        return driver;
    driver = PL_APPEND(report->drivers, report->driver_count);
    if (!driver || !(driver->name = strdup(name)))
        return NULL;
    driver->limit = driver->free_slots = PL_REPORT_UNKNOWN;
    return driver;
}

static int compare_uids(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void pl_report_sort_pods(struct pl_report *report)
{
    if (report->included_pods)
        qsort(report->included_pods, report->included_pod_count, sizeof(char *), compare_uids);
}

bool pl_report_includes_pod(const struct pl_report *report, const char *uid)
{
    return report->included_pods && bsearch(&uid, report->included_pods, report->included_pod_count,
                                            sizeof(char *), compare_uids);
}

const char *pl_role_name(enum pl_role role)
{
    return role == PL_ROLE_NODEFS ? "nodefs" : role == PL_ROLE_IMAGEFS ? "imagefs" : "logs";
}

const char *pl_disk_part_name(enum pl_disk_part part)
{
    static const char *const names[PL_PART_COUNT] = {
        [PL_PART_RUNNING_PODS] = "runningPods", [PL_PART_FINISHED_PODS] = "finishedPods",
        [PL_PART_IMAGES] = "imagesInUse",       [PL_PART_UNUSED_IMAGES] = "unusedImages",
        [PL_PART_DELETED_OPEN] = "deletedOpen", [PL_PART_REST] = "rest",
    };
    return names[part];
}

const char *pl_volume_state_name(enum pl_volume_state state)
{
    static const char *const names[] = {
        [PL_VOLUME_UNKNOWN] = "unknown",     [PL_VOLUME_ATTACHING] = "attaching",
        [PL_VOLUME_ATTACHED] = "attached",   [PL_VOLUME_MOUNTED] = "mounted",
        [PL_VOLUME_DETACHING] = "detaching",
    };
    return names[state];
}

const char *pl_volume_problem_name(enum pl_volume_problem problem)
{
    static const char *const names[] = {
        [PL_VOLUME_MOUNTED_WITHOUT_ATTACHMENT] = "MountedWithoutAttachment",
        [PL_VOLUME_ATTACHED_WITHOUT_POD] = "AttachedWithoutPod",
    };
    return names[problem];
}
