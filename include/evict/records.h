/* The queue of Events and records on their way to the API server. They outlive their pods. */
#pragma once

#include "api/view.h"
#include "report/reporter.h"

struct pl_queued_event;

struct pl_records {
    struct pl_kube *kube;
    struct pl_reporter *reporter;
    const char *node_name;
    struct pl_eviction_counters *counters;
    struct pl_queued_event *queue;
    bool has_reported; /* so the report may hold a record that is not yet stored */
};

void pl_records_done(struct pl_records *records);

enum pl_record_origin {
    PL_RECORD_NEW,
    PL_RECORD_REVISED,   /* we have published an earlier version */
    PL_RECORD_INHERITED, /* from an earlier agent, which may have published it */
};

/* In the log, in an Event on the pod, and in the node's report. */
int pl_records_publish(struct pl_records *records, const struct pl_pod *pod, const pl_json *record,
                       enum pl_record_origin origin);
/* An Event, once for each pod and action, and a line in the log. `note` is NULL if memory ran out.
 */
void pl_records_tell(struct pl_records *records, const struct pl_pod *pod, const char *reason,
                     const char *action, const char *note);
bool pl_records_are_delivered(const struct pl_records *records);
