/* Carries out the plan of controller/taint.h. */
#pragma once

#include "controller/taint.h"
#include "kube/client.h"

/* Also the most that are written in one round. */
#define PL_TAINTER_WRITES 10

struct pl_taint_write {
    struct pl_tainter *tainter;
    struct pl_kube_call *call;
    bool tainted;
    double margin_percent;
};

/* Set the first two, and zero the rest. It must stay at one address. */
struct pl_tainter {
    struct pl_kube *kube;
    struct pl_taint_policy policy;
    struct pl_taint_write writes[PL_TAINTER_WRITES];
    int64_t short_nodes; /* at the last round */
    int64_t tainted_nodes;
    int64_t failures_total;
};

/* Starts the writes that are due, and returns how many. */
size_t pl_tainter_round(struct pl_tainter *tainter, struct pl_node_cache *cache);
/* Cancels the writes in flight. */
void pl_tainter_done(struct pl_tainter *tainter);

/* From every node, by a fresh list. It blocks. */
int pl_lift_disk_taints(struct pl_kube *kube, struct pl_error *error);
