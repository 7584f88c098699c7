/* Resource lists, such as a container's requests or a node's allocatable. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/json.h"

#define PL_CPU "cpu"
#define PL_MEMORY "memory"
#define PL_EPHEMERAL_STORAGE "ephemeral-storage"
/* The two resources that ephemeral-storage replaced. */
#define PL_OLD_OVERLAY "storage.kubernetes.io/overlay"
#define PL_OLD_SCRATCH "storage.kubernetes.io/scratch"

/* Wide enough that no sum of quantities wraps. */
typedef __int128 pl_amount;

/* Everything that the scheduler counts besides cpu, memory, ephemeral-storage and pods. */
bool pl_resource_is_scalar(const char *name);
bool pl_resource_is_extended(const char *name);
bool pl_resource_is_huge_pages(const char *name);
bool pl_resource_is_old_storage(const char *name);

/* Reads the quantity at `name` in thousandths, rounded up as the API server stores it. Returns 1,
 * or 0 with *ret untouched if it is absent. An error's text continues the list's own path. */
int pl_resource_read(const pl_json *list, const char *name, pl_amount *ret_milli,
                     struct pl_error *error);

/* To the scheduler's unit: millicores for cpu, and whole units, rounded up, for the rest. */
pl_amount pl_resource_round(const char *name, pl_amount milli);

static inline pl_amount pl_amount_max(pl_amount a, pl_amount b)
{
    return a > b ? a : b;
}

static inline int64_t pl_amount_clamp(pl_amount amount)
{
    if (amount > INT64_MAX)
        return INT64_MAX;
    return amount < -INT64_MAX ? -INT64_MAX : (int64_t)amount;
}
