/* A node's totals are always added up afresh from its objects, so they cannot drift. */
#pragma once

#include "fit/node.h"

/* After a failure the totals must not be read. */
int pl_fit_totals_refresh(struct pl_fit_node *node, struct pl_fit_catalog *catalog,
                          struct pl_table *names);
void pl_fit_totals_done(struct pl_fit_totals *totals);
