#pragma once

#include "doctor/checkup.h"

/* Reports the gaps of one node, as its agent's usage lists them. Returns how many it has. */
int64_t pl_checkup_gaps(struct pl_checkup *checkup, const pl_json *node);
