/* A node's totals are always added up afresh from its objects, so they cannot drift. */
#pragma once

#include "fit/node.h"

/* NULL if it has none, or has only that of an earlier Node of its name. */
const struct pl_report *pl_fit_own_report(const struct pl_fit_node *node);

/* After a failure the totals must not be read. */
int pl_fit_totals_refresh(struct pl_fit_node *node, struct pl_fit_catalog *catalog,
                          struct pl_table *names);
void pl_fit_totals_done(struct pl_fit_totals *totals);
