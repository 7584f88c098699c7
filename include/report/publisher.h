/* Keeps the stored NodeStorageReport in step with the reports that it is offered. */
#pragma once

#include "kube/client.h"
#include "report/report.h"

struct pl_publisher;

struct pl_reporter_counters {
    int64_t writes_total;
    int64_t write_errors_total;
    int64_t last_written_ns; /* wall clock; 0 before the first write */
};

/* Is given what an earlier agent left, before anything overwrites it. On failure it is tried again.
 */
typedef int pl_publisher_recall(const struct pl_report *stored, const pl_json *object,
                                void *context);

/* `node_name` must outlive it. */
int pl_publisher_new(struct pl_kube *kube, const char *node_name, pl_publisher_recall *recall,
                     void *context, struct pl_publisher **ret);
void pl_publisher_free(struct pl_publisher *publisher);

/* Takes the next step, if one is due: reading the stored object, creating it, or writing this
 * status. Nothing is queued, so offer each new report. */
void pl_publisher_offer(struct pl_publisher *publisher, const struct pl_report *report);
/* The next report differs in a way that its gist does not show. */
void pl_publisher_invalidate(struct pl_publisher *publisher);
/* Whether such a change, or a write, is still on its way. */
bool pl_publisher_is_behind(const struct pl_publisher *publisher);

struct pl_reporter_counters pl_publisher_counters(const struct pl_publisher *publisher);
