/* What the disk monitor knows, in the forms that the agent's other parts take. */
#pragma once

#include "disk/monitor.h"

enum pl_grower_order {
    PL_BY_PACE,
    PL_BY_AMOUNT,
};

/* A new array of a disk's first growers. */
int pl_disk_growers_json(const struct pl_disk_monitor *monitor, size_t disk,
                         enum pl_grower_order order, size_t most, pl_json **ret);

/* What a pod has surely added to a disk outside its own scopes. */
struct pl_outside_growth {
    int64_t bytes; /* lately */
    int64_t per_second;
    int64_t latest_per_second;
};

struct pl_outside_growth pl_disk_outside_growth(const struct pl_disk_monitor *monitor, size_t disk,
                                                const struct pl_pod *pod);
/* The same bytes, over all disks. */
int64_t pl_disk_outside_bytes(const struct pl_disk_monitor *monitor, const struct pl_pod *pod);
/* The pace of the fastest writer outside pods' own scopes, sure or not. */
int64_t pl_disk_fastest_outside(const struct pl_disk_monitor *monitor, size_t disk);

/* These add to what the tracker has filled in. The first gives -EAGAIN for a moment at the start.
 */
int pl_disk_add_to_sample(const struct pl_disk_monitor *monitor, struct pl_sample *sample);
int pl_disk_add_to_view(const struct pl_disk_monitor *monitor, struct pl_view *view);

/* The answer to /v1/node-files. */
void pl_disk_add_files(const struct pl_disk_monitor *monitor, struct pl_json_builder *json);
