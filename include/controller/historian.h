/* Turns the summaries in the nodes' reports into one stored history for each workload. Only the
 * leader has one: it starts from what is stored, so that it goes on where the last leader stopped.
 */
#pragma once

#include "base/prometheus.h"
#include "controller/archive.h"
#include "kube/client.h"

/* With the Lease's and the taint's, the controller stays under 20 a second. */
#define PL_HISTORY_WRITES_PER_ROUND 15

struct pl_historian;

int pl_historian_new(struct pl_kube *kube, int64_t keep_ns, struct pl_historian **ret);
void pl_historian_free(struct pl_historian *historian);

/* Call it each second. It starts up to `writes` of those that are due. */
void pl_historian_round(struct pl_historian *historian, size_t writes);
/* Writes what it can of the changes that are left, in a few seconds. It blocks. */
void pl_historian_flush(struct pl_historian *historian);
void pl_historian_write_metrics(struct pl_historian *historian, struct pl_prometheus *text);

/* ---- Its parts ---- */

/* Creates, rewrites or deletes the entry's object. */
void pl_archive_write(struct pl_kube *kube, struct pl_archive_entry *entry);
void pl_archive_write_metrics(struct pl_archive *archive, struct pl_prometheus *text);
