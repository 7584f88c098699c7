/* Files that are unlinked but still open or mapped, as /proc shows them. */
#pragma once

#include <sys/stat.h>

#include "meter/meter.h"

struct pl_file_id {
    uint64_t device;
    uint64_t inode;
};

struct pl_deleted_file {
    struct pl_file_id id;
    struct pl_process holder;
    char handle[64];              /* the link in /proc that leads to it */
    char *path;                   /* the name that it had, as its holder sees it */
    struct pl_file_id *ancestors; /* on the same mount, nearest first */
    size_t ancestor_count;
    uint32_t scope_id; /* where the probes have it, or 0 */
};

struct pl_deleted_files {
    struct pl_deleted_file *items;
    size_t count;
};

void pl_deleted_files_done(struct pl_deleted_files *files);

/* Reading /proc can block for good, on a process that is stuck with its memory map locked. So each
 * search has a thread of its own, and one that stops is left behind. The next passes that process
 * over. */
struct pl_proc_search;

int pl_proc_search_new(struct pl_proc_search **ret);
void pl_proc_search_free(struct pl_proc_search *search);
/* Starts a search if none is running. Returns true, with the files and the CPU time that they took,
 * once it has ended. */
bool pl_proc_search_poll(struct pl_proc_search *search, struct pl_deleted_files *ret,
                         int64_t *ret_cost_ns);

/* An O_PATH descriptor, or -errno. Its holder's descriptor, and its inode's number, may be another
 * file's by now: that gives -ESTALE. */
int pl_deleted_file_open(const struct pl_deleted_file *file);

/* Whether the file's last name was in the scope whose root is `root`. */
bool pl_deleted_file_was_in(const struct pl_deleted_file *file, const struct pl_scope_spec *spec,
                            uint32_t scope_id, struct pl_file_id root);

struct pl_file_id pl_file_id_of(const struct statx *status);
