/* Writes a file where pods would, and sees what the meter makes of it. */
#pragma once

#include "meter/meter.h"

struct pl_trial {
    char why_walked[sizeof(struct pl_error)]; /* "" if the probes counted it */
    int64_t allocated_bytes;                  /* by the filesystem's own account */
    int64_t counted_bytes;
    int64_t unlinked_bytes; /* counted as such once it was deleted, while still open */
};

/* Works in a directory of its own inside `directory`, and leaves nothing there. */
int pl_trial_run(struct pl_meter *meter, const char *directory, struct pl_trial *ret,
                 struct pl_error *error);
