#include "history/summaries.h"

#include <string.h>

#include "base/array.h"
#include "base/text.h"

/* Bounds what a long outage of the API server can pile up. */
#define MAX_ENDED 1000

struct pl_summary *pl_summaries_find(const struct pl_summaries *summaries, const char *uid)
{
    for (size_t i = 0; i < summaries->count; i++)
        if (strcmp(summaries->items[i]->uid, uid) == 0)
            return summaries->items[i];
    return NULL;
}

int pl_summaries_add(struct pl_summaries *summaries, struct pl_summary *summary)
{
    struct pl_summary **slot =
        pl_array_append(&summaries->items, &summaries->count, sizeof(void *));
    if (!slot) {
        pl_summary_free(summary);
        return -ENOMEM;
    }
    *slot = summary;
    return 0;
}

void pl_summaries_done(struct pl_summaries *summaries)
{
    for (size_t i = 0; i < summaries->count; i++)
        pl_summary_free(summaries->items[i]);
    free(summaries->items);
    *summaries = (struct pl_summaries){ 0 };
}

static void merge(struct pl_summary *summary, struct pl_summary *earlier)
{
    struct pl_workload later_workload = summary->workload;

    /* A pod that is adopted or relabelled stays with the workload that has counted it. */
    summary->workload = earlier->workload;
    earlier->workload = later_workload;
    summary->started_ns = earlier->started_ns;
    summary->since_ns = pl_min(summary->since_ns, earlier->since_ns);
    summary->cut_short |= earlier->cut_short;
    summary->peak_bytes = pl_max(summary->peak_bytes, earlier->peak_bytes);
    for (size_t i = 0; i < earlier->scope_count; i++) {
        const struct pl_summary_scope *old = &earlier->scopes[i];
        struct pl_summary_scope *scope =
            pl_summary_scope(summary, old->allowance.kind, old->allowance.name);
        if (!scope)
            continue;
        scope->peak_bytes = pl_max(scope->peak_bytes, old->peak_bytes);
        scope->grew_from_bytes = old->grew_from_bytes;
        scope->has_run = true;
        scope->grew_ns = old->grew_ns;
        scope->is_growing = old->is_growing;
    }
}

int pl_summaries_recall(struct pl_summaries *summaries, const pl_json *stored)
{
    PL_JSON_FOREACH (item, stored) {
        PL_AUTO(pl_summary_freep) struct pl_summary *earlier = NULL;
        int r = pl_summary_from_json(item, &earlier, NULL);
        struct pl_summary *known = r == 0 ? pl_summaries_find(summaries, earlier->uid) : NULL;
        if (known)
            merge(known, earlier);
        else if (r == 0)
            r = pl_summaries_add(summaries, PL_MOVE(earlier));
        if (r == -ENOMEM)
            return r;
    }
    return 0;
}

static int by_claim_to_room(const void *left, const void *right)
{
    const struct pl_summary *a = *(struct pl_summary *const *)left;
    const struct pl_summary *b = *(struct pl_summary *const *)right;
    return PL_COMPARE(b->ended_ns ?: INT64_MAX, a->ended_ns ?: INT64_MAX)
               ?: PL_COMPARE(b->peak_bytes, a->peak_bytes)
                      ?: strcmp(a->uid, b->uid);
}

void pl_summaries_prune(struct pl_summaries *summaries, int64_t published_ns)
{
    size_t kept = 0, ended = 0;

    if (summaries->count > 0)
        qsort(summaries->items, summaries->count, sizeof(void *), by_claim_to_room);
    for (size_t i = 0; i < summaries->count; i++) {
        struct pl_summary *summary = summaries->items[i];
        if (summary->ended_ns &&
            (summary->ended_ns < published_ns - PL_ENDED_SUMMARY_NS || ++ended > MAX_ENDED))
            pl_summary_free(summary);
        else
            summaries->items[kept++] = summary;
    }
    summaries->count = kept;
}

/* Returns the size that it takes, or 0 if that is more than `room`. */
static size_t add_if_fits(struct pl_json_builder *list, const struct pl_summary *summary,
                          size_t room)
{
    struct pl_json_builder json = { 0 };
    PL_AUTO(pl_freep) char *text = NULL;

    pl_summary_add_json(&json, summary);
    if (pl_json_finish_text(&json, &text) < 0)
        list->error = -ENOMEM;
    if (!text || strlen(text) >= room)
        return 0;
    pl_summary_add_json(list, summary);
    return strlen(text) + 1;
}

int pl_summaries_to_json(const struct pl_summaries *summaries, pl_json **ret)
{
    PL_AUTO(pl_freep) struct pl_summary **sorted = calloc(summaries->count + 1, sizeof(void *));
    struct pl_json_builder json = { 0 };
    size_t size = 0;
    if (!sorted)
        return -ENOMEM;

    for (size_t i = 0; i < summaries->count; i++)
        sorted[i] = summaries->items[i];
    qsort(sorted, summaries->count, sizeof(void *), by_claim_to_room);
    pl_json_open_array(&json, NULL);
    for (size_t i = 0; i < summaries->count; i++) {
        size_t share =
            sorted[i]->ended_ns ? PL_SUMMARIES_MAX_BYTES : PL_SUMMARIES_MAX_BYTES / 4 * 3;
        size += add_if_fits(&json, sorted[i], share - size);
    }
    return pl_json_finish(&json, ret);
}

uint64_t pl_summaries_gist(const struct pl_summaries *summaries)
{
    uint64_t gist = 0;
    int64_t last_end_ns = 0;

    /* A sum, so that neither their order nor the pruning of an ended one matters. */
    for (size_t i = 0; i < summaries->count; i++) {
        const struct pl_summary *summary = summaries->items[i];
        uint64_t hash = pl_hash_mix(pl_text_hash(summary->uid), summary->cut_short);
        for (size_t j = 0; j < summary->scope_count; j++)
            hash = pl_hash_mix(hash, pl_coarse_bytes(summary->scopes[j].peak_bytes) +
                                         summary->scopes[j].is_growing);
        gist += summary->ended_ns ? 0 : hash;
        last_end_ns = pl_max(last_end_ns, summary->ended_ns);
    }
    return pl_hash_mix(gist, last_end_ns);
}
