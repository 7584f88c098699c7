#include "fit/node.h"

#include <string.h>

#include "base/array.h"
#include "base/number.h"
#include "base/text.h"

static int add_allocatable(struct pl_table *names, const char *name, pl_amount amount,
                           struct pl_fit_node_facts *facts)
{
    if (strcmp(name, PL_CPU) == 0) {
        facts->allocatable.cpu = amount;
    } else if (strcmp(name, PL_MEMORY) == 0) {
        facts->allocatable.memory = amount;
    } else if (strcmp(name, "pods") == 0) {
        facts->max_pods = pl_amount_clamp(amount);
    } else if (strcmp(name, PL_EPHEMERAL_STORAGE) == 0) {
        facts->allocatable.storage = amount;
        facts->has_storage = true;
    } else if (pl_resource_is_scalar(name)) {
        return pl_fit_add_scalar(&facts->allocatable, pl_fit_name(names, name), amount);
    }
    return 0;
}

static int read_allocatable(struct pl_table *names, const pl_json *object,
                            struct pl_fit_node_facts *facts, struct pl_error *error)
{
    /* The API server's default. */
    const char *path =
        pl_json_at(object, "status.allocatable") ? "status.allocatable" : "status.capacity";
    const pl_json *list = pl_json_at(object, path);
    if (list && !pl_json_is_object(list))
        return pl_fail(error, -EINVAL, "%s: must be a mapping", path);
    if (pl_json_count(list) > PL_FIT_MAX_NODE_RESOURCES)
        return pl_fail(error, -E2BIG, "%s: names more resources than the limit of %d", path,
                       PL_FIT_MAX_NODE_RESOURCES);

    PL_JSON_FOREACH (entry, list) {
        const char *name = pl_json_key(entry);
        pl_amount milli = 0;
        int r = pl_resource_read(list, name, &milli, error);
        if (r < 0)
            return pl_fail(error, r, "%s%s", path, error->text);
        r = add_allocatable(names, name, pl_resource_round(name, milli), facts);
        if (r < 0)
            return r;
    }
    return 0;
}

int pl_fit_node_facts_from_json(struct pl_table *names, const pl_json *object,
                                struct pl_fit_node_facts *ret, struct pl_error *error)
{
    struct pl_fit_node_facts facts = {
        .label_filter = pl_label_filter_of(pl_json_at(object, "metadata.labels")),
        .cordoned = pl_json_is_true(object, "spec.unschedulable"),
    };
    int r = pl_text_assign(&facts.uid, pl_json_string(object, "metadata.uid"))
        ?: pl_json_copy_at(object, "metadata.labels", &facts.labels)
        ?: pl_json_copy_at(object, "spec.taints", &facts.taints)
        ?: read_allocatable(names, object, &facts, error);
    if (r < 0) {
        pl_fit_node_facts_done(&facts);
        return r;
    }
    *ret = facts;
    return 0;
}

void pl_fit_node_facts_done(struct pl_fit_node_facts *facts)
{
    free(facts->allocatable.scalars);
    free(facts->uid);
    pl_json_free(facts->labels);
    pl_json_free(facts->taints);
    *facts = (struct pl_fit_node_facts){ 0 };
}

int pl_fit_csi_facts_from_json(struct pl_table *names, const pl_json *object,
                               struct pl_fit_csi_facts *ret)
{
    const pl_json *migrated = pl_json_member(pl_json_at(object, "metadata.annotations"),
                                             "storage.alpha.kubernetes.io/migrated-plugins");
    struct pl_fit_csi_facts facts = {
        .opted_in = strstr(pl_json_string_or(migrated, "", ""), PL_FIT_OPT_IN_PLUGIN) != NULL,
    };
    PL_JSON_FOREACH (entry, pl_json_at(object, "spec.drivers")) {
        struct pl_fit_name *driver =
            pl_fit_driver_name(names, pl_json_string_or(entry, "name", ""));
        struct pl_fit_limit *limit = driver ? PL_APPEND(facts.limits, facts.limit_count) : NULL;
        if (!limit) {
            free(facts.limits);
            return -ENOMEM;
        }
        limit->driver = driver;
        limit->count = pl_max(0, pl_json_integer_or(entry, "allocatable.count", PL_UNLIMITED));
    }
    *ret = facts;
    return 0;
}
