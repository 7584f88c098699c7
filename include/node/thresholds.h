/* The kubelet's disk eviction thresholds, by its own rules. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/json.h"

enum pl_signal {
    PL_SIGNAL_NODEFS_BYTES,
    PL_SIGNAL_NODEFS_INODES,
    PL_SIGNAL_IMAGEFS_BYTES,
    PL_SIGNAL_IMAGEFS_INODES,
    PL_SIGNAL_COUNT,
};

struct pl_threshold {
    int64_t amount;
    float fraction; /* of the capacity. Single precision, as in the kubelet */
    bool is_set;
    char source[200];
};

struct pl_thresholds {
    struct pl_threshold hard[PL_SIGNAL_COUNT];
    struct pl_threshold soft[PL_SIGNAL_COUNT];
};

/* The source of a threshold that is not known. It counts as 0, the least that it can be. */
#define PL_THRESHOLD_UNKNOWN "unknown"

struct pl_thresholds pl_thresholds_none(const char *source);
struct pl_thresholds pl_thresholds_defaults(const char *source);

/* Merges a KubeletConfiguration's evictionHard and evictionSoft over the thresholds. */
int pl_thresholds_apply_config(struct pl_thresholds *thresholds, const pl_json *config,
                               const char *source, struct pl_error *error);

/* Sets the signals named in a list such as "nodefs.available<10%,imagefs.available<2Gi". */
int pl_thresholds_apply_list(struct pl_threshold set[PL_SIGNAL_COUNT], const char *list,
                             const char *source, struct pl_error *error);

/* Puts each signal that is set in `overrides` in place of the kubelet's hard and soft ones. */
void pl_thresholds_override(struct pl_thresholds *thresholds,
                            const struct pl_threshold overrides[PL_SIGNAL_COUNT]);

/* The free amount below which the kubelet first acts: the higher of hard and soft. */
int64_t pl_thresholds_level(const struct pl_thresholds *thresholds, enum pl_signal signal,
                            int64_t capacity, const char **ret_source);
