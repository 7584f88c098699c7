/* Small file operations that must succeed, relative to the working directory. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* Creates the file, or opens it as it is. */
int open_file(const char *name);
void write_at(int fd, off_t offset, int64_t bytes);
void append(int fd, int64_t bytes);
void make_file(const char *name, int64_t bytes);
/* prefix0, prefix1 and so on. */
void make_files(const char *prefix, int count, int64_t bytes);

/* Keeps the descriptor open until the test ends, and returns it. */
int hold(int fd);
void release_held_files(void);

int64_t available_bytes(const char *path);

/* Unlike drop_caches, these touch no other filesystem. The second also evicts the inodes of the
 * regular files below a directory, which must not be an overlay's. */
void drop_cached_names(const char *path_on_filesystem);
void drop_cached_files(const char *directory);
