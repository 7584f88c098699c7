#include "kernel/files.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/number.h"
#include "kernel/site.h"

static int held[16];
static size_t held_count;

int open_file(const char *name)
{
    int fd = open(name, O_RDWR | O_CREAT | O_CLOEXEC, 0644);
    assert_return_code(fd, errno);
    return fd;
}

void write_at(int fd, off_t offset, int64_t bytes)
{
    static _Alignas(4096) char data[256 * PL_KIB];
    for (int64_t done = 0; done < bytes;) {
        ssize_t wrote = pwrite(fd, data, pl_min(bytes - done, sizeof(data)), offset + done);
        assert_return_code(wrote, errno);
        done += wrote;
    }
}

void append(int fd, int64_t bytes)
{
    write_at(fd, lseek(fd, 0, SEEK_END), bytes);
}

void make_file(const char *name, int64_t bytes)
{
    int fd = open_file(name);
    append(fd, bytes);
    close(fd);
}

void make_files(const char *prefix, int count, int64_t bytes)
{
    for (int i = 0; i < count; i++) {
        char name[PATH_MAX];
        snprintf(name, sizeof(name), "%s%d", prefix, i);
        make_file(name, bytes);
    }
}

int hold(int fd)
{
    assert_return_code(fd, errno);
    assert_true(held_count < PL_COUNT(held));
    return held[held_count++] = fd;
}

void release_held_files(void)
{
    while (held_count > 0)
        close(held[--held_count]);
}

int64_t available_bytes(const char *path)
{
    struct statfs status;
    assert_ok(statfs(path, &status));
    return (int64_t)status.f_bavail * status.f_bsize;
}

void drop_cached_names(const char *path_on_filesystem)
{
    assert_ok(shell("sync -f %s && mount -o remount \"$(stat -c %%m %s)\"", path_on_filesystem,
                    path_on_filesystem));
}

void drop_cached_files(const char *directory)
{
    /* A change of the DAX flag makes an inode go at its last close, on any device. */
    drop_cached_names(directory);
    shell("for change in +x -x; do find %s -type f -exec chattr -f $change {} +; done 2>/dev/null",
          directory);
}
