#pragma once

#include <stddef.h>
#include <sys/types.h>

/* One line of /proc/PID/mountinfo. Its octal escapes are undone. */
struct pl_mount {
    dev_t device;
    const char *root; /* the directory of the filesystem that is mounted */
    const char *point;
    const char *type;
    const char *options; /* the superblock's, still escaped: see pl_mount_option() */
};

struct pl_mounts {
    struct pl_mount *items;
    size_t count;
    struct libmnt_table *table; /* holds the strings */
};

/* Lines that do not parse are left out: the kernel's file is not a snapshot. */
int pl_mounts_parse(const char *text, struct pl_mounts *ret);
int pl_mounts_read(const char *path, struct pl_mounts *ret);
void pl_mounts_done(struct pl_mounts *mounts);

/* The topmost mount that holds an absolute, normalised path, or NULL. */
const struct pl_mount *pl_mounts_holding(const struct pl_mounts *mounts, const char *path);

/* The value of a superblock option, "" for one without a value, or -ENOENT. */
int pl_mount_option(const struct pl_mount *mount, const char *name, char **ret);

/* What follows `directory` in `path` ("" or "/..."), or NULL if the path lies elsewhere. */
const char *pl_path_below(const char *path, const char *directory);
