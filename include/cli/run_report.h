/* The file that `plimsoll run --report` writes. */
#pragma once

#include "meter/meter.h"

/* Whether it could be written. An earlier report is left as it is. */
int pl_run_report_check(const char *path);
int pl_run_report_write(const char *path, const struct pl_usage *usage, bool exceeded,
                        int64_t refusals);
