/* Puts a decision about a pod into figures and words. */
#pragma once

#include "pods/tracked_pod.h"

/* The judge's verdict or relief's choice, in one form. */
struct pl_decision {
    struct pl_verdict verdict; /* for relief, only its action and `used` */
    struct pl_policy policy;
    enum pl_cause cause;
    int64_t limit;         /* for relief, the filesystem's threshold */
    int64_t available;     /* on the filesystem, for relief */
    int64_t outside_bytes; /* for relief: what the pod has lately added outside its own scopes */
};

struct pl_decision pl_decision_of(const struct pl_tracked_pod *pod,
                                  const struct pl_judgement *judgement);

/* "86Mi" or "1200 inodes". */
struct pl_quantity_text pl_amount_text(enum pl_cause cause, int64_t value);

/* It needs a pod that is measured, and a decision with an action. */
int pl_snapshot_take(const struct pl_tracked_pod *pod, const struct pl_decision *decision,
                     bool fenced, pl_json **ret);

/* Whether the pod's total has grown by more than the slack since a snapshot. */
bool pl_snapshot_is_outgrown(const pl_json *snapshot, const struct pl_tracked_pod *pod);
