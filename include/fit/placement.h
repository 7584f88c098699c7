/* The nodes that a pod's spec allows: by name, labels and taints. */
#pragma once

#include "base/json.h"

/* It borrows from the spec. Zeroed, it allows any node that has no taint. */
struct pl_fit_placement {
    const char *node_name;
    const pl_json *node_selector;
    const pl_json *affinity; /* the required node affinity */
    const pl_json *tolerations;
    bool names_its_nodes; /* each term of the affinity lists nodes by name */
};

/* The nodeName of a pod that `exists` is taken for a scheduler's choice, which binds no new pod. */
struct pl_fit_placement pl_fit_placement_of(const pl_json *spec, bool exists);
/* The affinity names its nodes, and each of its terms names several at once. */
bool pl_fit_placement_conflicts(const struct pl_fit_placement *placement);
