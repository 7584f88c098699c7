/* Asks the agents what they see: through the API server's proxy, or on the node itself. */
#pragma once

#include "base/json_builder.h"
#include "inspect/histories.h"
#include "kube/client.h"

struct pl_agents_choice {
    struct pl_kube_choice kube;
    bool local;
    const char *namespace;      /* where the agents run; NULL for "plimsoll" */
    const char *ticket_account; /* NAMESPACE/NAME; NULL for the chart's */
};

/* Entries for a command's table of struct pl_flag. */
// clang-format off
#define PL_AGENTS_FLAGS(choice)                                                                    \
    PL_KUBE_FLAGS(&(choice)->kube),                                                                \
    { .name = "local", .boolean = &(choice)->local,                                                \
      .help = "Ask this node's agent, as root, and not the cluster (default without a kubeconfig)" }, \
    { .name = "agent-namespace", .value_name = "NAME", .text = &(choice)->namespace,               \
      .help = "Where Plimsoll is installed (default: plimsoll)" },                                 \
    { .name = "ticket-account", .value_name = "NS/NAME", .text = &(choice)->ticket_account,        \
      .help = "The service account whose ticket shows file names (default: plimsoll-viewer)" }
// clang-format on

struct pl_agents {
    struct pl_kube *kube; /* NULL on the node itself */
    const char *namespace;
    char *ticket_namespace;
    const char *ticket_name;
};

int pl_agents_open(const struct pl_agents_choice *choice, struct pl_agents *ret,
                   struct pl_error *error);
void pl_agents_done(struct pl_agents *agents);
/* The pods' namespace: the one given, else the context's. On the node there is none to assume. */
const char *pl_agents_namespace(const struct pl_agents *agents, const char *given);

int pl_check_pod_name(const char *name, struct pl_error *error);

/* Each field that is not NULL narrows it. */
struct pl_question {
    const char *namespace;
    const char *pod;
    const char *selector;
    const char *node;
    struct pl_workload_name workload;
};

/* Gives an object of four arrays: `nodes`, `pods`, `problems` (a `node` that did not answer, and a
 * `message`) and, on the node itself, `evictions`. Someone who may not ask the agents gets a
 * namespace's figures from pl_recorded_usage(). */
int pl_agents_usage(const struct pl_agents *agents, const struct pl_question *question,
                    pl_json **ret, struct pl_error *error);

/* Adds a pod's largest files to an open array, each with its `namespace`, `pod` and `node`. The pod
 * is one of those above. -EACCES if Kubernetes does not let the caller see them. */
int pl_agents_files(const struct pl_agents *agents, const pl_json *pod,
                    struct pl_json_builder *files, struct pl_error *error);
