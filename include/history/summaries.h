/* The summaries of one node's pods, running and lately ended. No I/O, and zeroed it is empty. */
#pragma once

#include "history/summary.h"

/* How long an ended pod stays in the report: the longest outage of the controller that loses none.
 */
#define PL_ENDED_SUMMARY_NS (15 * PL_MINUTE)
/* Their share of a report: some 250 pods. */
#define PL_SUMMARIES_MAX_BYTES ((size_t)128 * 1024)

struct pl_summaries {
    struct pl_summary **items;
    size_t count;
};

struct pl_summary *pl_summaries_find(const struct pl_summaries *summaries, const char *uid);
/* Owns the summary, even when it fails. */
int pl_summaries_add(struct pl_summaries *summaries, struct pl_summary *summary);
/* Takes in the array that an earlier agent stored. Entries that cannot be read are passed over. */
int pl_summaries_recall(struct pl_summaries *summaries, const pl_json *stored);
/* Forgets the ended pods that were long enough in the reports up to `published_ns`. */
void pl_summaries_prune(struct pl_summaries *summaries, int64_t published_ns);
void pl_summaries_done(struct pl_summaries *summaries);

/* An array of as many as fit their share: the running, highest peak first, then the latest to end.
 * Each group is sure of a quarter of the room. */
int pl_summaries_to_json(const struct pl_summaries *summaries, pl_json **ret);
/* Changes when they do by enough to be worth a write. */
uint64_t pl_summaries_gist(const struct pl_summaries *summaries);
