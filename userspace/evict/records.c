#include "evict/records.h"

#include <ctype.h>
#include <string.h>
#include <utlist.h>

#include "base/log.h"
#include "base/text.h"
#include "kube/event.h"

struct pl_queued_event {
    struct pl_records *records;
    char *id; /* the pod's UID and the action, so that no later agent repeats the Event */
    char *namespace, *pod, *uid;
    const char *reason, *action;
    char *note;
    pl_json *record; /* or NULL */
    enum pl_record_origin origin;
    bool outdated; /* the call in flight carries an earlier record */
    struct pl_kube_call *call;
    struct pl_queued_event *prev, *next;
};

static void dequeue(struct pl_queued_event *queued)
{
    DL_DELETE(queued->records->queue, queued);
    pl_kube_cancel(&queued->call);
    pl_json_free(queued->record);
    free(queued->id);
    free(queued->namespace);
    free(queued->pod);
    free(queued->uid);
    free(queued->note);
    free(queued);
}
PL_DEFINE_CLEANUP(struct pl_queued_event *, dequeue)

void pl_records_done(struct pl_records *records)
{
    struct pl_queued_event *each, *next;
    DL_FOREACH_SAFE (records->queue, each, next)
        dequeue(each);
}

static enum pl_outcome outcome_of(const pl_json *record)
{
    if (pl_json_string_is(record, "outcome", pl_outcome_name(PL_OUTCOME_OBSERVED)))
        return PL_OUTCOME_OBSERVED;
    return pl_json_string_is(record, "outcome", pl_outcome_name(PL_OUTCOME_DELETED))
               ? PL_OUTCOME_DELETED
               : PL_OUTCOME_EVICTED;
}

static bool is_by_kubelet(const pl_json *record)
{
    return pl_json_string_is(record, "outcome", PL_OUTCOME_BY_KUBELET);
}

static void count_and_log(struct pl_records *records, const pl_json *record)
{
    enum pl_outcome outcome = outcome_of(record);

    if (is_by_kubelet(record)) {
        records->counters->kubelet_evictions_total++;
        pl_log_record(PL_LOG_WARNING, "the kubelet evicted a pod", "kubeletEviction", record);
        return;
    }
    records->counters->evictions_total[pl_record_cause(record)][outcome]++;
    pl_log_record(PL_LOG_WARNING,
                  outcome == PL_OUTCOME_OBSERVED ? "pod would be evicted" : "pod evicted",
                  "eviction", record);
}

static int send_event(struct pl_queued_event *queued);

/* The Event's name is unique, so its answer tells whether any agent has counted this record. */
static void answered(const struct pl_kube_response *response, void *context)
{
    struct pl_queued_event *queued = context;
    bool existed = response->error == -EEXIST;
    bool is_new = queued->origin != PL_RECORD_REVISED && !existed;

    if (response->error < 0 && !existed && response->error != -ENOENT)
        pl_warn("pod %s/%s: an Event was not recorded: %s", queued->namespace, queued->pod,
                response->message);
    if (queued->record && is_new && queued->origin == PL_RECORD_INHERITED)
        count_and_log(queued->records, queued->record);
    /* What an earlier agent published has the files, which its annotation lacks. */
    if (queued->record && (is_new || queued->origin != PL_RECORD_INHERITED) &&
        pl_reporter_add_eviction(queued->records->reporter, queued->record, is_new) < 0)
        pl_warn("pod %s/%s: its record is missing from the node's report", queued->namespace,
                queued->pod);

    queued->records->has_reported |= queued->record != NULL;
    queued->origin = PL_RECORD_REVISED;
    if (!queued->outdated || send_event(queued) < 0)
        dequeue(queued);
}

static char *print_for_tenant(const pl_json *record)
{
    PL_AUTO(pl_json_freep) pl_json *copy = pl_json_copy(record);
    if (copy)
        pl_json_remove(copy, "", PL_RECORD_GROWERS);
    return copy ? pl_json_print(copy) : NULL;
}

