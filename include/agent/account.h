/* One pod in the meter: a scope for each of its parts, and a gauge for each of its limits. */
#pragma once

#include "enforce/judge.h"
#include "enforce/part.h"
#include "enforce/trend.h"
#include "meter/meter.h"
#include "node/container.h"
#include "node/layout.h"

struct pl_holding {
    struct pl_part part;
    char *label;        /* "kind/name": the part's name points into it */
    char *location;     /* as the node spells it */
    char *path;         /* as we open it */
    char *container_id; /* for a part of one run of a container */
    dev_t device;
    ino_t inode;
    struct pl_scope *scope;
    struct pl_trend bytes;
    struct pl_trend inodes;
};

void pl_holding_done(struct pl_holding *holding);

struct pl_watermark {
    struct pl_gauge *gauge; /* the account's `total`, for limits on the whole pod */
    struct pl_trend trend;
    struct pl_marks marks;
    int64_t excused_peak; /* reached in another mode than observe, or behind a blocker */
};

struct pl_pending_survey;

struct pl_account {
    struct pl_tenant *tenant;
    struct pl_counting counting;
    const struct pl_limits *limits;
    struct pl_watermark *watermarks; /* one for each limit, as are the readings */
    struct pl_reading *readings;
    struct pl_gauge *total;
    bool gauges_stale; /* their members or marks have changed */
    struct pl_holding *holdings;
    size_t holding_count;
    struct pl_pending_survey *surveys;
};

/* The running containers of a pod, its sandbox among them. */
struct pl_containers {
    const struct pl_container **items;
    size_t count;
};

/* `limits` must outlive it. */
int pl_account_new(struct pl_meter *meter, const struct pl_limits *limits,
                   struct pl_counting counting, struct pl_account **ret);
void pl_account_free(struct pl_account *account);
PL_DEFINE_CLEANUP(struct pl_account *, pl_account_free)

/* Starts counting the parts that have appeared, and notes whose containers have exited. It goes on
 * past a part that fails, and returns the first failure. */
int pl_account_locate(struct pl_account *account, const struct pl_layout *layout,
                      const struct pl_pod *pod, const struct pl_containers *running);
/* Forgets the parts that are gone. */
void pl_account_sweep(struct pl_account *account);

/* Brings the gauges' members up to date, leaving their marks, and then the readings. */
int pl_account_read(struct pl_account *account);
/* Moves the gauges' marks to where the judge wants them. */
int pl_account_arm(struct pl_account *account, const struct pl_case *pod);
/* How far a part can grow before one of the pod's fences stops it, or PL_UNLIMITED. */
int64_t pl_account_room(const struct pl_account *account, const struct pl_part *part, bool inodes);
/* Adds a sample to every trend. */
void pl_account_sample(struct pl_account *account, int64_t now_ns);

static inline int64_t pl_share_bytes(enum pl_share share, struct pl_usage usage)
{
    if (share == PL_SHARE_NONE)
        return 0;
    return share == PL_SHARE_ALL ? usage.bytes : usage.bytes - usage.unlinked_bytes;
}

/* Like pl_tenant_survey(), but `done` also runs, with no files, if the account is freed first. */
int pl_account_survey(struct pl_account *account, pl_survey_done *done, void *context);
