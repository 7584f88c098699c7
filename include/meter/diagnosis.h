/* Why the kernel would not have a filesystem's probes, in words for an operator. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct pl_kernel_facts {
    const char *release; /* as uname gives these two */
    const char *machine;
    const char *lockdown; /* the text of securityfs's file, or NULL */
    bool has_btf;
    bool lacks_filesystem; /* its module is not loaded */
};

/* The first Linux that runs the probes on such a machine, if `release` is older, or else NULL. It
 * only explains a failure: a kernel with backports loads them whatever its number. */
const char *pl_kernel_needed(const char *release, const char *machine);

void pl_diagnose(const struct pl_kernel_facts *kernel, const char *filesystem, int code,
                 struct pl_error *ret);
/* The same, for the kernel that we run on. */
void pl_diagnose_here(const char *filesystem, int code, struct pl_error *ret);
