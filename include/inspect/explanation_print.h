#pragma once

#include "inspect/terminal.h"

/* Tells a person what an explanation holds. */
void pl_explanation_print(struct pl_terminal *terminal, const pl_json *explanation, int64_t now_ns);
/* The `evictions` of a workload's story, which are those of several pods. */
void pl_workload_evictions_print(struct pl_terminal *terminal, const pl_json *story,
                                 int64_t now_ns);
