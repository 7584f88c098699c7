/* What the kubelet's configuration says about disks. */
#pragma once

#include "node/host.h"
#include "node/thresholds.h"

struct pl_kubelet_config {
    struct pl_thresholds thresholds;
    bool isolation; /* localStorageCapacityIsolation */
};

/* From the answer of its /configz, in which defaults, files and flags are already merged. */
int pl_kubelet_config_from_configz(const pl_json *answer, struct pl_kubelet_config *ret,
                                   struct pl_error *error);
/* What a kubelet would make of this path alone: a file as its --config, or a directory as its
 * --config-dir. */
int pl_kubelet_config_read(const struct pl_host *host, const char *path,
                           struct pl_kubelet_config *ret, struct pl_error *error);
