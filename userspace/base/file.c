#include "base/file.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/cleanup.h"

#define FIRST_CAPACITY 4096

int pl_file_read_fd(int fd, size_t max_size, char **ret, size_t *ret_size)
{
    PL_AUTO(pl_freep) char *data = NULL;
    size_t size = 0, capacity = 0;

    for (;;) {
        if (size == capacity) {
            capacity = capacity ? 2 * capacity : FIRST_CAPACITY;
            char *grown = realloc(data, capacity + 1);
            if (!grown)
                return -ENOMEM;
            data = grown;
        }
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, data + size, capacity - size));
        if (got < 0)
            return -errno;
        if (got == 0)
            break;
        size += (size_t)got;
        if (size > max_size)
            return -EFBIG;
    }
    data[size] = '\0';
    *ret = PL_MOVE(data);
    if (ret_size)
        *ret_size = size;
    return 0;
}

int pl_file_read(int dir_fd, const char *path, size_t max_size, char **ret, size_t *ret_size)
{
    PL_AUTO(pl_closep) int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? -errno : pl_file_read_fd(fd, max_size, ret, ret_size);
}

int pl_file_write_fd(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t wrote = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));
        if (wrote < 0)
            return -errno;
        done += (size_t)wrote;
    }
    return 0;
}

int pl_file_write(int dir_fd, const char *path, const char *text)
{
    PL_AUTO(pl_closep) int fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -errno : pl_file_write_fd(fd, text, strlen(text));
}

int pl_file_open(int dir_fd, const char *path, int flags, unsigned resolve)
{
    struct open_how how = { .flags = (unsigned)(flags | O_CLOEXEC), .resolve = resolve };
    long fd = syscall(SYS_openat2, dir_fd, path, &how, sizeof(how));
    return fd < 0 ? -errno : (int)fd;
}
