#include "fit/name.h"

#include "base/cleanup.h"

struct pl_fit_name *pl_fit_name(struct pl_table *names, const char *text)
{
    struct pl_fit_name *known = pl_table_get(names, text);
    if (known)
        return known;

    PL_AUTO(pl_freep) struct pl_fit_name *name = calloc(1, sizeof(*name));
    if (!name)
        return NULL;
    name->text = pl_table_add(names, text, name);
    return name->text ? PL_MOVE(name) : NULL;
}

struct pl_fit_name *pl_fit_driver_name(struct pl_table *names, const char *text)
{
    struct pl_fit_name *name = pl_fit_name(names, text);
    if (name)
        name->is_csi_driver = true;
    return name;
}
