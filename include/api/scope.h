/* A scope is one directory or file in which a pod holds space. */
#pragma once

#include <stdbool.h>

enum pl_scope_kind {
    PL_SCOPE_EMPTY_DIR,
    PL_SCOPE_MEMORY_DIR, /* never disk */
    PL_SCOPE_CONFIG_MAP,
    PL_SCOPE_LAYER,
    PL_SCOPE_LOGS, /* a container's or, without a name, the files in the pod's own log directory */
    PL_SCOPE_HOSTS,
    PL_SCOPE_TERMINATION_LOG,
    PL_SCOPE_IMAGE_VOLUME,
    PL_SCOPE_SANDBOX_FILES, /* /etc/hostname and /etc/resolv.conf */
    PL_SCOPE_KIND_COUNT,
};

/* "emptyDir", "memoryEmptyDir", "configMap", "layer", "logs", "hosts", "terminationLog",
 * "imageVolume" or "sandboxFiles". */
const char *pl_scope_kind_name(enum pl_scope_kind kind);

struct pl_scope_info {
    enum pl_scope_kind kind;
    const char *name;   /* of its volume or container; "" for the pod's own */
    bool exited;        /* its container has */
    bool on_image_disk; /* a layer on another filesystem than the kubelet's root */
};
