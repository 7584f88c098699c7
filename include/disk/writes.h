/* The probes that see who writes to which file. */
#pragma once

#include <sys/types.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "disk/abi.h"
#include "meter/meter.h"

enum pl_grower_kind {
    PL_GROWER_POD,
    PL_GROWER_UNIT,
    PL_GROWER_PROCESS,
};

struct pl_write_author {
    enum pl_grower_kind kind;
    char name[PL_CGROUP_NAME_BYTES]; /* a pod's UID on the node, a systemd unit or a command */
    struct pl_process process;
};

/* Enough for a file handle, which outlasts renames and opens no later file of the same number. */
struct pl_inode_id {
    dev_t device;
    uint64_t inode;
    uint64_t generation;
};

struct pl_write {
    struct pl_inode_id file;
    struct pl_write_author writer;
    int64_t bytes;  /* the file held no more than this at the time */
    int64_t weight; /* how many files it stands for, where a writer makes too many to follow */
    bool paced;     /* the writer has dirtied a few more megabytes, of this file or of others */
};

struct pl_writes {
    struct pl_writes_bpf *probes;
    struct ring_buffer *events;
    void (*take)(const struct pl_write *write, void *context); /* during a collection */
    void *context;
};

/* Once it returns, CAP_SYS_ADMIN can go. */
int pl_writes_new(struct pl_writes **ret, struct pl_error *error);
void pl_writes_free(struct pl_writes *writes);
PL_DEFINE_CLEANUP(struct pl_writes *, pl_writes_free)

/* Replaces the devices whose files are reported. */
void pl_writes_watch(struct pl_writes *writes, const dev_t *devices, size_t count);
/* Passes on what was seen since the last call. Call it about once a second. */
void pl_writes_collect(struct pl_writes *writes, void (*take)(const struct pl_write *, void *),
                       void *context);
/* How many events have found the ring full. */
int64_t pl_writes_lost(const struct pl_writes *writes);

/* Who a process stands for, by its cgroup. */
struct pl_write_author pl_write_author_of(const struct pl_cgroup_names *cgroup,
                                          struct pl_process process);
