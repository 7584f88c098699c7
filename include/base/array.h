#pragma once

#include <stddef.h>

#define PL_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Appends a zeroed element to a heap array and returns it, or NULL with the array unchanged.
 * Capacity follows from the count, so the array must have been grown by this call alone. */
#define PL_APPEND(items, count)                                                                    \
    ((__typeof__(items))pl_array_append(&(items), &(count), sizeof(__typeof__(*(items)))))

void *pl_array_append(void *items_address, size_t *count, size_t item_size);
