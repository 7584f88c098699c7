/* How the operator wants a pod treated. */
#pragma once

#include "enforce/blockers.h"

#define PL_MODE_LABEL "plimsoll.dev/mode"
#define PL_BLOCKERS_LABEL "plimsoll.dev/blockers"

enum pl_mode {
    PL_MODE_ENFORCE,
    PL_MODE_OBSERVE,
    PL_MODE_EXEMPT,  /* the kubelet would never evict it either */
    PL_MODE_OFF,     /* the node does not isolate local storage */
    PL_MODE_UNKNOWN, /* something that the answer depends on has not been read yet */
};

const char *pl_mode_name(enum pl_mode mode);

enum pl_on_limit {
    PL_ON_LIMIT_UNSET,
    PL_ON_LIMIT_EVICT,
    PL_ON_LIMIT_REFUSE,
    PL_ON_LIMIT_MISTYPED,
};

/* What the labels of a Node or a Namespace say. */
struct pl_labels {
    enum {
        PL_LABEL_UNSET,
        PL_LABEL_ENFORCE,
        PL_LABEL_OBSERVE,
        PL_LABEL_MISTYPED
    } mode;
    enum pl_on_limit on_limit; /* of a namespace */
    bool honor_blockers;
    bool blockers_mistyped;
};

struct pl_labels pl_labels_of(const pl_json *object);

struct pl_node_policy {
    enum pl_mode default_mode; /* enforce or observe */
    bool refuses_by_default;
    bool enforce_without_isolation;
    const char *own_pod_uid; /* or NULL */

    bool awaits_kubelet;
    /* The kubelet's own word. When it is switched off, the Node keeps its old allocatable. */
    bool kubelet_lacks_isolation;

    bool known; /* the rest has been read from the Node */
    bool isolation;
    struct pl_labels labels;
};

void pl_node_policy_update(struct pl_node_policy *node, const pl_json *object);
/* That of a pod in a namespace without labels. */
enum pl_mode pl_node_mode(const struct pl_node_policy *node);

/* A pod and what surrounds it, from the watches or freshly read. NULL is "not known". */
struct pl_facts {
    const struct pl_pod *pod;
    const struct pl_labels *namespace;
    const struct pl_budgets *budgets;
    const struct pl_node_policy *node;
    int64_t now_ns; /* wall clock */
};

struct pl_policy {
    enum pl_mode mode;
    const char *reason;
    const char *blocker; /* that defers a limit eviction, or NULL */
    int refusal_error;   /* for a call that would pass a limit; 0 if the pod is to be evicted */
};

struct pl_policy pl_policy_of(const struct pl_facts *facts);

/* What is wrong with the pod's annotations on refusal and how they are read, or NULL. */
const char *pl_refusal_typo(const struct pl_pod *pod);
