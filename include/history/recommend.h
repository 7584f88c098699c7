/* From a workload's history to the limits that it needs. No I/O.
 *
 *   A layer or an emptyDir needs its highest peak and a quarter more; twice the figure if that is
 *   only "at least". A container needs its layer, and the node's log retention or what its logs
 *   need, whichever is more. A pod's limit is the sum of its containers', and covers its emptyDirs,
 *   so the first container carries those too. A request is the typical peak of the same things.
 *   Both then rise to what the namespace's LimitRanges demand. */
#pragma once

#include "history/history.h"

#define PL_DEFAULT_MIN_HISTORY_NS PL_HOUR

/* The most urgent first. */
enum pl_advice_verdict {
    PL_WOULD_BE_EVICTED,
    PL_NO_LIMIT,
    PL_TOO_GENEROUS,
    PL_FINE,
    PL_TOO_LITTLE_EVIDENCE,
};

/* For a container or an emptyDir, or for a pod as a whole. */
struct pl_suggestion {
    const struct pl_allowance *present; /* a container's is its layer's */
    struct pl_high peak;                /* a container's has its logs in it */
    int64_t typical_bytes;
    int64_t request_bytes;
    int64_t limit_bytes;
    bool would_evict;
    bool is_below_log_retention; /* its present limit, and it does log */
    bool is_injected;            /* it is not in the template, so it keeps what it has */
};

/* It points into the history. */
struct pl_recommendation {
    enum pl_advice_verdict verdict;
    bool has_enough_evidence;
    bool passes_default;     /* it would be evicted under a LimitRange's default alone */
    struct pl_error refusal; /* why a LimitRange would refuse the suggestion, or "" */
    int64_t log_retention_bytes;
    struct pl_suggestion pod;
    struct pl_suggestion scopes[PL_MAX_SUMMARY_SCOPES];
    size_t scope_count;
};

/* `template` is the spec of the workload's pod template, or NULL to take it as the pods have it. */
void pl_recommend(const struct pl_history *history, int64_t min_history_ns, const pl_json *template,
                  struct pl_recommendation *ret);

/* "would be evicted", "no limit", "too generous", "fine" or "too little evidence". */
const char *pl_advice_verdict_name(enum pl_advice_verdict verdict);
/* The list of a pod's spec that has it: "containers", "initContainers" or "volumes". */
const char *pl_allowance_list(const struct pl_allowance *allowance);
/* Its entry in that list, or NULL. */
const pl_json *pl_allowance_find(const struct pl_allowance *allowance, const pl_json *template);
