/* Files that are unlinked but still open or mapped, as /proc shows them. */
#pragma once

#include <sys/stat.h>

#include "meter/meter.h"

struct pl_file_id {
    uint64_t device;
    uint64_t inode;
};

struct pl_held_file {
    struct pl_file_id id;
    struct pl_process holder;
    char handle[64];              /* the link in /proc that leads to it */
    char *path;                   /* the name that it had, as its holder sees it */
    struct pl_file_id *ancestors; /* on the same mount, nearest first */
    size_t ancestor_count;
};

struct pl_held_files {
    struct pl_held_file *items;
    size_t count;
};

void pl_held_files_done(struct pl_held_files *files);

struct pl_held_search;

int pl_held_search_new(struct pl_held_search **ret);
void pl_held_search_free(struct pl_held_search *search);
/* Does about a millisecond of work. Returns true, with the files, when the search has ended. */
bool pl_held_search_step(struct pl_held_search *search, struct pl_held_files *ret);

/* Whether the file's last name was in the scope whose root is `root`. */
bool pl_held_file_was_in(const struct pl_held_file *file, const struct pl_scope_spec *spec,
                         struct pl_file_id root);

struct pl_file_id pl_file_id_of(const struct statx *status);
