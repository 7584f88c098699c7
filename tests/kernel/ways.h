/* Every call by which a program can add to a file. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define WAY_BYTES_MAX (16 << 20)

struct way {
    const char *name;
    /* Asks for `bytes` at `offset` in one call, and returns its result or -errno. Both are
     * multiples of 4 KiB, and the file's position is `offset`. */
    int64_t (*call)(int fd, int64_t offset, int64_t bytes);
    bool clones;
    bool leaves_size;
    bool is_piped; /* a call takes 1 MiB at most */
};

extern const struct way ways[];
extern const size_t way_count;

/* What the ways that copy take their bytes from: a file on the scope's filesystem, and for clones
 * on its mount. */
void open_source(const char *path);
int64_t add_by(const struct way *way, int fd, int64_t offset, int64_t bytes);
