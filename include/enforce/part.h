/* The places where a pod holds space, and which of them count against its limits. */
#pragma once

#include <stdbool.h>

#include "enforce/limits.h"

enum pl_part_kind {
    PL_PART_EMPTY_DIR,
    PL_PART_MEMORY_DIR, /* never disk */
    PL_PART_CONFIG_MAP,
    PL_PART_LAYER,
    PL_PART_LOGS, /* a container's or, without a name, the files in the pod's own log directory */
    PL_PART_HOSTS,
    PL_PART_TERMINATION_LOG,
    PL_PART_IMAGE_VOLUME,
    PL_PART_KIND_COUNT,
};

/* "emptyDir", "memoryEmptyDir", "configMap", "layer", "logs", "hosts", "terminationLog" or
 * "imageVolume". */
const char *pl_part_kind_name(enum pl_part_kind kind);

struct pl_part {
    enum pl_part_kind kind;
    const char *name;   /* of its volume or container; "" for the pod's own */
    bool exited;        /* its container has */
    bool on_image_disk; /* a layer on another filesystem than the kubelet's root */
};

enum pl_count {
    PL_COUNT_HELD,    /* the kubelet's figure, unlinked files and termination logs */
    PL_COUNT_KUBELET, /* the kubelet's figure alone */
};

struct pl_counting {
    enum pl_count count;
    bool image_volumes;
};

enum pl_share {
    PL_SHARE_NONE,
    PL_SHARE_LINKED, /* its files that have a name */
    PL_SHARE_ALL,
};

bool pl_part_is_of_container(const struct pl_part *part);
/* How much of a part counts towards the limit with this cause and subject. */
enum pl_share pl_part_share(const struct pl_part *part, enum pl_cause cause, const char *subject,
                            struct pl_counting counting);
