/* The agents of a cluster, reached through the API server's proxy. */
#pragma once

#include "base/table.h"
#include "inspect/agents.h"

/* One node's answer to /v1/usage, or why there is none. */
struct pl_answer {
    char *node;
    pl_json *usage;
    char *problem;
};

struct pl_answers {
    struct pl_answer *items;
    size_t count;
    bool selective;           /* only the pods in `selected` were asked for */
    struct pl_table selected; /* by UID; the values mean nothing */
};

void pl_answers_done(struct pl_answers *answers);

/* The pods that the question's namespace, pod, selector and workload leave, as an array. */
int pl_list_asked_pods(struct pl_kube *kube, const struct pl_question *question, pl_json **ret,
                       struct pl_error *error);

/* Asks each agent whose node can have pods that answer the question. `route` is what to ask. */
int pl_fleet_ask(const struct pl_agents *agents, const struct pl_question *question,
                 const char *route, struct pl_answers *answers, struct pl_error *error);

/* Asks one node's agent, with a ticket for the pod with this UID. */
int pl_fleet_ask_with_ticket(const struct pl_agents *agents, const char *node, const char *uid,
                             const char *route, int64_t timeout_ns, pl_json **ret,
                             struct pl_error *error);
