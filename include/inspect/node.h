/* What `explain node/NAME` gathers and prints. */
#pragma once

#include "inspect/agents.h"
#include "inspect/terminal.h"

/* One object: the agent's `node`, with `pods`, `deletedFiles`, `evictions` and `notes`. Its growers
 * have their `directory` and `files` if the caller may see those. */
int pl_node_explanation_gather(const struct pl_agents *agents, const char *node, bool with_files,
                               pl_json **ret, struct pl_error *error);
void pl_node_explanation_print(struct pl_terminal *terminal, const pl_json *explanation,
                               int64_t now_ns);

/* A table of growers, as the agent or a record lists them. */
void pl_growers_print(struct pl_terminal *terminal, const pl_json *growers, const char *device);
