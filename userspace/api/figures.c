#include "api/figures.h"

#include "base/text.h"

static bool is_same_scope(const struct pl_scope_info *a, const struct pl_scope_info *b)
{
    return a->kind == b->kind && pl_text_equal(a->name, b->name);
}

static bool is_first_of_its_name(const struct pl_view_pod *pod, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (is_same_scope(&pod->scopes[i].info, &pod->scopes[index].info))
            return false;
    return true;
}

static void add_scope(struct pl_scope_figures *sum, const struct pl_view_scope *scope)
{
    sum->usage.bytes += scope->usage.bytes;
    sum->usage.unlinked_bytes += scope->usage.unlinked_bytes;
    sum->usage.inodes += scope->usage.inodes;
    sum->usage.peak_bytes =
        pl_max(sum->usage.bytes, pl_max(sum->usage.peak_bytes, scope->usage.peak_bytes));
    sum->enforced_bytes += scope->enforced_bytes;
    sum->kubelet_bytes += scope->kubelet_bytes;
    sum->growth_bytes_per_second += scope->growth_bytes_per_second;
    if (scope->usage.state != PL_SCOPE_EXACT && sum->usage.state != PL_SCOPE_WALKED) {
        sum->usage.state = scope->usage.state;
        sum->usage.why_walked = scope->usage.why_walked;
    }
}

static int64_t size_limit(const struct pl_view_pod *pod, const struct pl_scope_info *scope)
{
    if (scope->kind != PL_SCOPE_EMPTY_DIR && scope->kind != PL_SCOPE_MEMORY_DIR)
        return PL_UNLIMITED;
    for (size_t i = 0; i < pod->limit_count; i++) {
        const struct pl_limit *limit = pod->limits[i].limit;
        if (limit->cause == PL_CAUSE_EMPTY_DIR && pl_text_equal(limit->subject, scope->name))
            return limit->value;
    }
    return PL_UNLIMITED;
}

bool pl_figures_next_scope(const struct pl_view_pod *pod, size_t *position,
                           struct pl_scope_figures *ret)
{
    while (*position < pod->scope_count && !is_first_of_its_name(pod, *position))
        (*position)++;
    if (*position == pod->scope_count)
        return false;

    const struct pl_scope_info *scope = &pod->scopes[*position].info;
    *ret = (struct pl_scope_figures){ .info = scope,
                                      .usage.state = PL_SCOPE_EXACT,
                                      .limit_bytes = size_limit(pod, scope) };
    for (size_t i = (*position)++; i < pod->scope_count; i++)
        if (is_same_scope(&pod->scopes[i].info, scope))
            add_scope(ret, &pod->scopes[i]);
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
