#include "enforce/blockers.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/number.h"
#include "base/text.h"
#include "kube/selector.h"

static void budget_done(struct pl_budget *budget)
{
    free(budget->uid);
    free(budget->description);
    pl_json_free(budget->selector);
}

static int decode_budget(const pl_json *object, struct pl_budget *budget)
{
    const char *uid = pl_json_string(object, "metadata.uid");
    const pl_json *selector = pl_json_at(object, "spec.selector");
    if (!uid)
        return -EINVAL;

    budget->used_up = pl_json_integer_or(object, "status.disruptionsAllowed", 0) <= 0 ||
                      pl_json_integer_or(object, "status.observedGeneration", 0) <
                          pl_json_integer_or(object, "metadata.generation", 0);
    budget->lets_unready_go =
        pl_json_string_is(object, "spec.unhealthyPodEvictionPolicy", "AlwaysAllow");
    budget->description =
        pl_text_format("PodDisruptionBudget %s", pl_json_string_or(object, "metadata.name", uid));
    budget->selector = selector ? pl_json_copy(selector) : NULL;
    if (!budget->description || (selector && !budget->selector))
        return -ENOMEM;
    return pl_text_assign(&budget->uid, uid);
}

static struct pl_budget *find_budget(struct pl_budgets *budgets, const char *uid)
{
    for (size_t i = 0; i < budgets->count; i++)
        if (pl_text_equal(budgets->items[i].uid, uid))
            return &budgets->items[i];
    return NULL;
}

int pl_budgets_put(struct pl_budgets *budgets, const pl_json *object)
{
    PL_AUTO(budget_done) struct pl_budget spare = { 0 };
    int r = decode_budget(object, &spare);
    if (r < 0)
        return r;

    struct pl_budget *slot =
        find_budget(budgets, spare.uid) ?: PL_APPEND(budgets->items, budgets->count);
    if (!slot)
        return -ENOMEM;
    struct pl_budget replaced = *slot;
    *slot = spare;
    spare = replaced;
    return 0;
}

void pl_budgets_remove(struct pl_budgets *budgets, const char *uid)
{
    struct pl_budget *budget = find_budget(budgets, uid);
    if (!budget)
        return;
    budget_done(budget);
    *budget = budgets->items[--budgets->count];
}

void pl_budgets_done(struct pl_budgets *budgets)
{
    for (size_t i = 0; i < budgets->count; i++)
        budget_done(&budgets->items[i]);
    free(budgets->items);
    *budgets = (struct pl_budgets){ 0 };
}

/* "true", or a time since the pod started. */
static bool must_not_be_disrupted(const struct pl_pod *pod, int64_t now_ns)
{
    const char *value = pl_pod_annotation(pod, PL_DO_NOT_DISRUPT_ANNOTATION);
    int64_t duration_ns;

    if (pl_text_equal(value, "true"))
        return true;
    if (!value || pl_duration_parse(value, &duration_ns) < 0 || duration_ns <= 0)
        return false;
    return pod->start_ns == 0 || now_ns < pl_add_saturating(pod->start_ns, duration_ns);
}

/* The Eviction API lets any Pending pod go. We do not: a pod still reads Pending during its first
 * second of writing, and throughout its init containers. */
static bool budget_blocks(const struct pl_budget *budget, const struct pl_pod *pod)
{
    if (budget->lets_unready_go && pod->phase == PL_POD_RUNNING && !pod->ready)
        return false;
    return budget->used_up && pl_selector_matches(budget->selector, pod->labels);
}

const char *pl_blocker(const struct pl_pod *pod, const struct pl_budgets *budgets, int64_t now_ns)
{
    if (pod->terminating || pl_pod_has_ended(pod))
        return NULL;
    if (must_not_be_disrupted(pod, now_ns))
        return PL_DO_NOT_DISRUPT_ANNOTATION;
    if (pl_text_equal(pl_pod_annotation(pod, PL_DO_NOT_EVICT_ANNOTATION), "true"))
        return PL_DO_NOT_EVICT_ANNOTATION;
    if (pl_text_equal(pl_pod_annotation(pod, PL_SAFE_TO_EVICT_ANNOTATION), "false"))
        return PL_SAFE_TO_EVICT_ANNOTATION;

    for (size_t i = 0; i < budgets->count; i++)
        if (budget_blocks(&budgets->items[i], pod))
            return budgets->items[i].description;
    return NULL;
}
