#pragma once

#include "doctor/checkup.h"
#include "meter/meter.h"
#include "node/host.h"

struct pl_site {
    struct pl_checkup *checkup;
    struct pl_meter *meter;
    struct pl_host host;
    struct pl_mounts mounts;
};

/* Says which meter a directory gets and why, after a test write there. The path is absolute, and
 * as the node spells it. */
void pl_checkup_place(const struct pl_site *site, const char *check, const char *path);
