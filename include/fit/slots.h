#pragma once

#include "fit/node.h"

/* Fills in `held` and `slots` of the node's emptied totals. `report` may be NULL. */
int pl_fit_count_slots(struct pl_fit_node *node, const struct pl_report *report,
                       struct pl_fit_catalog *catalog, struct pl_table *names);

/* NULL if neither the CSINode nor the report names the driver. */
const struct pl_fit_slots *pl_fit_slots_of(const struct pl_fit_node *node,
                                           const struct pl_fit_name *driver);
/* Those who say that the volume is on the node already (enum pl_fit_witness). */
unsigned pl_fit_witnesses(const struct pl_fit_node *node, const struct pl_fit_volume *volume);

static inline bool pl_fit_takes_slot(const struct pl_fit_node *node,
                                     const struct pl_fit_volume *volume)
{
    return volume->driver && (!volume->opt_in || node->csi.opted_in);
}
