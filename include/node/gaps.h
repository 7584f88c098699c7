/* A gap is something on the node that the agent cannot measure, stop or learn. */
#pragma once

#include <stddef.h>

#include "base/json_builder.h"

#define PL_GAPS_LISTED 20

enum pl_gap_kind {
    PL_GAP_KUBELET_UNKNOWN, /* its configuration */
    PL_GAP_UNSTOPPABLE,     /* the agent cannot kill the pod's processes */
    PL_GAP_UNMEASURED,      /* some of the pod's files are not counted */
    PL_GAP_UNFENCED,        /* the kernel cannot stop the pod's writers */
    PL_GAP_UNREFUSED,       /* the pod asks for failed writes, and would be evicted */
    PL_GAP_KIND_COUNT,
};

struct pl_gap {
    enum pl_gap_kind kind;
    char *namespace; /* NULL, as is `pod`, for a gap of the whole node */
    char *pod;
    char *cause;
};

struct pl_gaps {
    struct pl_gap *items;
    size_t count;
};

__attribute__((format(printf, 5, 6))) int pl_gaps_add(struct pl_gaps *gaps, enum pl_gap_kind kind,
                                                      const char *namespace, const char *pod,
                                                      const char *format, ...);
void pl_gaps_done(struct pl_gaps *gaps);

size_t pl_gaps_count(const struct pl_gaps *gaps, enum pl_gap_kind kind);
const char *pl_gap_kind_name(enum pl_gap_kind kind);
/* If there are any, adds `gapCount` and `gaps` to an open object. The list goes by kind, and ends
 * at PL_GAPS_LISTED. */
void pl_gaps_add_json(struct pl_json_builder *json, const struct pl_gaps *gaps);
