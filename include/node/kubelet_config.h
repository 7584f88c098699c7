/* What the kubelet's configuration says about disks. */
#pragma once

#include "node/host.h"
#include "node/thresholds.h"

struct pl_kubelet_config {
    struct pl_thresholds thresholds;
    bool isolation;               /* localStorageCapacityIsolation */
    int64_t log_file_bytes;       /* containerLogMaxSize; 0 if it is not known */
    int64_t log_files;            /* containerLogMaxFiles; the same */
    int64_t image_minimum_age_ns; /* imageMinimumGCAge; 0 for the default */
};

/* The most logs that it keeps for one container, or 0 if that is not known. */
int64_t pl_kubelet_log_retention_bytes(const struct pl_kubelet_config *config);
/* How long the kubelet must have known an image before it deletes it. */
int64_t pl_kubelet_image_minimum_age_ns(const struct pl_kubelet_config *config);

/* From the answer of its /configz, in which defaults, files and flags are already merged. */
int pl_kubelet_config_from_configz(const pl_json *answer, struct pl_kubelet_config *ret,
                                   struct pl_error *error);
/* What a kubelet would make of this path alone: a file as its --config, or a directory as its
 * --config-dir. */
int pl_kubelet_config_read(const struct pl_host *host, const char *path,
                           struct pl_kubelet_config *ret, struct pl_error *error);
