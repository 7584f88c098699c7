#include "report/capacity.h"

#include <string.h>
#include <sys/sysmacros.h>

#include "base/array.h"
#include "base/number.h"
#include "base/text.h"

#define ALL_ROLES (PL_ROLE_NODEFS | PL_ROLE_IMAGEFS | PL_ROLE_LOGS)
#define MOST_PEAKS 64
#define SMALLEST_PEAK_BYTES PL_MIB

static int64_t held_bytes(const struct pl_sample_pod *pod, unsigned roles)
{
    return pl_max(0, (roles & PL_ROLE_NODEFS ? pod->volume_bytes : 0) +
                         (roles & PL_ROLE_IMAGEFS ? pod->layer_bytes : 0) +
                         (roles & PL_ROLE_LOGS ? pod->log_bytes : 0));
}

/* All that a pod holds comes out of its request. Its sizeLimits only say where the rest may go. */
static int64_t unused_promise(const struct pl_sample_pod *pod, unsigned roles)
{
    if (pod->ended)
        return 0;
    int64_t unused_bytes = pl_max(0, pod->request_bytes - held_bytes(pod, ALL_ROLES));
    int64_t volume_room_bytes =
        pl_max(0, pod->empty_dir_limit_bytes - held_bytes(pod, PL_ROLE_NODEFS));
    return pl_report_promise(roles, unused_bytes, pl_min(unused_bytes, volume_room_bytes));
}

/* On a disk with both roles, the kubelet acts on whichever signal comes first. */
static int64_t threshold_of(const struct pl_thresholds *thresholds, unsigned roles,
                            enum pl_signal nodefs, enum pl_signal imagefs, int64_t capacity,
                            const char **ret_source)
{
    const char *image_source;
    int64_t level = 0;

    *ret_source = "none applies";
    if (roles & PL_ROLE_NODEFS)
        level = pl_thresholds_level(thresholds, nodefs, capacity, ret_source);
    if (!(roles & PL_ROLE_IMAGEFS))
        return level;
    int64_t image_level = pl_thresholds_level(thresholds, imagefs, capacity, &image_source);
    if (image_level > level || !(roles & PL_ROLE_NODEFS))
        *ret_source = image_source;
    return pl_max(level, image_level);
}

/* Each part gets what the earlier ones have left, since files that share blocks count in full, and
 * figures are of different moments. What the kubelet could free comes last, so it is never too
 * high. */
static void split_disk(const struct pl_disk *disk, size_t index, const struct pl_sample *sample,
                       struct pl_report_filesystem *fs)
{
    static const enum pl_disk_part order[] = { PL_PART_RUNNING_PODS, PL_PART_DELETED_OPEN,
                                               PL_PART_FINISHED_PODS, PL_PART_IMAGES,
                                               PL_PART_UNUSED_IMAGES };
    int64_t *parts = fs->split_bytes;

    for (size_t i = 0; i < sample->pod_count; i++)
        parts[sample->pods[i].ended ? PL_PART_FINISHED_PODS : PL_PART_RUNNING_PODS] +=
            held_bytes(&sample->pods[i], disk->roles);
    int64_t unlinked =
        pl_min(sample->deleted_open[index].of_pods_bytes, parts[PL_PART_RUNNING_PODS]);
    parts[PL_PART_RUNNING_PODS] -= unlinked;
    parts[PL_PART_DELETED_OPEN] = unlinked + sample->deleted_open[index].of_others_bytes;
    if (disk->roles & PL_ROLE_IMAGEFS) {
        parts[PL_PART_IMAGES] = sample->image_bytes;
        parts[PL_PART_UNUSED_IMAGES] = sample->unused_image_bytes;
        fs->unused_image_inodes =
            pl_min(sample->unused_image_inodes, pl_max(0, disk->inodes - disk->inodes_free));
    }

    parts[PL_PART_REST] = pl_max(0, disk->used_bytes);
    for (size_t i = 0; i < PL_COUNT(order); i++) {
        parts[order[i]] = pl_min(parts[order[i]], parts[PL_PART_REST]);
        parts[PL_PART_REST] -= parts[order[i]];
    }
    fs->has_split = true;
    fs->knows_images = sample->knows_images || !(disk->roles & PL_ROLE_IMAGEFS);
}

static int describe_disk(const struct pl_disk *disk, size_t index,
                         const struct pl_thresholds *thresholds, const struct pl_sample *sample,
                         struct pl_report_filesystem *fs)
{
    const char *source;

    *fs = (struct pl_report_filesystem){
        .device = pl_text_format("%u:%u", major(disk->device), minor(disk->device)),
        .roles = disk->roles,
        .capacity_bytes = disk->capacity_bytes,
        .available_bytes = disk->available_bytes,
        .inodes = disk->inodes,
        .inodes_free = disk->inodes_free,
        .growth_bytes_per_second = (int64_t)disk->growth_bytes_per_second,
    };
    fs->threshold_inodes = threshold_of(thresholds, disk->roles, PL_SIGNAL_NODEFS_INODES,
                                        PL_SIGNAL_IMAGEFS_INODES, disk->inodes, &source);
    fs->threshold_bytes = threshold_of(thresholds, disk->roles, PL_SIGNAL_NODEFS_BYTES,
                                       PL_SIGNAL_IMAGEFS_BYTES, disk->capacity_bytes, &source);
    fs->threshold_source = strdup(source);

