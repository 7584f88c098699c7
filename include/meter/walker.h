/* Walks a tree that its owner may be changing, or may have built to do harm: by descriptor, through
 * no symlink and no mount, at any depth with a few descriptors, and one step at a time. */
#pragma once

#include <stdbool.h>

#include "base/cleanup.h"

struct pl_walker;

enum pl_walk_event {
    PL_WALK_ENTERED, /* fd is a directory; the root comes first */
    PL_WALK_FILE,    /* name, in the directory fd, is not a directory */
    PL_WALK_LISTED,  /* all the children of the directory fd have been reported */
    PL_WALK_NOTHING, /* a step that had nothing to report */
    PL_WALK_STARVED, /* out of descriptors: close some, and the next step tries again */
    PL_WALK_END,
};

/* Valid until the next step. */
struct pl_walk_step {
    enum pl_walk_event event;
    int fd;
    const char *name;
    size_t depth; /* of the directory; 0 for the root */
};

/* With `flat`, subdirectories are passed over. */
int pl_walker_new(const char *root, bool flat, struct pl_walker **ret);
void pl_walker_free(struct pl_walker *walker);
PL_DEFINE_CLEANUP(struct pl_walker *, pl_walker_free)

/* What vanishes or cannot be read is left out, so a walk can miss files but does not fail. */
struct pl_walk_step pl_walker_next(struct pl_walker *walker);

/* The path of the last PL_WALK_FILE below the root, as a new string. A path too long to open has
 * its middle replaced by "...". */
char *pl_walker_path(const struct pl_walker *walker, const char *name);

/* Opens a name or a path below a directory by the walker's rules. Returns a descriptor or -errno.
 */
int pl_open_beneath(int dir_fd, const char *path, int flags);
