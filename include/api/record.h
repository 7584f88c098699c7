/* The record that an eviction leaves. The report's CRD describes its JSON. */
#pragma once

#include "api/limit.h"
#include "api/scope.h"
#include "base/json_builder.h"
#include "kube/pod.h"
#include "meter/meter.h"

/* On an Event, the whole record. */
#define PL_RECORD_ANNOTATION "plimsoll.dev/record"

enum pl_outcome {
    PL_OUTCOME_EVICTED,  /* left as Failed */
    PL_OUTCOME_DELETED,  /* through the Eviction API or a DELETE */
    PL_OUTCOME_OBSERVED, /* left alone, in observe mode */
    PL_OUTCOME_COUNT,
};

/* The outcome of a record that tells of the kubelet's own eviction. */
#define PL_OUTCOME_BY_KUBELET "evictedByKubelet"
/* Such a record's list of who filled the disk. It names other tenants, so the pod's Event lacks it.
 */
#define PL_RECORD_GROWERS "filledBy"

/* "evicted", "deleted" or "observed". */
const char *pl_outcome_name(enum pl_outcome outcome);

struct pl_record_scope {
    struct pl_scope_info info;
    struct pl_usage usage;
    bool enforced;
};

/* What was known when the decision fell. */
struct pl_snapshot {
    int64_t time_ns;
    const char *node;
    const struct pl_pod *pod;
    enum pl_cause cause;
    const char *subject;
    const char *message;
    int64_t limit; /* for relief, the filesystem's threshold */
    int64_t used;  /* in the limit's unit */
    int64_t total_bytes;
    int64_t unlinked_bytes;
    int64_t outside_bytes; /* lately added through hostPaths and local volumes */
    int64_t inodes;
    bool fenced;
    int64_t call_bytes;          /* of `used`, what one call asked for and never got */
    const char *why_not_refused; /* if the pod asked for that */
    struct pl_process writer;
    struct pl_record_scope *scopes; /* sorted here */
    size_t scope_count;
};

/* A record is put together from these two and its outcome, as each becomes known. */
int pl_snapshot_to_json(const struct pl_snapshot *snapshot, pl_json **ret);
int pl_record_files(const struct pl_survey_file *files, size_t count, pl_json **ret);
/* A snapshot from a copy that a tenant may have edited: only well-formed fields of bounded size are
 * taken, and they can only be about this pod. -EINVAL without a time and a cause. */
int pl_record_restore(const pl_json *copy, const struct pl_pod *pod, const char *node,
                      pl_json **ret);
/* `files` may be NULL. */
int pl_record_complete(const pl_json *snapshot, const pl_json *files, enum pl_outcome outcome,
                       pl_json **ret);

/* PL_CAUSE_COUNT if it names none. */
enum pl_cause pl_record_cause(const pl_json *record);

/* The message and then the record's gist, for an Event. A new string, or NULL. */
char *pl_record_note(const pl_json *record);