static int send_event(struct pl_queued_event *queued)
{
    PL_AUTO(pl_freep) char *text = queued->record ? print_for_tenant(queued->record) : NULL;
    struct pl_kube_event event = {
        .id = queued->id,
        .kind = "Pod",
        .namespace = queued->namespace,
        .name = queued->pod,
        .uid = queued->uid,
        .warning = true,
        .reason = queued->reason,
        .action = queued->action,
        .note = queued->note,
        .instance = queued->records->node_name,
        .annotation_key = text ? PL_RECORD_ANNOTATION : NULL,
        .annotation_value = text,
        .done = answered,
        .context = queued,
        .slot = &queued->call,
    };
    if (queued->record && !text)
        return -ENOMEM;
    queued->outdated = false;
    return queued->origin == PL_RECORD_REVISED ? pl_kube_revise_event(queued->records->kube, &event)
                                               : pl_kube_post_event(queued->records->kube, &event);
}

static int fill(struct pl_queued_event *queued, const char *note, const pl_json *record)
{
    pl_json *copy = record ? pl_json_copy(record) : NULL;
    if (record && !copy)
        return -ENOMEM;
    pl_json_free(queued->record);
    queued->record = copy;
    return pl_text_assign(&queued->note, note);
}

static int enqueue(struct pl_records *records, const struct pl_pod *pod,
                   struct pl_queued_event form, const char *note, const pl_json *record)
{
    PL_AUTO(pl_freep) char *id = pl_text_format("%s-%s", pod->uid, form.action);
    if (!id || !note)
        return -ENOMEM;
    for (char *letter = id; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);

    for (struct pl_queued_event *each = records->queue; each; each = each->next) {
        if (pl_text_equal(each->id, id)) {
            each->outdated = record;
            return fill(each, note, record);
        }
    }
    PL_AUTO(dequeuep) struct pl_queued_event *queued = malloc(sizeof(*queued));
    if (!queued)
        return -ENOMEM;
    *queued = form;
    queued->records = records;
    queued->id = PL_MOVE(id);
    DL_APPEND(records->queue, queued);

    int r = pl_text_assign(&queued->namespace, pod->namespace) ?: pl_text_assign(&queued->pod, pod->name)
        ?: pl_text_assign(&queued->uid, pod->uid) ?: fill(queued, note, record) ?: send_event(queued);
    if (r == 0)
        (void)PL_MOVE(queued);
    return r;
}

int pl_records_publish(struct pl_records *records, const struct pl_pod *pod, const pl_json *record,
                       enum pl_record_origin origin)
{
    bool observed = outcome_of(record) == PL_OUTCOME_OBSERVED;
    PL_AUTO(pl_freep) char *note = pl_record_note(record);
    struct pl_queued_event form = { .reason = observed ? "WouldEvict" : "Evicted",
                                    .action = observed ? "Observe" : "Evict",
                                    .origin = origin };

    if (is_by_kubelet(record)) {
        form.reason = "EvictedByKubelet";
        form.action = "Explain";
    }
    if (origin == PL_RECORD_NEW)
        count_and_log(records, record);
    else if (origin == PL_RECORD_REVISED)
        pl_log_record(PL_LOG_INFO, "record revised", "eviction", record);
    return enqueue(records, pod, form, note, record);
}

void pl_records_tell(struct pl_records *records, const struct pl_pod *pod, const char *reason,
                     const char *action, const char *note)
{
    int r = enqueue(records, pod, (struct pl_queued_event){ .reason = reason, .action = action },
                    note, NULL);
    pl_log(r < 0 ? PL_LOG_WARNING : PL_LOG_INFO, r, "pod %s/%s: %s", pod->namespace, pod->name,
           note ?: reason);
}

bool pl_records_are_delivered(const struct pl_records *records)
{
    return !records->queue && !(records->has_reported && pl_reporter_is_behind(records->reporter));
}
