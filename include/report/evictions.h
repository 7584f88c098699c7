/* The list of eviction records in a report, newest first. */
#pragma once

#include "base/json.h"

#define PL_REPORT_EVICTIONS 20

/* `*list` may be NULL. Of records with one `id`, the newer stays. On failure nothing changes. */
int pl_evictions_prepend(pl_json **list, const pl_json *record);
int pl_evictions_append(pl_json **list, const pl_json *older_records);

/* As many of the newest records as print in `max_bytes`. Lists of files give way first. */
int pl_evictions_within(const pl_json *list, size_t max_bytes, pl_json **ret);
