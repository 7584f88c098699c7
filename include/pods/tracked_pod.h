/* A pod on this node: its object, its containers, its usage, and its fence. */
#pragma once

#include <uthash.h>

#include "enforce/eviction.h"
#include "node/gaps.h"
#include "pods/usage.h"

struct pl_tracker;

/* What the agent does for a pod, and can fail at. */
enum pl_pod_task {
    PL_TASK_MEASURE,
    PL_TASK_FOLLOW_CONTAINER,
    PL_TASK_LOCATE,
    PL_TASK_READ,
    PL_TASK_AIM_FENCE,
    PL_TASK_ARM_FENCE,
    PL_TASK_EVICT,
    PL_TASK_KILL,
    PL_TASK_COUNT,
};

struct pl_task_failure {
    enum pl_gap_kind kind;
    const char *consequence;
};

struct pl_task_failure pl_pod_task_failure(enum pl_pod_task task);

struct pl_tracked_pod {
    struct pl_tracker *tracker;
    char *uid;
    struct pl_pod *object;
    struct pl_limits limits;
    struct pl_containers containers;
    int64_t container_found_ns; /* the latest */
    bool fence_is_narrow;       /* it signals one container, not the whole pod */
    struct pl_pod_usage *usage; /* NULL once the pod has ended, or if the node cannot be read */
    bool deleted;               /* from the API, while its containers still run */
    bool knew_namespace;
    struct pl_labels last_labels; /* of its namespace, which a deleted pod can outlive */
    int errors[PL_TASK_COUNT];    /* of the latest try at each */

    /* The tracker's listener writes these. */
    struct pl_eviction_state eviction;
    bool warned;
    bool told_of_bad_grace;
    int64_t first_killed_ns;

    UT_hash_handle hh;
};

/* For "pod %s/%s". */
#define PL_POD_NAME(pod) (pod)->object->namespace, (pod)->object->name

struct pl_judgement {
    struct pl_verdict verdict;
    struct pl_policy policy;
};

int pl_tracked_pod_new(struct pl_tracker *tracker, const char *uid, struct pl_tracked_pod **ret);
void pl_tracked_pod_free(struct pl_tracked_pod *pod);
PL_DEFINE_CLEANUP(struct pl_tracked_pod *, pl_tracked_pod_free)

/* Takes a new version of its object, and works its limits out again. Owns it on success. */
int pl_tracked_pod_update(struct pl_tracked_pod *pod, struct pl_pod *object);
/* Does nothing if it has the container already. */
void pl_tracked_pod_add_container(struct pl_tracked_pod *pod, const struct pl_container *container);
void pl_tracked_pod_remove_container(struct pl_tracked_pod *pod,
                                     const struct pl_container *container);
/* Looks on the node for scopes that have come or gone unannounced. */
void pl_tracked_pod_rescan(struct pl_tracked_pod *pod);
/* Whether any container but the sandbox is left. */
bool pl_tracked_pod_is_running(const struct pl_tracked_pod *pod);

/* As the watches have them. */
struct pl_facts pl_tracked_pod_facts(struct pl_tracked_pod *pod);
/* The one function behind the first decision and every later one. */
struct pl_judgement pl_tracked_pod_judge(struct pl_tracked_pod *pod, const struct pl_facts *facts);
/* Why a pod that asks for refusals would be evicted at some limit instead, or NULL. */
const char *pl_tracked_pod_why_no_refusal(const struct pl_tracked_pod *pod);
/* Judges it, moves its fence, and tells the listener. Call it whenever anything may have changed.
 */
void pl_tracked_pod_review(struct pl_tracked_pod *pod);

/* Keeps the result of a task. It logs a failure only when it begins, since reviews come every
 * second. */
void pl_tracked_pod_note(struct pl_tracked_pod *pod, enum pl_pod_task task, int result);
