#pragma once

#include "maps.h"

/* Whether the kernel has skipped a probe that might have reported freed space, since anyone last
 * asked. If so, a new era has begun when this returns. */
int skips_notice(void);
