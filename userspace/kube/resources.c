#include "kube/resources.h"

#include <string.h>

#include "base/quantity.h"
#include "base/text.h"

#define NANOS_PER_MILLI 1000000

bool pl_resource_is_extended(const char *name)
{
    return strchr(name, '/') && !strstr(name, "kubernetes.io/") &&
           !pl_text_after(name, "requests.");
}

bool pl_resource_is_huge_pages(const char *name)
{
    return pl_text_after(name, "hugepages-") != NULL;
}

bool pl_resource_is_scalar(const char *name)
{
    return pl_resource_is_extended(name) || pl_resource_is_huge_pages(name) ||
           strstr(name, "kubernetes.io/") || pl_text_after(name, "attachable-volumes-");
}

bool pl_resource_is_old_storage(const char *name)
{
    return strcmp(name, PL_OLD_OVERLAY) == 0 || strcmp(name, PL_OLD_SCRATCH) == 0;
}

static int explain_bad_quantity(const char *name, const char *text, struct pl_error *error)
{
    int64_t bytes;
    if (!text)
        return pl_fail(error, -EINVAL, ".%s: must be a quantity, such as 2, 500m or 1Gi", name);
    if (strcmp(name, PL_CPU) != 0 && error && pl_size_parse(text, &bytes, error) < 0)
        return pl_fail(error, -EINVAL, ".%s: %s", name, error->text);
    return pl_fail(error, -EINVAL,
                   ".%s: \"%s\" is not a quantity: write one such as 2, 0.5 or 500m", name, text);
}

int pl_resource_read(const pl_json *list, const char *name, pl_amount *ret_milli,
                     struct pl_error *error)
{
    if (list && !pl_json_is_object(list))
        return pl_fail(error, -EINVAL, ": must be a mapping");
    const pl_json *value = pl_json_member(list, name);
    if (!value)
        return 0;

    struct pl_quantity quantity;
    if (pl_quantity_from_json(value, &quantity) < 0)
        return explain_bad_quantity(name, pl_json_string(value, ""), error);
    if (quantity.nanos < 0)
        return pl_fail(error, -EINVAL, ".%s: must not be negative", name);
    *ret_milli = (quantity.nanos + NANOS_PER_MILLI - 1) / NANOS_PER_MILLI;
    return 1;
}

pl_amount pl_resource_round(const char *name, pl_amount milli)
{
    return strcmp(name, PL_CPU) == 0 ? milli : (milli + 999) / 1000;
}
