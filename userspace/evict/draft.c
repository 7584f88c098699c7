#include "evict/draft.h"

#include "base/timer.h"
#include "evict/requests.h"
#include "pods/tracker.h"

#define LISTING_LIFE_NS (10 * PL_SECOND)
/* Past this its Event may have expired, and could not show that it was recorded. */
#define INHERITED_MAX_AGE_NS (10 * PL_MINUTE)

void pl_draft_done(struct pl_draft *draft)
{
    pl_json_free(draft->snapshot);
    pl_json_free(draft->files);
}

static void listed(const struct pl_survey_file *files, size_t count, void *context)
{
    struct pl_draft *draft = context;
    pl_json *list;

    draft->listing = false;
    if (count > 0 && pl_record_files(files, count, &list) == 0) {
        pl_json_free(draft->files);
        draft->files = list;
    }
    pl_timer_start(draft->listed, 0);
}

static int start_listing(struct pl_draft *draft, int64_t used)
{
    if (draft->listing)
        return 0;
    draft->listed_ns = pl_monotonic_ns();
    draft->listed_used = used;
    int r = pl_pod_usage_survey(draft->pod->usage, listed, draft);
    draft->listing = r == 0;
    return r;
}

int pl_draft_list_files(struct pl_draft *draft, int64_t used)
{
    bool recent = draft->listed_ns != 0 && pl_monotonic_ns() - draft->listed_ns < LISTING_LIFE_NS;
    return recent ? 0 : start_listing(draft, used);
}

int pl_draft_take_snapshot(struct pl_draft *draft, const struct pl_decision *decision, bool fenced)
{
    int64_t used = decision->verdict.used;
    pl_json *snapshot;

    int r = pl_snapshot_take(draft->pod, decision, fenced, &snapshot);
    if (r < 0)
        return r;
    pl_json_free(draft->snapshot);
    draft->snapshot = snapshot;
    return used - draft->listed_used > draft->listed_used / 8 ? start_listing(draft, used) : 0;
}

int pl_draft_inherit(struct pl_draft *draft, const struct pl_pod *object)
{
    pl_json_free(PL_MOVE(draft->snapshot));
    draft->inherited = true;
    return pl_eviction_annotation(object, draft->pod->tracker->options->node_name,
                                  &draft->snapshot);
}

int pl_draft_publish(struct pl_draft *draft, struct pl_records *records, enum pl_outcome outcome)
{
    enum pl_record_origin origin = draft->inherited ? PL_RECORD_INHERITED : PL_RECORD_NEW;
    PL_AUTO(pl_json_freep) pl_json *record = NULL;
    int64_t time_ns;

    int r = pl_time_parse(pl_json_string_or(draft->snapshot, "time", ""), &time_ns);
    if (r < 0 || (draft->inherited && pl_realtime_ns() - time_ns > INHERITED_MAX_AGE_NS))
        return r;
    if (draft->published[outcome])
        origin = PL_RECORD_REVISED;
    draft->published[outcome] = true;
    return pl_record_complete(draft->snapshot, draft->files, outcome, &record)
               ?: pl_records_publish(records, draft->pod->object, record, origin);
}
