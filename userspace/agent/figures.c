#include "agent/figures.h"

#include <string.h>

#include "base/text.h"

static bool is_same_scope(const struct pl_part *a, const struct pl_part *b)
{
    return a->kind == b->kind && pl_text_equal(a->name, b->name);
}

static bool is_first_of_its_scope(const struct pl_view_pod *pod, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (is_same_scope(&pod->parts[i].part, &pod->parts[index].part))
            return false;
    return true;
}

static void add_part(struct pl_scope_figures *scope, const struct pl_view_part *part)
{
    struct pl_counting as_kubelet = { .count = PL_COUNT_KUBELET };

    scope->usage.bytes += part->usage.bytes;
    scope->usage.unlinked_bytes += part->usage.unlinked_bytes;
    scope->usage.inodes += part->usage.inodes;
    scope->usage.peak_bytes =
        pl_max(scope->usage.bytes, pl_max(scope->usage.peak_bytes, part->usage.peak_bytes));
    scope->enforced_bytes += part->enforced_bytes;
    scope->growth_bytes_per_second += part->growth_bytes_per_second;
    if (pl_part_share(&part->part, PL_CAUSE_POD, NULL, as_kubelet) != PL_SHARE_NONE)
        scope->kubelet_bytes += part->usage.bytes - part->usage.unlinked_bytes;
    if (part->usage.state != PL_SCOPE_EXACT && scope->usage.state != PL_SCOPE_WALKED) {
        scope->usage.state = part->usage.state;
        scope->usage.why_walked = part->usage.why_walked;
    }
}

static int64_t size_limit(const struct pl_view_pod *pod, const struct pl_part *part)
{
    if (part->kind != PL_PART_EMPTY_DIR && part->kind != PL_PART_MEMORY_DIR)
        return PL_UNLIMITED;
    for (size_t i = 0; i < pod->limit_count; i++) {
        const struct pl_limit *limit = pod->limits[i].limit;
        if (limit->cause == PL_CAUSE_EMPTY_DIR && pl_text_equal(limit->subject, part->name))
            return limit->value;
    }
    return PL_UNLIMITED;
}

bool pl_figures_next_scope(const struct pl_view_pod *pod, size_t *position,
                           struct pl_scope_figures *ret)
{
    while (*position < pod->part_count && !is_first_of_its_scope(pod, *position))
        (*position)++;
    if (*position == pod->part_count)
        return false;

    const struct pl_part *part = &pod->parts[*position].part;
    *ret = (struct pl_scope_figures){ .part = part,
                                      .usage.state = PL_SCOPE_EXACT,
                                      .limit_bytes = size_limit(pod, part) };
    for (size_t i = (*position)++; i < pod->part_count; i++)
        if (is_same_scope(&pod->parts[i].part, part))
            add_part(ret, &pod->parts[i]);
    return true;
}

const char *pl_figures_meter(const struct pl_scope_figures *scope)
{
    return scope->usage.state == PL_SCOPE_WALKED ? "walk" : "bpf";
}

double pl_figures_ratio(int64_t used, int64_t limit)
{
    return limit > 0 ? (double)used / (double)limit : 1 + (double)used;
}

const struct pl_view_limit *pl_figures_nearest_limit(const struct pl_view_pod *pod)
{
    const struct pl_view_limit *nearest = NULL;
    for (size_t i = 0; i < pod->limit_count; i++) {
        const struct pl_view_limit *each = &pod->limits[i];
        if (!nearest || pl_figures_ratio(each->used, each->limit->value) >
                            pl_figures_ratio(nearest->used, nearest->limit->value))
            nearest = each;
    }
    return nearest;
}

struct pl_roles_text pl_figures_roles(unsigned roles)
{
    struct pl_roles_text names = { "" };
    for (unsigned role = PL_ROLE_NODEFS; role <= PL_ROLE_LOGS; role <<= 1) {
        size_t length = strlen(names.text);
        if (roles & role)
            snprintf(names.text + length, sizeof(names.text) - length, "%s%s", length ? "," : "",
                     pl_role_name((enum pl_role)role));
    }
    return names;
}
