#include <string.h>

#include "base/clock.h"
#include "cli/fit_output.h"
#include "fit/reason.h"

static void add_reasons(struct pl_json_builder *json, const struct pl_fit_rank *rank)
{
    pl_json_open_array(json, "reasons");
    for (size_t i = 0; i < rank->refusal_count; i++)
        if (i == 0 || strcmp(rank->refusals[i].reason, rank->refusals[i - 1].reason) != 0)
            pl_json_add_string(json, NULL, rank->refusals[i].reason);
    pl_json_close(json);
}

static void add_findings(struct pl_json_builder *json, const struct pl_fit_rank *rank)
{
    pl_json_open_array(json, "findings");
    for (size_t i = 0; i < rank->refusal_count; i++) {
        const struct pl_fit_finding *finding = &rank->refusals[i].finding;
        pl_json_open_object(json, NULL);
        pl_json_add_string(json, "cause", pl_fit_cause_name(finding->cause));
        pl_json_add_string(json, "subject", finding->subject);
        if (finding->needed > finding->left) {
            pl_json_add_integer(json, "needed", pl_amount_clamp(finding->needed));
            pl_json_add_integer(json, "left", pl_amount_clamp(finding->left));
            pl_json_add_integer(json, "total", pl_amount_clamp(finding->total));
        }
        if (finding->memory.kind != PL_FIT_NO_MEMORY)
            pl_json_add_string(json, "remembered",
                               finding->memory.kind == PL_FIT_LAST_LIMIT ? "limit"
                                                                         : "failedAttach");
        if (finding->memory.kind != PL_FIT_NO_MEMORY && finding->memory.age_seconds >= 0)
            pl_json_add_integer(json, "ageSeconds", finding->memory.age_seconds);
        pl_json_close(json);
    }
    pl_json_close(json);
}

static void add_disks(struct pl_json_builder *json, const struct pl_fit_demand *demand,
                      const struct pl_fit_rank *rank)
{
    const struct pl_fit_disks *disks = pl_fit_disks(rank->node, rank->freshness);
    pl_json_add_string(json, "report", pl_fit_freshness_name(rank->freshness));
    if (rank->freshness != PL_FIT_MISSING)
        pl_json_add_string(json, "observedAt", pl_time_format(rank->node->totals.observed_ns).text);

    pl_json_open_array(json, "disks");
    for (const struct pl_fit_disk *disk = disks->items; disk < disks->items + disks->count;
         disk++) {
        pl_json_open_object(json, NULL);
        pl_json_add_string(json, "name", pl_fit_disk_name(disk));
        pl_json_add_string(json, "source",
                           rank->freshness == PL_FIT_FRESH ? "report" : "allocatable");
        pl_json_add_integer(json, "neededBytes", demand->need_bytes[disk->roles]);
        pl_json_add_integer(json, "headroomBytes", pl_fit_headroom(disk));
        pl_json_add_integer(json, "ceilingBytes", disk->ceiling_bytes);
        if (disk->inodes > 0)
            pl_json_add_integer(json, "headroomInodes", disk->headroom_inodes);
        pl_json_close(json);
    }
    pl_json_close(json);
}

static void add_rank(struct pl_json_builder *json, const struct pl_fit_demand *demand,
                     const struct pl_fit_rank *rank)
{
    bool measured = demand->policy->layers != PL_FIT_UPSTREAM_ONLY;
    pl_json_open_object(json, NULL);
    pl_json_add_string(json, "name", rank->node->name);
    pl_json_add_bool(json, "fits", rank->fits);
    add_reasons(json, rank);
    pl_json_add_integer(json, "score", rank->score);
    pl_json_add_bool(json, "unresolvable", rank->unresolvable);
    add_findings(json, rank);

    pl_json_open_object(json, "scores");
    pl_json_add_integer(json, "NodeResourcesFit", rank->allocation_score);
    pl_json_add_integer(json, "NodeResourcesBalancedAllocation", rank->balance_score);
    if (measured)
        pl_json_add_integer(json, "Headroom", rank->headroom_score);
    pl_json_close(json);

    if (measured)
        add_disks(json, demand, rank);
    pl_json_close(json);
}

int pl_fit_print_json(const struct pl_fit_answer *answer)
{
    const struct pl_fit_policy *policy = answer->demand->policy;
    struct pl_json_builder json = { 0 };
    pl_json_open_object(&json, NULL);

    pl_json_open_array(&json, "nodes");
    for (size_t i = 0; i < answer->ranking->count; i++)
        add_rank(&json, answer->demand, &answer->ranking->ranks[i]);
    pl_json_close(&json);

    if (policy->layers != PL_FIT_UPSTREAM_ONLY)
        pl_json_add_string(&json, "onStale", pl_fit_on_stale_names[policy->on_stale]);
    pl_fit_add_stuck_claims(&json, answer->stuck);
    pl_json_open_array(&json, "notChecked");
    for (const char *const *item = answer->unchecked.items; *item; item++)
        pl_json_add_string(&json, NULL, *item);

    PL_AUTO(pl_freep) char *text = NULL;
    int r = pl_json_finish_text(&json, &text);
    if (r == 0)
        puts(text);
    return r;
}
