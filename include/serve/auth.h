/* Asks Kubernetes whether the bearer of a ticket may see a pod's file names, or the node's.
 *
 * The API server's proxy passes on no credentials, and its hop to the agent is not encrypted. So a
 * caller trades its own credential for a ticket: a service account's token whose only audience is
 * one pod's file list. The API server and every other service refuse such a token. */
#pragma once

#include "api/access.h"
#include "kube/client.h"
#include "kube/pod.h"

enum pl_auth_verdict {
    PL_AUTH_ALLOWED,
    PL_AUTH_UNAUTHENTICATED,
    PL_AUTH_FORBIDDEN,
    PL_AUTH_THROTTLED,
    PL_AUTH_FAILED, /* the API server gave no verdict */
    PL_AUTH_VERDICT_COUNT,
};

/* `detail` is the account's name when it is allowed, and otherwise the reason. */
typedef void pl_auth_done(enum pl_auth_verdict verdict, const char *detail, void *context);

struct pl_auth_check;

/* On success `done` runs once, later, unless the check is freed first. It may free the check. */
int pl_auth_start(struct pl_kube *kube, const char *ticket, const struct pl_pod *pod,
                  pl_auth_done *done, void *context, struct pl_auth_check **ret);
int pl_auth_start_for_node(struct pl_kube *kube, const char *ticket, const char *node,
                           pl_auth_done *done, void *context, struct pl_auth_check **ret);
void pl_auth_free(struct pl_auth_check *check);

/* Keeps strangers from flooding the API server through the agent. `debt_until_ns` starts at 0. */
bool pl_auth_admit(int64_t *debt_until_ns, int64_t now_ns);
