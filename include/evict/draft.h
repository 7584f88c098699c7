/* One pod's record, while it is put together from a snapshot and a list of its largest files. */
#pragma once

#include "evict/records.h"
#include "evict/snapshot.h"

struct event;

/* It must not move, and must outlive its pod's usage. */
struct pl_draft {
    struct pl_tracked_pod *pod;
    struct event *listed; /* a timer that is started when a listing ends */

    pl_json *snapshot;
    bool inherited;
    bool published[PL_OUTCOME_COUNT];
    pl_json *files;
    bool listing;
    int64_t listed_ns;
    int64_t listed_used;
};

void pl_draft_done(struct pl_draft *draft);

/* In the background, unless they were listed lately. `used` is the figure that the pod has reached.
 */
int pl_draft_list_files(struct pl_draft *draft, int64_t used);
/* Also lists the files again if the pod has outgrown the last list. */
int pl_draft_take_snapshot(struct pl_draft *draft, const struct pl_decision *decision, bool fenced);
/* Takes the snapshot that an earlier agent left on the pod. */
int pl_draft_inherit(struct pl_draft *draft, const struct pl_pod *object);
int pl_draft_publish(struct pl_draft *draft, struct pl_records *records, enum pl_outcome outcome);
