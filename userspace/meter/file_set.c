#include "meter/file_set.h"

#include <search.h>
#include <string.h>

static int compare(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct pl_file_id));
}

bool pl_file_set_add(struct pl_file_set *set, struct pl_file_id id)
{
    struct pl_file_id *item = malloc(sizeof(*item));
    if (!item)
        return false;
    *item = id;

    struct pl_file_id **stored = tsearch(item, &set->tree, compare);
    if (stored && *stored == item)
        return true;
    free(item);
    return false;
}

bool pl_file_set_has(const struct pl_file_set *set, struct pl_file_id id)
{
    return tfind(&id, &set->tree, compare) != NULL;
}

void pl_file_set_done(struct pl_file_set *set)
{
    tdestroy(PL_MOVE(set->tree), free);
}
