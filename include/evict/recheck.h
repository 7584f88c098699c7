/* Reads a pod, its namespace, its budgets and its Node from the API server, past any watch: after
 * an outage a request can succeed long before the watches have caught up. */
#pragma once

#include "enforce/policy.h"
#include "kube/client.h"

/* On an error `facts` is NULL; -ENOENT says that the pod is gone or was replaced. The facts are
 * valid during the call. */
typedef void pl_recheck_done(int error, const struct pl_facts *facts, void *context);

enum pl_recheck_object {
    PL_RECHECK_POD,
    PL_RECHECK_NAMESPACE,
    PL_RECHECK_BUDGETS,
    PL_RECHECK_NODE,
    PL_RECHECK_COUNT,
};

/* Zeroed, it is idle. It must not move while it is under way. */
struct pl_recheck {
    struct pl_recheck_read {
        struct pl_recheck *recheck;
        struct pl_kube_call *call;
        pl_json *object;
        int error;
    } reads[PL_RECHECK_COUNT];
    char *uid;
    struct pl_node_policy node;
    pl_recheck_done *done;
    void *context;
};

int pl_recheck_start(struct pl_recheck *recheck, struct pl_kube *kube, const struct pl_pod *pod,
                     const char *node_name, const struct pl_node_policy *node,
                     pl_recheck_done *done, void *context);
void pl_recheck_cancel(struct pl_recheck *recheck);
