/* A WorkloadStorageHistory: what one workload's pods have used. It has a bounded size, and taking
 * in the same summary again changes nothing. No I/O. The CRD says what each field means. */
#pragma once

#include "history/limit_range.h"
#include "history/peaks.h"
#include "history/summary.h"

#define PL_HISTORY_API_VERSION "plimsoll.dev/v1alpha1"
#define PL_HISTORY_KIND "WorkloadStorageHistory"
#define PL_HISTORIES_PATH "/apis/plimsoll.dev/v1alpha1/workloadstoragehistories"
#define PL_HISTORIES_IN_PATH "/apis/plimsoll.dev/v1alpha1/namespaces/%s/workloadstoragehistories"

#define PL_HISTORY_RUNNING_PODS 100 /* that the stored object lists, those that hold most */
#define PL_HISTORY_ENDED_PODS 20
#define PL_HISTORY_EVICTIONS 5
#define PL_HISTORY_OWNERS 256 /* that the stored object lists, those seen last */

/* One scope across the workload's pods, or those pods as wholes. */
struct pl_history_scope {
    struct pl_allowance allowance; /* on the newest pod */
    struct pl_peaks peaks;
    /* These three follow from the rest and the pods, in pl_history_settle(). */
    struct pl_high highest;
    int64_t typical_bytes; /* the median of the pods' peaks */
    bool is_retired;       /* neither a running pod nor the newest has it */

    struct pl_allowance_source {
        int64_t started_ns; /* of the pod that gave the allowance */
        int64_t running_ns; /* when a pod of its owner was last seen running */
        uint32_t owner;     /* a hash; 0 if unknown, and for a Job */
    } source;
};

struct pl_history_figures {
    int64_t used_bytes;
    struct pl_high peak; /* PL_ABSENT bytes if the pod lacks the scope */
};

#define PL_ABSENT INT64_C(-1)

struct pl_history_pod {
    char *uid;
    char *name;
    uint32_t uid_hash;
    bool completed;
    bool is_over; /* it has passed a limit of its own */
    int64_t started_ns;
    int64_t observed_ns;
    int64_t ended_ns;           /* 0 while it runs */
    int64_t written_used_bytes; /* for the writer */
    struct pl_history_figures total;
    struct pl_history_figures *scopes; /* in the order of the history's, and perhaps fewer */
    size_t scope_count;
};

/* A controller between the pods and the workload, such as an operator's StatefulSet. */
struct pl_history_owner {
    char *key; /* "Kind/name", as pl_workload_of_pod() has it */
    int64_t seen_ns;
};

struct pl_history {
    char *namespace;
    struct pl_workload workload;
    int64_t first_seen_ns;
    int64_t last_seen_ns;
    int64_t log_retention_bytes; /* the most on any of its nodes */

    struct pl_history_scope total;
    struct pl_history_scope *scopes;
    size_t scope_count;
    struct pl_history_pod *pods; /* once settled: the running, largest first, then latest to end */
    size_t pod_count;
    struct pl_census census;
    struct pl_history_owner *owners; /* once settled: the last seen first */
    size_t owner_count;
    int64_t owners_complete_after_ns;      /* one that was last seen by then may be missing */
    char *evictions[PL_HISTORY_EVICTIONS]; /* records as JSON text, newest first */

    struct pl_limit_range limit_range; /* not stored: whoever advises fills it in */

    /* These follow from the pods, listed or not, in pl_history_settle(). */
    int64_t running_pods;
    int64_t pods_over_limit; /* of those */
    int64_t used_bytes;      /* by the one that holds most */
};

/* What a report says beside a summary. */
struct pl_sighting {
    int64_t observed_ns;
    int64_t log_retention_bytes;
    int64_t keep_ns; /* how long the history remembers */
};

int pl_history_new(const char *namespace, const struct pl_workload *workload,
                   struct pl_history **ret);
void pl_history_free(struct pl_history *history);
PL_DEFINE_CLEANUP(struct pl_history *, pl_history_free)
void pl_history_scope_done(struct pl_history_scope *scope);
void pl_history_pod_done(struct pl_history_pod *pod);

int pl_history_add(struct pl_history *history, const struct pl_summary *summary,
                   const struct pl_sighting *sighting);
int pl_history_add_eviction(struct pl_history *history, const pl_json *record);
int pl_history_age_evictions(struct pl_history *history, int64_t since_ns);
/* Takes the pods that no report has shown since `time_ns` as ended. */
void pl_history_end_silent_pods(struct pl_history *history, int64_t time_ns, int64_t keep_ns);
/* Forgets what is older than `keep_ns`, and works out the fields that follow from the others. */
int pl_history_settle(struct pl_history *history, int64_t now_ns, int64_t keep_ns);
bool pl_history_is_empty(const struct pl_history *history);

/* NULL if there is none. */
struct pl_history_scope *pl_history_scope(const struct pl_history *history, enum pl_scope_kind kind,
                                          const char *name);
struct pl_history_pod *pl_history_pod(const struct pl_history *history, const char *uid);
const struct pl_history_figures *pl_history_figures(const struct pl_history_pod *pod, size_t scope);
/* Whether this is the workload, or one of its owners. */
bool pl_history_covers(const struct pl_history *history, const char *kind, const char *name);

/* ---- The stored object ---- */

/* Such as "deployment-web". A new string, or NULL. */
char *pl_history_object_name(const char *kind, const char *name);
/* From the whole object. -EBADMSG, with the cause, if it is damaged. */
int pl_history_from_json(const pl_json *object, struct pl_history **ret, struct pl_error *error);
/* Adds the fields of its status to an open object. It must be settled. */
void pl_history_add_status(struct pl_json_builder *json, const struct pl_history *history);
void pl_history_add_evictions_json(struct pl_json_builder *json, const struct pl_history *history);
