/* Finds the topmost controller above a workload, by reading the metadata of each owner in turn. It
 * stops at one that is gone, or that it may not read. */
#pragma once

#include "base/table.h"
#include "kube/client.h"
#include "kube/workload.h"

struct pl_owner_search;

/* `top` is NULL if the API server failed to answer. One that `is_gone` may have had an owner. */
typedef void pl_owner_found(const struct pl_workload *top, bool is_gone, void *context);

/* Set the first, and zero the rest. It must stay at one address. */
struct pl_owners {
    struct pl_kube *kube;
    struct pl_owner_search *waiting;
    struct pl_owner_search *running;
    int running_count;
    struct pl_table kinds; /* "apiVersion/Kind" -> its resource's name, or "" if it is unreadable */
    int64_t kinds_expire_ns;
};

/* Queues a search. `found` runs exactly once, later, unless pl_owners_done() comes first. */
int pl_owners_find(struct pl_owners *owners, const char *namespace, const struct pl_workload *start,
                   pl_owner_found *found, void *context);
/* Starts the searches for which there is room. */
void pl_owners_start(struct pl_owners *owners);
void pl_owners_done(struct pl_owners *owners);
