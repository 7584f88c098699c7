/* Things in a file that Kubernetes accepts, and that its author probably did not mean. */
#pragma once

#include <stddef.h>

#include "base/error.h"

#define PL_SLIPS_KEPT 8

/* Zeroed, it is empty. */
struct pl_slips {
    size_t count; /* also of those that were not kept */
    struct pl_error kept[PL_SLIPS_KEPT];
};

/* Does nothing if `slips` is NULL. */
__attribute__((format(printf, 2, 3))) void pl_slips_add(struct pl_slips *slips, const char *format,
                                                        ...);
/* Logs a warning for each, after the file's name. */
void pl_slips_warn(const struct pl_slips *slips, const char *file);
