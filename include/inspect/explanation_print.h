#pragma once

#include "inspect/terminal.h"

/* Tells a person what an explanation holds. */
void pl_explanation_print(struct pl_terminal *terminal, const pl_json *explanation, int64_t now_ns);
