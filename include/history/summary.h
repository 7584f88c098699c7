/* What one pod has used in its life. Its agent keeps it, the node's report carries it, and the
 * controller adds it to a workload's history. It stands alone, since the pod may be gone. No I/O.
 */
#pragma once

#include "api/limit.h"
#include "api/scope.h"
#include "base/clock.h"
#include "base/number.h"
#include "base/table.h"
#include "kube/pod.h"

#define PL_MAX_SUMMARY_SCOPES 64
/* No disk is larger, and sums of such figures cannot overflow. */
#define PL_MAX_HISTORY_BYTES (INT64_C(1) << 50)
/* The kubelet's containerLogMaxSize times its containerLogMaxFiles, unless they are set. */
#define PL_DEFAULT_LOG_RETENTION_BYTES (5 * 10 * PL_MIB)

/* A layer, logs or a disk emptyDir, and what the pod's spec allows it. A layer has its container's
 * request and limit, and stands for all of the container but its logs. */
struct pl_allowance {
    char *name;
    enum pl_scope_kind kind;
    enum pl_container_role role;
    int64_t request_bytes;
    int64_t limit_bytes; /* PL_UNLIMITED without one */
};

struct pl_summary_scope {
    struct pl_allowance allowance;
    int64_t used_bytes;
    int64_t peak_bytes;
    bool has_run; /* a layer's container has started. Until then the layer is not reported */
    bool is_growing;
    int64_t grew_ns;         /* when the peak last rose by enough to count */
    int64_t grew_from_bytes; /* the peak since then */
};

struct pl_summary {
    char *uid;
    char *namespace;
    char *name;
    struct pl_workload workload; /* as far up as the pod alone tells */
    int64_t started_ns;
    int64_t since_ns; /* when it was first measured */
    int64_t ended_ns; /* 0 while it runs */
    bool completed;   /* it succeeded, so its peaks are all that it needed */
    bool cut_short;   /* by an eviction or a refused write */
    int64_t used_bytes;
    int64_t peak_bytes;
    int64_t request_bytes;
    int64_t limit_bytes;
    struct pl_summary_scope *scopes;
    size_t scope_count;
    int64_t measured_ns; /* by this agent; 0 for one that was read back */
};

int pl_summary_new(const struct pl_pod *pod, int64_t now_ns, struct pl_summary **ret);
void pl_summary_free(struct pl_summary *summary);
PL_DEFINE_CLEANUP(struct pl_summary *, pl_summary_free)

/* Gives it each of the pod's scopes, with its present allowance. */
int pl_summary_update_scopes(struct pl_summary *summary, const struct pl_pod *pod);
/* NULL if it has none. */
struct pl_summary_scope *pl_summary_scope(const struct pl_summary *summary, enum pl_scope_kind kind,
                                          const char *name);
/* Takes a measurement. What a first scan finds `is_partial`, and is no growth. */
void pl_summary_measure(const struct pl_summary *summary, struct pl_summary_scope *scope,
                        int64_t used_bytes, int64_t peak_bytes, bool is_partial, int64_t now_ns);
/* A call that failed or was killed at a limit wanted at least that much, though it got none of it.
 */
void pl_summary_hit_limit(struct pl_summary *summary, const struct pl_limit *limit);
void pl_summary_end(struct pl_summary *summary, bool completed, int64_t now_ns);

void pl_summary_add_json(struct pl_json_builder *json, const struct pl_summary *summary);
int pl_summary_from_json(const pl_json *object, struct pl_summary **ret, struct pl_error *error);

/* Into an open object. Zero and PL_UNLIMITED are left out. */
void pl_allowance_add_json(struct pl_json_builder *json, const struct pl_allowance *allowance);
/* False for a kind of scope that a later release has named. */
bool pl_allowance_read(struct pl_json_reader *reader, const pl_json *object,
                       struct pl_allowance *allowance);
int64_t pl_read_usage_bytes(struct pl_json_reader *reader, const pl_json *object, const char *path);
void pl_add_bytes(struct pl_json_builder *json, const char *key, int64_t bytes);
/* Adds nothing for 0. */
void pl_add_time(struct pl_json_builder *json, const char *key, int64_t time_ns);

/* Changes at each mebibyte at first, and then at each 3% to 6%: by enough to be worth a write. */
int64_t pl_coarse_bytes(int64_t bytes);
