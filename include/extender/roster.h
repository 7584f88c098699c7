/* Finds the nodes of an offer. On a large cluster that is thousands of lookups in each call, whose
 * time goes in cache misses, so the answers are kept in one flat array that can be prefetched.
 * A zeroed roster is empty. */
#pragma once

#include "extender/wire.h"

struct pl_roster {
    struct pl_roster_entry *entries;
    size_t capacity;
    uint64_t departures; /* the cluster's, when the entries were last cleared */
};

/* Sets the node of up to `count` candidates, from `first` on. */
int pl_roster_resolve(struct pl_roster *roster, const struct pl_fit_cluster *cluster,
                      struct pl_offer *offer, size_t first, size_t count);
void pl_roster_done(struct pl_roster *roster);
