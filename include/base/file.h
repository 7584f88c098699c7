#pragma once

#include <stddef.h>

/* Read to the end into a new NUL-terminated buffer. Past `max_size` they give -EFBIG.
 * `ret_size` may be NULL. */
int pl_file_read_fd(int fd, size_t max_size, char **ret, size_t *ret_size);
int pl_file_read(int dir_fd, const char *path, size_t max_size, char **ret, size_t *ret_size);

int pl_file_write_fd(int fd, const void *data, size_t size);
/* Writes to a file that exists, such as a cgroup's control file. */
int pl_file_write(int dir_fd, const char *path, const char *text);

/* openat2(2) with O_CLOEXEC and the given RESOLVE_* flags. Returns a descriptor or -errno. */
int pl_file_open(int dir_fd, const char *path, int flags, unsigned resolve);
