/* The list of eviction records in a report, newest first. */
#pragma once

#include "base/json.h"

#define PL_REPORT_EVICTIONS 20

/* `*list` may be NULL. On failure nothing changes. A workload's repeats fold into the newest
 * record, which gains `count` and `firstTime`. A record adds to that count only if `is_new`: it may
 * be the revision of one that was counted before. */
int pl_evictions_prepend(pl_json **list, const pl_json *record, bool is_new);
int pl_evictions_append(pl_json **list, const pl_json *older_records);

/* As many of the newest records as print in `max_bytes`. Lists of files give way first. */
int pl_evictions_within(const pl_json *list, size_t max_bytes, pl_json **ret);
