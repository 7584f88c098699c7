#pragma once

/* The first Linux that runs the probes on a machine such as "x86_64", if `release` is older than
 * that, or else NULL. Ask only when they have failed to load: distributions backport. */
const char *pl_kernel_needed(const char *release, const char *machine);
