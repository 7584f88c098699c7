/* What a node's agent needs to know of a Pod. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/json.h"
#include "base/quantity.h"
#include "kube/workload.h"

/* What an agent writes on a pod that it evicts. See evict/requests.h. */
#define PL_EVICTED_CONDITION "plimsoll.dev/Evicted"
#define PL_EVICTION_ANNOTATION "plimsoll.dev/eviction"
#define PL_REPLACE_AFTER_LABEL "plimsoll.dev/replace-after"

#define PL_GRACE_ANNOTATION "plimsoll.dev/grace"
/* An annotation on a pod, and a label on a namespace. */
#define PL_ON_LIMIT_KEY "plimsoll.dev/on-limit"
#define PL_ERRNO_ANNOTATION "plimsoll.dev/errno"

#define PL_DO_NOT_DISRUPT_ANNOTATION "karpenter.sh/do-not-disrupt"
#define PL_DO_NOT_EVICT_ANNOTATION "karpenter.sh/do-not-evict"
#define PL_SAFE_TO_EVICT_ANNOTATION "cluster-autoscaler.kubernetes.io/safe-to-evict"

enum pl_container_role {
    PL_CONTAINER_APP,
    PL_CONTAINER_SIDECAR, /* an init container with restartPolicy Always */
    PL_CONTAINER_INIT,
};

struct pl_pod_container {
    char *name;
    enum pl_container_role role;
    bool has_limit; /* of ephemeral-storage */
    struct pl_quantity limit;
    struct pl_quantity request;
    bool running; /* by the pod's status */
};

enum pl_pod_volume_kind {
    PL_POD_VOLUME_DISK,   /* an emptyDir with the default medium */
    PL_POD_VOLUME_MEMORY, /* an emptyDir in memory or huge pages */
    PL_POD_VOLUME_CONFIG_MAP,
};

struct pl_pod_volume {
    char *name;
    enum pl_pod_volume_kind kind;
    struct pl_quantity size_limit; /* zero without one */
    bool is_tmpfs;
};

enum pl_pod_phase {
    PL_POD_PENDING,
    PL_POD_RUNNING,
    PL_POD_SUCCEEDED,
    PL_POD_FAILED,
};

/* A pod's controller. All are NULL if it has none. */
struct pl_pod_owner {
    char *api_version;
    char *kind;
    char *name;
    char *uid;
};

struct pl_pod {
    char *namespace;
    char *name;
    char *uid;
    char *node_uid; /* the UID in the node's paths: for a mirror pod, that of its static pod */
    pl_json *labels;
    pl_json *annotations; /* only those that bear on eviction */
    struct pl_pod_owner owner;
    struct pl_workload workload;
    int64_t created_ns;
    int64_t priority;
    int64_t termination_grace_seconds;

    struct pl_pod_container *containers; /* init containers first, each list in its order */
    size_t container_count;
    struct pl_pod_volume *volumes; /* local ones only, in their order */
    size_t volume_count;
    bool has_limit; /* of ephemeral-storage, for the whole pod. It may be zero */
    struct pl_quantity limit;
    struct pl_quantity overhead;
    int64_t request_bytes;

    int64_t start_ns; /* 0 until the kubelet has taken it on */
    int64_t deletion_grace_seconds;
    size_t ready_condition; /* its index among the conditions */
    size_t container_status_count;
    char *eviction_message; /* status.message, if the reason is Evicted */
    enum pl_pod_phase phase;
    bool ready;
    bool has_ready_container;
    bool has_address;
    bool failing; /* the kubelet is stopping its containers, and will then report it Failed */
    bool has_evicted_condition;
    bool evicted_by_api; /* by anyone's call of the Eviction API */
    bool evicted_by_kubelet;
    bool terminating;
    bool is_static; /* or the mirror of one */
};

/* -EINVAL for an object that the API server would not have accepted. */
int pl_pod_from_json(const pl_json *object, struct pl_pod **ret);
void pl_pod_free(struct pl_pod *pod);
PL_DEFINE_CLEANUP(struct pl_pod *, pl_pod_free)

/* NULL if absent. */
const char *pl_pod_annotation(const struct pl_pod *pod, const char *key);
const char *pl_pod_label(const struct pl_pod *pod, const char *key);
bool pl_pod_has_ended(const struct pl_pod *pod);
/* The sum of its disk emptyDirs' sizeLimits. */
int64_t pl_pod_empty_dir_bytes(const struct pl_pod *pod);

/* Whether a name or a UID can stand as one component of a path. */
bool pl_name_is_plain(const char *name);
