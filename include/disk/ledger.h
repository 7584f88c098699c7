/* Who has added how much to each disk lately, and in which files. It does no I/O and has no clock.
 * Zeroed, it is empty. */
#pragma once

#include <uthash.h>

#include "disk/readings.h"
#include "enforce/trend.h"

#define PL_FOLLOWED_FILES_MAX 4096
#define PL_GROWERS_MAX 1024
/* "Lately" is this many minutes. */
#define PL_GROWTH_MINUTES 10

/* A running sum of changes in size. */
struct pl_growth {
    int64_t total_bytes;
    struct pl_trend trend;
    int64_t by_minute[PL_GROWTH_MINUTES]; /* a ring */
};

struct pl_grower {
    struct pl_grower_key {
        dev_t device;
        char name[PL_CGROUP_NAME_BYTES];
        int64_t kind;
    } key;
    struct pl_process process; /* the latest to write outside */
    struct pl_growth own;      /* in a pod's own scopes */
    struct pl_growth outside;
    struct pl_growth alone; /* the part of `outside` that it was seen to write, and nobody else */
    int64_t speculative_bytes; /* that XFS holds for its files */
    int64_t
        dirtied_bytes; /* that it may have written to any of them, and that have not shown yet */
    int64_t changed_ns;
    size_t file_count;
    /* A pod's, which may be gone by the time that someone asks. */
    char *namespace, *pod;
    UT_hash_handle hh;
};

struct pl_followed_file {
    struct pl_inode_id id;
    struct pl_grower *grower; /* its latest writer */
    char *path;
    int64_t bytes;
    int64_t speculative_bytes;
    int64_t grown_bytes; /* since it was first seen, with the files that it stands for */
    int64_t weight;
    bool unlinked;
    bool is_a_pods_own;    /* then it has no path, and only its speculative bytes count */
    int64_t vouched_bytes; /* further growth that its writer's events can account for */
    int64_t shared_until_ns;
    int64_t written_ns;
    int64_t read_ns;
    UT_hash_handle hh;
};

struct pl_ledger {
    struct pl_grower *growers;
    struct pl_followed_file *files; /* the least lately written first */
    int64_t sampled_ns;
    int64_t large_deletion_ns; /* when a large file was last found deleted but still open */
};

void pl_ledger_done(struct pl_ledger *ledger);

/* NULL if there is none. */
struct pl_grower *pl_ledger_find(const struct pl_ledger *ledger, dev_t device,
                                 enum pl_grower_kind kind, const char *name);

/* Whether a file is worth another reading. */
bool pl_followed_file_is_due(const struct pl_followed_file *file, int64_t now_ns);
/* Takes the reading's path. */
void pl_ledger_post(struct pl_ledger *ledger, struct pl_file_reading *reading, int64_t now_ns);
/* A change in what a pod's own scopes hold. */
void pl_ledger_post_own(struct pl_ledger *ledger, dev_t device, const char *pod_uid, int64_t bytes,
                        int64_t now_ns);
/* Ends a round: adds a sample to each trend, and forgets what has long been still. */
void pl_ledger_sample(struct pl_ledger *ledger, int64_t now_ns);

/* Net of what was freed, and never negative. */
int64_t pl_growth_lately(const struct pl_growth *growth);

/* The pace at which a grower surely adds to its disk outside pods' own scopes. Only the files that
 * are followed are seen to go, so one who deletes old files as it writes new ones looks like a
 * grower. Whatever the growers claim beyond the disk's own pace is therefore taken off. */
int64_t pl_ledger_sure_pace(const struct pl_ledger *ledger, const struct pl_grower *grower,
                            int64_t disk_bytes_per_second);

/* The deepest directory that holds most of what a grower's files grew by: a new string, or NULL. */
char *pl_ledger_directory(const struct pl_ledger *ledger, const struct pl_grower *grower);
/* The files that grew most, in order. Returns how many there are. */
size_t pl_ledger_files(const struct pl_ledger *ledger, const struct pl_grower *grower,
                       const struct pl_followed_file **files, size_t capacity);

/* The writer has dirtied a few more megabytes, perhaps on this device. */
void pl_ledger_note_pacing(struct pl_ledger *ledger, dev_t device,
                           const struct pl_write_author *writer);
