/* The extender's decisions. It does no I/O: see extender/server.h. */
#pragma once

#include "base/clock.h"
#include "extender/leadership.h"
#include "extender/roster.h"
#include "extender/waiters.h"
#include "extender/wire.h"

enum pl_bind_outcome {
    PL_BIND_DONE,
    PL_BIND_VETOED,   /* by us */
    PL_BIND_REJECTED, /* by the API server */
    PL_BIND_UNKNOWN,  /* the pod may be bound all the same */
    PL_BIND_OUTCOME_COUNT,
};

struct pl_extender_counters {
    int64_t filters_total;
    int64_t priorities_total;
    int64_t preemptions_total;
    int64_t verdicts_total[PL_FIT_CAUSE_COUNT];
    int64_t binds_total[PL_BIND_OUTCOME_COUNT];
    int64_t wakes_total;
};

struct pl_extender {
    struct pl_fit_cluster cluster;
    struct pl_fit_policy policy;
    struct pl_leadership leadership;
    size_t shortlist;       /* the most nodes to pass for one pod, or 0 for all */
    size_t shortlist_start; /* it goes round, so that every node has its turn */
    struct pl_roster roster;
    struct pl_waiters waiters;
    struct pl_extender_counters counters;
};

void pl_extender_init(struct pl_extender *extender, const struct pl_fit_policy *policy);
void pl_extender_done(struct pl_extender *extender);

/* Takes in an object from a watch. While `catching_up`, pods that an earlier run of the extender
 * left waiting are marked to be woken. */
int pl_extender_observe(struct pl_extender *extender, const struct pl_fit_kind *kind,
                        const pl_json *object, bool catching_up, struct pl_moment now,
                        struct pl_error *error);

/* Sets each candidate's verdict. If the caller `may_bind`, the pod is kept for that call. */
int pl_extender_filter(struct pl_extender *extender, struct pl_offer *offer, bool may_bind,
                       struct pl_moment now, struct pl_error *error);
/* Sets each candidate's score, from 0 to 10. */
int pl_extender_prioritize(struct pl_extender *extender, struct pl_offer *offer,
                           struct pl_moment now, struct pl_error *error);

/* Keeps, of the nodes where the scheduler would evict pods, those where the pod then fits. */
int pl_extender_preempt(struct pl_extender *extender, const pl_json *arguments,
                        struct pl_moment now, struct pl_json_builder *reply,
                        struct pl_error *error);

/* Checks the pod against the node once more and reserves its place, in one step. */
int pl_extender_begin_bind(struct pl_extender *extender, const struct pl_bind_request *request,
                           struct pl_moment now, struct pl_error *error);
void pl_extender_end_bind(struct pl_extender *extender, const char *uid,
                          enum pl_bind_outcome outcome, struct pl_moment now);

/* Ends old reservations, and wakes pods. To be called every PL_EXTENDER_TICK_NS. */
#define PL_EXTENDER_TICK_NS (500 * PL_MILLISECOND)
void pl_extender_tick(struct pl_extender *extender, struct pl_moment now, pl_wake *wake,
                      void *context);

/* Prometheus text, as a new string. */
int pl_extender_metrics(struct pl_extender *extender, bool ready, struct pl_moment now, char **ret);
