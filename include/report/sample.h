/* What the agent knows of its pods at one moment: the input of a report. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "node/gaps.h"
#include "report/disks.h"

/* A pod that is bound to the node and has not ended, started or not; or any pod that still holds
 * space. The strings are borrowed. */
struct pl_sample_pod {
    const char *uid; /* metadata.uid, as the scheduler sees it */
    const char *namespace;
    const char *name;
    bool ended;                    /* Succeeded or Failed: it is promised nothing more */
    int64_t request_bytes;         /* of ephemeral-storage; 0 without one */
    int64_t empty_dir_limit_bytes; /* the sum of its disk emptyDirs' sizeLimits */
    int64_t limit_bytes;           /* the pod's; PL_UNLIMITED without one */
    /* Space held, enforced or not, by where it lies. */
    int64_t volume_bytes;
    int64_t layer_bytes;
    int64_t log_bytes;
    int64_t volume_peak_bytes; /* the sum of its volumes' peaks */
};

struct pl_sample {
    const char *meter;          /* static text: "bpf", "walk" or "mixed" */
    const char *layer_path;     /* a lasting directory on the layers' filesystem; NULL if unknown */
    struct pl_sample_pod *pods; /* grown with PL_APPEND, and freed by whoever asked */
    size_t pod_count;
    struct pl_gaps gaps; /* freed likewise */

    bool knows_images;
    int64_t image_bytes; /* of those that stay */
    int64_t unused_image_bytes;
    int64_t unused_image_inodes;
    struct {
        int64_t of_pods_bytes; /* which the pods' figures hold too */
        int64_t of_others_bytes;
    } deleted_open[PL_MAX_DISKS]; /* in the order of the last report's filesystems */
};
