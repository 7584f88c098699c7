#include "controller/taint.h"

#include <math.h>
#include <string.h>

#include "base/number.h"

static double percent(double part, int64_t whole)
{
    return whole > 0 ? 100 * part / (double)whole : INFINITY;
}

/* Requests are left out: the scheduler counts them, and a node that is booked is not full. Where
 * the agent cannot tell images from the rest, all that is not pods' may be images, since a guess
 * that is too low would taint every old node. */
static double disk_margin(const struct pl_report_filesystem *fs)
{
    double free_bytes = (double)pl_report_free_bytes(fs);
    double free_inodes = (double)pl_report_free_inodes(fs);

    if (fs->roles & PL_ROLE_IMAGEFS && !fs->knows_images) {
        double used_bytes = (double)fs->pod_bytes + (double)fs->other_bytes;
        free_bytes += (double)fs->other_bytes;
        free_inodes +=
            (double)(fs->inodes - fs->inodes_free) * (double)fs->other_bytes / fmax(1, used_bytes);
    }
    return fmin(percent(free_bytes - (double)pl_report_margin_bytes(fs), fs->capacity_bytes),
                percent(free_inodes - (double)pl_report_margin_inodes(fs), fs->inodes));
}

/* A disk that holds only logs is one that the kubelet does not evict for. */
static double node_margin(const struct pl_cached_node *node, int64_t now_ns)
{
    const struct pl_report *report = pl_cached_node_report(node, now_ns);
    double margin = INFINITY;
    for (size_t i = 0; report && i < report->filesystem_count; i++)
        if (report->filesystems[i].roles & (PL_ROLE_NODEFS | PL_ROLE_IMAGEFS))
            margin = fmin(margin, disk_margin(&report->filesystems[i]));
    return margin;
}

struct planning {
    const struct pl_taint_policy *policy;
    int64_t now_ns;
    struct pl_taint_plan plan;
};

static void judge(void *value, void *context)
{
    struct pl_cached_node *node = value;
    struct planning *planning = context;
    if (!node->uid)
        return;
    struct pl_taint_verdict verdict = { .node = node,
                                        .margin_percent = node_margin(node, planning->now_ns),
                                        .has_taint = pl_has_disk_taint(node->taints) };
    verdict.is_short = verdict.has_taint
                           ? verdict.margin_percent <= (double)planning->policy->lift_above_percent
                           : verdict.margin_percent < (double)planning->policy->below_percent;
    planning->plan.verdicts[planning->plan.count++] = verdict;
}

/* Nodes that have the taint keep it, or it would hop between nodes that are equally full. */
static int most_deserving_first(const void *a, const void *b)
{
    const struct pl_taint_verdict *x = a, *y = b;
    return y->is_short - x->is_short ?: y->has_taint - x->has_taint
        ?: (x->margin_percent > y->margin_percent) - (x->margin_percent < y->margin_percent)
        ?: strcmp(x->node->name, y->node->name);
}

int pl_taint_plan(struct pl_node_cache *cache, const struct pl_taint_policy *policy, int64_t now_ns,
                  struct pl_taint_plan *ret)
{
    struct planning planning = { .policy = policy, .now_ns = now_ns };
    struct pl_taint_plan *plan = &planning.plan;
    plan->verdicts = calloc(pl_table_count(&cache->nodes) + 1, sizeof(*plan->verdicts));
    if (!plan->verdicts)
        return -ENOMEM;
    pl_table_visit(&cache->nodes, judge, &planning);
    qsort(plan->verdicts, plan->count, sizeof(*plan->verdicts), most_deserving_first);

    int64_t nodes = (int64_t)plan->count;
    int64_t allowed = pl_min((nodes * policy->max_nodes_percent + 99) / 100, nodes - 1);
    for (int64_t i = 0; i < allowed; i++)
        plan->verdicts[i].wants_taint = plan->verdicts[i].is_short;
    *ret = *plan;
    return 0;
}

bool pl_has_disk_taint(const pl_json *taints)
{
    PL_JSON_FOREACH (taint, taints)
        if (pl_json_string_is(taint, "key", PL_DISK_TAINT))
            return true;
    return false;
}

int pl_disk_taint_patch(const pl_json *taints, const char *version, bool tainted, char **ret)
{
    struct pl_json_builder json = { 0 };
    pl_json_open_object(&json, NULL);
    pl_json_open_object(&json, "metadata");
    pl_json_add_string(&json, "resourceVersion", version);
    pl_json_close(&json);
    pl_json_open_object(&json, "spec");
    pl_json_open_array(&json, "taints");
    PL_JSON_FOREACH (taint, taints)
        if (!pl_json_string_is(taint, "key", PL_DISK_TAINT))
            pl_json_add_copy(&json, NULL, taint);
    if (tainted) {
        pl_json_open_object(&json, NULL);
        pl_json_add_string(&json, "key", PL_DISK_TAINT);
        pl_json_add_string(&json, "effect", "NoSchedule");
    }
    return pl_json_finish_text(&json, ret);
}
