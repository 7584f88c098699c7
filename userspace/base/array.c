#include "base/array.h"

#include <stdlib.h>
#include <string.h>

void *pl_array_append(void *items_address, size_t *count, size_t item_size)
{
    char *items;
    memcpy(&items, items_address, sizeof(items));

    /* Capacity doubles, so the array is full exactly when its count is a power of two. */
    if ((*count & (*count - 1)) == 0) {
        items = reallocarray(items, *count ? 2 * *count : 1, item_size);
        if (!items)
            return NULL;
        memcpy(items_address, &items, sizeof(items));
    }
    return memset(items + (*count)++ * item_size, 0, item_size);
}
