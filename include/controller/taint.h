/* Which nodes are to have the taint. No I/O: see controller/tainter.h. */
#pragma once

#include "controller/nodes.h"

/* Cluster Autoscaler knows this prefix, and leaves the taint off the nodes that it plans. */
#define PL_DISK_TAINT "status-taint.cluster-autoscaler.kubernetes.io/plimsoll-disk"

/* A node's margin is the share of its scarcest disk or inode pool that is free above the kubelet's
 * eviction threshold. */
struct pl_taint_policy {
    int64_t below_percent;      /* the margin under which a node is tainted */
    int64_t lift_above_percent; /* the margin over which the taint is lifted */
    int64_t max_nodes_percent;  /* rounded up, but never every node */
};

struct pl_taint_verdict {
    struct pl_cached_node *node;
    double margin_percent; /* infinite without a fresh report */
    bool has_taint;
    bool is_short;
    bool wants_taint;
};

struct pl_taint_plan {
    struct pl_taint_verdict *verdicts; /* one for each Node; the caller frees them */
    size_t count;
};

int pl_taint_plan(struct pl_node_cache *cache, const struct pl_taint_policy *policy, int64_t now_ns,
                  struct pl_taint_plan *ret);

bool pl_has_disk_taint(const pl_json *taints);
/* A merge patch that keeps the other taints, and fails with 409 if the Node has changed at all. */
int pl_disk_taint_patch(const pl_json *taints, const char *version, bool tainted, char **ret);
