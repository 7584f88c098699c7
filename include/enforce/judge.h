/* Decides what becomes of a pod. The first decision, the second, and where the fence stands all
 * come from here. */
#pragma once

#include "enforce/limits.h"
#include "enforce/policy.h"

/* The inode limit's counterpart of --slack. */
#define PL_SLACK_INODES 256

/* In the limit's unit. */
struct pl_reading {
    int64_t used;    /* certain */
    bool fired;      /* the fence has killed for this limit */
    bool can_refuse; /* writes that count against it */
    int64_t fired_at;
    int64_t peak;  /* while it was observed and had no blocker, or 0 */
    int64_t shown; /* the meter's best figure, which does not rise when a doubt is merely settled */
};

struct pl_judge_input {
    const struct pl_limits *limits;
    const struct pl_reading *readings; /* one for each limit */
    struct pl_policy policy;
    bool ended;
    bool warned;
    int64_t slack_bytes;
    int64_t warn_percent; /* 0 for no warning */
    /* What can be written before the kubelet's threshold; PL_UNLIMITED if that is not known. */
    int64_t node_room_bytes;
    int64_t node_room_inodes;
};

/* In rising order of gravity. */
enum pl_action {
    PL_ACTION_NONE,
    PL_ACTION_WARN,
    PL_ACTION_DEFER,   /* over, with a blocker, and within the ceiling */
    PL_ACTION_OBSERVE, /* it would be evicted */
    PL_ACTION_EVICT,
};

struct pl_verdict {
    enum pl_action action;
    size_t limit; /* which one */
    int64_t used;
    bool fired;      /* the eviction cannot be called off */
    bool past_fence; /* by a write that the kernel's fence does not see */
    int64_t excess;  /* over all its limits together, so growth under any of them raises it */
};

struct pl_verdict pl_judge(const struct pl_judge_input *pod);

/* Each is passed by a greater figure, and is PL_UNLIMITED if there is none. */
struct pl_limit_thresholds {
    int64_t wake; /* the next figure at which the verdict changes */
    int64_t fence;
    int64_t quota; /* a call that would pass it is refused */
};

struct pl_limit_thresholds pl_judge_thresholds(const struct pl_judge_input *pod, size_t limit);