    for (size_t i = 0; i < sample->pod_count; i++) {
        const struct pl_sample_pod *pod = &sample->pods[i];
        fs->pod_bytes = pl_add_saturating(fs->pod_bytes, held_bytes(pod, disk->roles));
        fs->promised_bytes =
            pl_add_saturating(fs->promised_bytes, unused_promise(pod, disk->roles));
    }
    /* Reflinked files count in full for each pod, so pods can hold more than the disk does. */
    fs->other_bytes = pl_max(0, disk->used_bytes - fs->pod_bytes);
    split_disk(disk, index, sample, fs);
    pl_report_derive_headroom(fs);
    return fs->device && fs->threshold_source ? 0 : -ENOMEM;
}

static int list_pods(const struct pl_sample *sample, struct pl_report *report)
{
    for (size_t i = 0; i < sample->pod_count; i++) {
        if (sample->pods[i].ended)
            continue;
        char **uid = PL_APPEND(report->included_pods, report->included_pod_count);
        if (!uid || !(*uid = strdup(sample->pods[i].uid)))
            return -ENOMEM;
    }
    pl_report_sort_pods(report);
    return 0;
}

static int largest_first(const void *a, const void *b)
{
    const struct pl_sample_pod *x = a, *y = b;
    int64_t left = held_bytes(x, ALL_ROLES), right = held_bytes(y, ALL_ROLES);
    return left != right ? (left < right) - (left > right) : strcmp(x->uid, y->uid);
}

static int list_consumers(const struct pl_sample *sample, struct pl_report *report)
{
    if (sample->pod_count == 0)
        return 0;
    PL_AUTO(pl_freep) struct pl_sample_pod *pods = calloc(sample->pod_count, sizeof(*pods));
    if (!pods)
        return -ENOMEM;
    memcpy(pods, sample->pods, sample->pod_count * sizeof(*pods));
    qsort(pods, sample->pod_count, sizeof(*pods), largest_first);

    for (size_t i = 0; i < sample->pod_count && i < PL_REPORT_CONSUMERS; i++) {
        if (held_bytes(&pods[i], ALL_ROLES) == 0)
            break;
        struct pl_report_consumer *consumer = PL_APPEND(report->consumers, report->consumer_count);
        if (!consumer || pl_text_assign(&consumer->namespace, pods[i].namespace) < 0 ||
            pl_text_assign(&consumer->name, pods[i].name) < 0 ||
            pl_text_assign(&consumer->uid, pods[i].uid) < 0)
            return -ENOMEM;
        consumer->used_bytes = held_bytes(&pods[i], ALL_ROLES);
        consumer->limit_bytes = pods[i].limit_bytes;
    }
    return 0;
}

static int highest_first(const void *a, const void *b)
{
    const struct pl_report_peak *x = a, *y = b;
    return (x->peak_bytes < y->peak_bytes) - (x->peak_bytes > y->peak_bytes)
               ?: strcmp(x->uid, y->uid);
}

static int list_peaks(const struct pl_sample *sample, struct pl_report *report)
{
    for (size_t i = 0; i < sample->pod_count; i++) {
        const struct pl_sample_pod *pod = &sample->pods[i];
        int64_t used_bytes = held_bytes(pod, PL_ROLE_NODEFS);
        int64_t peak_bytes = pl_max(used_bytes, pod->volume_peak_bytes);
        if (pod->ended || pod->empty_dir_limit_bytes <= pod->request_bytes ||
            peak_bytes < SMALLEST_PEAK_BYTES)
            continue;
        struct pl_report_peak *peak = PL_APPEND(report->peaks, report->peak_count);
        if (!peak)
            return -ENOMEM;
        *peak = (struct pl_report_peak){ strdup(pod->uid), used_bytes, peak_bytes };
        if (!peak->uid)
            return -ENOMEM;
    }
    if (!report->peaks)
        return 0;
    qsort(report->peaks, report->peak_count, sizeof(*report->peaks), highest_first);
    while (report->peak_count > MOST_PEAKS)
        free(report->peaks[--report->peak_count].uid);
    return 0;
}

int pl_capacity_describe(const struct pl_disks *disks, const struct pl_thresholds *thresholds,
                         const struct pl_sample *sample, struct pl_report *report)
{
    for (size_t i = 0; i < disks->count; i++) {
        struct pl_report_filesystem *fs = PL_APPEND(report->filesystems, report->filesystem_count);
        if (!fs || describe_disk(&disks->items[i], i, thresholds, sample, fs) < 0)
            return -ENOMEM;
    }
    return list_pods(sample, report) ?: list_consumers(sample, report) ?: list_peaks(sample, report);
}
