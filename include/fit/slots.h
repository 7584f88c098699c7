#pragma once

#include "fit/node.h"

/* Fills in `held` and `slots` of the node's emptied totals. `report` may be NULL. */
int pl_fit_count_slots(struct pl_fit_node *node, const struct pl_report *report,
                       struct pl_fit_catalog *catalog, struct pl_table *names);

/* Notes an attach that failed for lack of slots or, with 0, that a slot has come free. */
int pl_fit_note_attach_refusal(struct pl_fit_node *node, const struct pl_fit_name *driver,
                               int64_t refused_ns);
/* Returns whether any had run out. */
bool pl_fit_expire_attach_refusals(struct pl_fit_node *node, int64_t now_ns);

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
