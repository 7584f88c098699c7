/* The histories that the leader holds, and which of them are worth a write. No I/O. */
#pragma once

#include "history/history.h"
#include "history/summaries.h"
#include "kube/backoff.h"

struct pl_kube_call;

struct pl_archive_entry {
    const char *key; /* "namespace/name" of its object */
    struct pl_history *history;
    bool is_touched; /* since it was last settled */
    bool is_stored;
    bool is_stale;           /* what is stored is not what was last written */
    int64_t generation;      /* of the stored object */
    uint64_t written_facts;  /* a hash */
    int64_t written_seen_ns; /* its last_seen_ns then */
    int64_t written_ns;
    int64_t due_ns;        /* for a write or a deletion; 0 if it needs none */
    int64_t forgotten_ns;  /* when it was deleted: pods that ended before are not taken again */
    int64_t not_before_ns; /* after a failure */
    struct pl_backoff backoff;
    struct pl_kube_call *call;
    struct pl_archive *archive;
};

/* Set the first, and zero the rest. */
struct pl_archive {
    int64_t keep_ns;
    struct pl_table entries; /* by key */
    struct pl_table owned;   /* the key that an owner would have -> the entry above it */
    int64_t next_sweep_ns;
    int64_t writes_total;
    int64_t write_errors_total;
    int64_t damaged_total;
    int64_t overdue; /* entries, after the last call of pl_archive_due() */
    int failure;     /* of the last write, so that it is logged once */
};

/* A new string, or NULL. */
char *pl_archive_key(const char *namespace, const char *kind, const char *name);
/* The entry of the workload with that key, or of the one above it. NULL if there is none. */
struct pl_archive_entry *pl_archive_find(const struct pl_archive *archive, const char *key);
/* The entry of `top`, added if it is new. `owner_key` then leads to it too. */
struct pl_archive_entry *pl_archive_ensure(struct pl_archive *archive, const char *namespace,
                                           const struct pl_workload *top, const char *owner_key);
/* Whether some history may have counted the pod, under an owner that it no longer lists. */
bool pl_archive_may_have_counted(struct pl_archive *archive, const struct pl_summary *summary);
/* `records` is an array of eviction records, of which it takes the pod's. */
int pl_archive_add(struct pl_archive_entry *entry, const struct pl_summary *summary,
                   const struct pl_sighting *sighting, const pl_json *records);

/* A stored object, from the watch. What the archive holds already prevails. */
int pl_archive_take_stored(struct pl_archive *archive, const char *key, const pl_json *object,
                           int64_t now_ns);
/* Its object or its namespace was deleted, so its history starts afresh. */
void pl_archive_forget(struct pl_archive_entry *entry, int64_t now_ns);

/* Fills `due` with up to `most` entries, those that have waited longest, and returns how many. An
 * empty history is due to be deleted. Unless `reports_are_current`, no pod is taken as ended for
 * its silence. With `at_once`, every change is due. */
struct pl_archive_round {
    int64_t now_ns;
    bool reports_are_current;
    bool at_once;
};
size_t pl_archive_due(struct pl_archive *archive, struct pl_archive_round round,
                      struct pl_archive_entry **due, size_t most);
void pl_archive_note_written(struct pl_archive_entry *entry, int64_t now_ns);
/* No call may be in flight. */
void pl_archive_done(struct pl_archive *archive);
