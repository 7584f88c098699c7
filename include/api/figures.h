/* Sums over a view that both the metrics and the JSON show. */
#pragma once

#include "api/view.h"

/* The scopes of one kind and name, taken together: a container's earlier runs have their own. */
struct pl_scope_figures {
    const struct pl_scope_info *info;
    struct pl_usage usage; /* its state is that of the least exact scope */
    int64_t enforced_bytes;
    int64_t kubelet_bytes;
    int64_t growth_bytes_per_second;
    int64_t limit_bytes; /* a volume's sizeLimit, or PL_UNLIMITED */
};

/* Gives a pod's scopes one by one. `position` starts at 0. */
bool pl_figures_next_scope(const struct pl_view_pod *pod, size_t *position,
                           struct pl_scope_figures *ret);
/* "bpf" or "walk". */
const char *pl_figures_meter(const struct pl_scope_figures *scope);

/* The limit of which the pod has used the largest share, or NULL if it has none. */
const struct pl_view_limit *pl_figures_nearest_limit(const struct pl_view_pod *pod);
/* Above 1 exactly when the limit is passed. */
double pl_figures_ratio(int64_t used, int64_t limit);
