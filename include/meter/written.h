/* The inodes that the probes have asked to have read again: those written lately, until their last
 * write must have been seen, and unlinked ones, until they are freed. Not thread-safe. */
#pragma once

#include "meter/probes.h"

struct pl_written_files {
    struct pl_probes *probes;
    struct ring_buffer *queue;
    struct pl_written_file *table;
    int64_t unlinked_due_ns;
    int64_t now_ns;
};

int pl_written_files_init(struct pl_written_files *files, struct pl_probes *probes);
void pl_written_files_done(struct pl_written_files *files);
/* Readable when the probes have queued an inode. */
int pl_written_files_fd(const struct pl_written_files *files);

struct pl_settling {
    bool has_more; /* another round is needed soon */
    bool unlinked_changed;
};

struct pl_settling pl_written_files_settle(struct pl_written_files *files);

/* Appends a scope's unlinked inodes to an array of PL_APPEND's. Short of memory, it leaves some
 * out.
 */
void pl_written_files_list_unlinked(const struct pl_written_files *files, uint32_t scope_id,
                                    struct pl_look **looks, size_t *count);
