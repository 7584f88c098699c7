#include "enforce/limits.h"

#include <inttypes.h>

#include "base/array.h"
#include "base/number.h"
#include "base/text.h"

/* The first three are the kubelet's texts, trailing space included: tools match on them. */
static char *message_for(const struct pl_limit *limit)
{
    switch (limit->cause) {
    case PL_CAUSE_EMPTY_DIR:
        return pl_text_format("Usage of EmptyDir volume \"%s\" exceeds the limit \"%s\". ",
                              limit->subject, limit->text.text);
    case PL_CAUSE_POD:
        return pl_text_format(
            "Pod ephemeral local storage usage exceeds the total limit of containers %s. ",
            limit->text.text);
    case PL_CAUSE_CONTAINER:
        return pl_text_format("Container %s exceeded its local ephemeral storage limit \"%s\". ",
                              limit->subject, limit->text.text);
    default:
        return pl_text_format("Pod inode usage exceeds the node's limit of %" PRId64 " per pod. ",
                              limit->value);
    }
}

static int add_limit(struct pl_limits *limits, enum pl_cause cause, const char *subject,
                     struct pl_quantity quantity, const char *derivation)
{
    struct pl_limit *limit = PL_APPEND(limits->items, limits->count);
    if (!limit)
        return -ENOMEM;
    limit->cause = cause;
    /* Usage is whole, so "more than 1.5 bytes" is "more than 1". */
    limit->value = pl_quantity_value(quantity);
    if (limit->value < INT64_MAX && quantity.nanos % 1000000000 != 0)
        limit->value--;
    limit->text = pl_quantity_format(quantity);
    if (cause == PL_CAUSE_INODES)
        snprintf(limit->text.text, sizeof(limit->text.text), "%" PRId64, limit->value);

    int r = pl_text_assign(&limit->subject, subject);
    r = r ?: pl_text_assign(&limit->derivation, derivation);
    if (r < 0)
        return r;
    limit->message = message_for(limit);
    return limit->message ? 0 : -ENOMEM;
}

static int append(char **text, const char *separator, const char *name, const char *value)
{
    char *longer = pl_text_format("%s%s%s %s", *text ?: "", *text ? separator : "", name, value);
    if (!longer)
        return -ENOMEM;
    free(*text);
    *text = longer;
    return 0;
}

/* "app 1Gi + proxy 0 (no limit), or init container setup 2Gi with the sidecars before it, ..." */
static int explain_total(const struct pl_pod *pod, char **text)
{
    bool has_init_limit = false;
    int r = 0;

    for (size_t i = 0; r == 0 && i < pod->container_count; i++) {
        const struct pl_pod_container *container = &pod->containers[i];
        if (container->role != PL_CONTAINER_INIT)
            r = append(text, " + ", container->name,
                       container->has_limit ? pl_quantity_format(container->limit).text
                                            : "0 (no limit)");
    }
    for (size_t i = 0; r == 0 && i < pod->container_count; i++) {
        const struct pl_pod_container *container = &pod->containers[i];
        if (container->role != PL_CONTAINER_INIT || !container->has_limit)
            continue;
        has_init_limit = true;
        r = append(text, ", or init container ", container->name,
                   pl_quantity_format(container->limit).text);
    }
    if (r == 0 && has_init_limit)
        r = append(text, " ", "with the sidecars before it,", "whichever is most");
    if (r == 0 && pod->limit.nanos > 0 && pod->overhead.nanos > 0)
        r = append(text, ", plus ", "overhead", pl_quantity_format(pod->overhead).text);
    return r;
}

static int add_pod_limit(struct pl_limits *limits, const struct pl_pod *pod, int64_t default_bytes)
{
    PL_AUTO(pl_freep) char *derivation = NULL;

    if (pod->has_limit)
        return explain_total(pod, &derivation)
                   ?: add_limit(limits, PL_CAUSE_POD, NULL, pod->limit, derivation);
    if (default_bytes == PL_UNLIMITED)
        return 0;

    /* A default must not take away what the pod's sizeLimits allow. */
    int64_t volume_bytes = pl_pod_empty_dir_bytes(pod);
    int r = append(&derivation, "", "the node's default", pl_size_format(default_bytes).text);
    if (r == 0 && volume_bytes > 0)
        r = append(&derivation, " + ", "emptyDir sizeLimits", pl_size_format(volume_bytes).text);
    struct pl_quantity total =
        pl_quantity_from_bytes(pl_add_saturating(default_bytes, volume_bytes));
    return r ?: add_limit(limits, PL_CAUSE_POD, NULL, total, derivation);
}

/* A tmpfs is as large as its sizeLimit, rounded up to a page. So a full one can read as a little
 * over, and one whose sizeLimit was lowered keeps its size until what it holds fits. */
static int add_volume_limit(struct pl_limits *limits, const struct pl_pod_volume *volume)
{
    int r = add_limit(limits, PL_CAUSE_EMPTY_DIR, volume->name, volume->size_limit,
                      "the volume's sizeLimit");
    if (r == 0)
        limits->items[limits->count - 1].capped = volume->is_tmpfs;
    return r;
}

int pl_limits_of(const struct pl_pod *pod, const struct pl_limit_defaults *defaults,
                 struct pl_limits *ret)
{
    PL_AUTO(pl_limits_done) struct pl_limits limits = { 0 };
    int r = 0;

    for (size_t i = 0; r == 0 && i < pod->volume_count; i++)
        if (pod->volumes[i].size_limit.nanos > 0)
            r = add_volume_limit(&limits, &pod->volumes[i]);

    r = r ?: add_pod_limit(&limits, pod, defaults->pod_bytes);

    for (size_t i = 0; r == 0 && i < pod->container_count; i++) {
        const struct pl_pod_container *container = &pod->containers[i];
        if (container->role != PL_CONTAINER_INIT && container->limit.nanos > 0)
            r = add_limit(&limits, PL_CAUSE_CONTAINER, container->name, container->limit,
                          "the container's ephemeral-storage limit");
    }
    if (r == 0 && defaults->pod_inodes != PL_UNLIMITED)
        r = add_limit(&limits, PL_CAUSE_INODES, NULL, pl_quantity_from_bytes(defaults->pod_inodes),
                      "the node's inode limit for each pod");
    if (r < 0)
        return r;
    *ret = limits;
    limits = (struct pl_limits){ 0 };
    return 0;
}

void pl_limits_done(struct pl_limits *limits)
{
    for (size_t i = 0; i < limits->count; i++) {
        free(limits->items[i].subject);
        free(limits->items[i].derivation);
        free(limits->items[i].message);
    }
    free(limits->items);
    *limits = (struct pl_limits){ 0 };
}

bool pl_limits_correspond(const struct pl_limits *a, const struct pl_limits *b)
{
    for (size_t i = 0; i < a->count && i < b->count; i++)
        if (a->items[i].cause != b->items[i].cause ||
            !pl_text_equal(a->items[i].subject, b->items[i].subject))
            return false;
    return a->count == b->count;
}

int64_t pl_limits_value(const struct pl_limits *limits, enum pl_cause cause, const char *subject)
{
    for (size_t i = 0; i < limits->count; i++)
        if (limits->items[i].cause == cause && pl_text_equal(limits->items[i].subject, subject))
            return limits->items[i].value;
    return PL_UNLIMITED;
}
