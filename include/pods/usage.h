/* One pod in the meter: its scopes, and a scope group for each of its limits. */
#pragma once

#include "enforce/counting.h"
#include "enforce/judge.h"
#include "enforce/trend.h"
#include "meter/meter.h"
#include "node/container.h"
#include "node/layout.h"

struct pl_pod_scope {
    struct pl_scope_info info;
    char *label;        /* "kind/name": the scope's name points into it */
    char *location;     /* as the node spells it */
    char *path;         /* as we open it */
    char *container_id; /* for a scope of one run of a container */
    dev_t device;
    ino_t inode;
    struct pl_scope *counter;
    struct pl_trend bytes;
    struct pl_trend inodes;
};

void pl_pod_scope_done(struct pl_pod_scope *scope);

struct pl_limit_usage {
    struct pl_group *group; /* the usage's `total`, for limits on the whole pod */
    struct pl_trend trend;
    struct pl_limit_thresholds thresholds;
    int64_t excused_peak; /* reached in another mode than observe, or behind a blocker */
    int64_t refusals;
};

struct pl_pending_survey;

struct pl_pod_usage {
    struct pl_tenant *tenant;
    struct pl_counting counting;
    const struct pl_limits *limits;
    struct pl_limit_usage *by_limit; /* one for each limit, as are the readings */
    struct pl_reading *readings;
    struct pl_group *total;
    bool groups_stale;  /* their members or thresholds have changed */
    int refusal_error;  /* of its quotas */
    int64_t refused_ns; /* when a refusal was last noticed */
    bool lacks_cgroup;
    struct pl_pod_scope *scopes;
    size_t scope_count;
    struct pl_pending_survey *surveys;
    int refreshes; /* under way */
    void (*refreshed)(void *context);
    void *refreshed_context;
};

/* The running containers of a pod, its sandbox among them. */
struct pl_containers {
    const struct pl_container **items;
    size_t count;
};

/* `limits` must outlive it. */
int pl_pod_usage_new(struct pl_meter *meter, const struct pl_limits *limits,
                     struct pl_counting counting, struct pl_pod_usage **ret);
void pl_pod_usage_free(struct pl_pod_usage *usage);
PL_DEFINE_CLEANUP(struct pl_pod_usage *, pl_pod_usage_free)

/* Starts counting the scopes that have appeared, and notes whose containers have exited. It goes on
 * past a scope that fails, and returns the first failure. */
int pl_pod_usage_locate(struct pl_pod_usage *usage, const struct pl_layout *layout,
                        const struct pl_pod *pod, const struct pl_containers *running);
/* Forgets the scopes that are gone. */
void pl_pod_usage_sweep(struct pl_pod_usage *usage);

/* Brings the groups' members up to date, leaving their thresholds, and then the readings. */
int pl_pod_usage_read(struct pl_pod_usage *usage);
/* Moves the groups' thresholds to where the judge wants them. */
int pl_pod_usage_arm(struct pl_pod_usage *usage, const struct pl_judge_input *pod);
/* How far a scope can grow before one of the pod's quotas or fences stops it, or PL_UNLIMITED. */
int64_t pl_pod_usage_room(const struct pl_pod_usage *usage, const struct pl_scope_info *scope,
                          bool inodes);
/* Adds a sample to every trend. */
void pl_pod_usage_sample(struct pl_pod_usage *usage, int64_t now_ns);

/* Measures every scope afresh. `done`, if given, replaces any earlier one. It runs when no refresh
 * is left, unless the usage is freed first. */
int pl_pod_usage_refresh(struct pl_pod_usage *usage, void (*done)(void *context), void *context);
bool pl_pod_usage_is_walked(const struct pl_pod_usage *usage);
/* Whether some figure is still that of an unfinished first scan or walk. */
bool pl_pod_usage_is_partial(const struct pl_pod_usage *usage);

static inline int64_t pl_share_bytes(enum pl_share share, struct pl_usage now)
{
    if (share == PL_SHARE_NONE)
        return 0;
    return share == PL_SHARE_ALL ? now.bytes : now.bytes - now.unlinked_bytes;
}

/* Like pl_tenant_survey(), but `done` also runs, with no files, if the usage is freed first. */
int pl_pod_usage_survey(struct pl_pod_usage *usage, pl_survey_done *done, void *context);
