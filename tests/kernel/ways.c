#include "kernel/ways.h"

#include <liburing.h>
#include <linux/aio_abi.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "kernel/files.h"
#include "kernel/site.h"

static _Alignas(4096) char data[WAY_BYTES_MAX];
static int source;

#define HALVES(bytes)                                                                              \
    ((struct iovec[]){ { data, (bytes) / 8192 * 4096 }, { data, (bytes) - (bytes) / 8192 * 4096 } })

void open_source(const char *path)
{
    source = hold(open(path, O_RDONLY | O_CLOEXEC));
}

static int64_t result_of(int64_t result)
{
    return result < 0 ? -errno : result;
}

static int64_t by_write(int fd, int64_t offset, int64_t bytes)
{
    return result_of(write(fd, data, bytes));
}

static int64_t by_pwrite(int fd, int64_t offset, int64_t bytes)
{
    lseek(fd, 0, SEEK_SET);
    return result_of(pwrite(fd, data, bytes, offset));
}

static int64_t with_flags(int flags, int fd, int64_t offset, int64_t bytes)
{
    assert_ok(fcntl(fd, F_SETFL, flags));
    int64_t result = by_pwrite(fd, offset, bytes);
    assert_ok(fcntl(fd, F_SETFL, 0));
    return result;
}

static int64_t by_appending(int fd, int64_t offset, int64_t bytes)
{
    return with_flags(offset == lseek(fd, 0, SEEK_END) ? O_APPEND : 0, fd,
                      offset == lseek(fd, 0, SEEK_END) ? 0 : offset, bytes);
}

static int64_t by_direct_io(int fd, int64_t offset, int64_t bytes)
{
    return with_flags(O_DIRECT, fd, offset, bytes);
}

static int64_t by_writev(int fd, int64_t offset, int64_t bytes)
{
    return result_of(writev(fd, HALVES(bytes), 2));
}

static int64_t by_pwritev(int fd, int64_t offset, int64_t bytes)
{
    lseek(fd, 0, SEEK_SET);
    return result_of(pwritev(fd, HALVES(bytes), 2, offset));
}

static int64_t by_pwritev2(int fd, int64_t offset, int64_t bytes)
{
    struct statfs filesystem;
    assert_ok(fstatfs(fd, &filesystem));
    /* Older overlays drop the flag. */
    bool appends = offset == lseek(fd, 0, SEEK_END) && filesystem.f_type != OVERLAYFS_SUPER_MAGIC;
    return result_of(
        pwritev2(fd, HALVES(bytes), 2, appends ? 0 : offset, appends ? RWF_APPEND : 0));
}

static int64_t submit_aio(struct iocb request)
{
    static aio_context_t context;
    struct io_event done;
    if (!context)
        assert_ok(syscall(SYS_io_setup, 1, &context));
    if (syscall(SYS_io_submit, context, 1, &(struct iocb *){ &request }) < 0)
        return -errno;
    while (syscall(SYS_io_getevents, context, 1, 1, &done, NULL) != 1)
        assert_int_equal(errno, EINTR);
    return done.res;
}

static int64_t by_aio(int fd, int64_t offset, int64_t bytes)
{
    assert_ok(fcntl(fd, F_SETFL, O_DIRECT));
    int64_t result = submit_aio((struct iocb){ .aio_lio_opcode = IOCB_CMD_PWRITE,
                                               .aio_fildes = fd,
                                               .aio_buf = (uintptr_t)data,
                                               .aio_nbytes = bytes,
                                               .aio_offset = offset });
    assert_ok(fcntl(fd, F_SETFL, 0));
    return result;
}

static int64_t by_aio_vector(int fd, int64_t offset, int64_t bytes)
{
    return submit_aio((struct iocb){ .aio_lio_opcode = IOCB_CMD_PWRITEV,
                                     .aio_fildes = fd,
                                     .aio_buf = (uintptr_t)HALVES(bytes),
                                     .aio_nbytes = 2,
                                     .aio_offset = offset });
}

static struct io_uring ring;

static struct io_uring_sqe *ring_entry(void)
{
    if (!ring.ring_fd)
        assert_ok(io_uring_queue_init(1, &ring, 0));
    return io_uring_get_sqe(&ring);
}

static int64_t submit_ring(void)
{
    struct io_uring_cqe *done;
    assert_int_equal(io_uring_submit(&ring), 1);
    while (io_uring_wait_cqe(&ring, &done) == -EINTR)
        continue;
    int64_t result = done->res;
    io_uring_cqe_seen(&ring, done);
    return result;
}

static int64_t by_ring(int fd, int64_t offset, int64_t bytes)
{
    io_uring_prep_write(ring_entry(), fd, data, bytes, offset);
    return submit_ring();
}

static int64_t by_ring_worker(int fd, int64_t offset, int64_t bytes)
{
    struct io_uring_sqe *entry = ring_entry();
    struct iovec *halves = HALVES(bytes);
    io_uring_prep_writev(entry, fd, halves, 2, -1);
    entry->flags |= IOSQE_ASYNC;
    return submit_ring();
}

static int64_t by_ring_fallocate(int fd, int64_t offset, int64_t bytes)
{
    io_uring_prep_fallocate(ring_entry(), fd, 0, offset, bytes);
    return submit_ring() ?: bytes;
}

static int64_t by_fallocate(int fd, int64_t offset, int64_t bytes)
{
    return result_of(fallocate(fd, 0, offset, bytes)) ?: bytes;
}

static int64_t by_keeping_size(int fd, int64_t offset, int64_t bytes)
{
    return result_of(fallocate(fd, FALLOC_FL_KEEP_SIZE, offset, bytes)) ?: bytes;
}

/* As cp and Go do, these two ask for more than the source has left. */
static int64_t by_copy_file_range(int fd, int64_t offset, int64_t bytes)
{
    off_t from = WAY_BYTES_MAX - bytes;
    return result_of(copy_file_range(source, &from, fd, NULL, PL_GIB, 0));
}

static int64_t by_sendfile(int fd, int64_t offset, int64_t bytes)
{
    off_t from = WAY_BYTES_MAX - bytes;
    return result_of(sendfile(fd, source, &from, PL_GIB));
}

static int64_t by_splice(int fd, int64_t offset, int64_t bytes)
{
    int ends[2];
    bytes = pl_min(bytes, PL_MIB);
    assert_ok(pipe(ends) | fcntl(ends[1], F_SETPIPE_SZ, PL_MIB) >> 31);
    assert_int_equal(write(ends[1], data, bytes), bytes);
    int64_t result = result_of(splice(ends[0], NULL, fd, &offset, PL_GIB, 0));
    assert_ok(close(ends[0]) | close(ends[1]));
    return result;
}

static int64_t by_reflink(int fd, int64_t offset, int64_t bytes)
{
    struct file_clone_range range = { source, WAY_BYTES_MAX - bytes, 0, offset };
    return result_of(ioctl(fd, FICLONERANGE, &range)) ?: bytes;
}

const struct way ways[] = {
    { "write", by_write },
    { "pwrite", by_pwrite },
    { "O_APPEND", by_appending },
    { "O_DIRECT", by_direct_io },
    { "writev", by_writev },
    { "pwritev", by_pwritev },
    { "pwritev2", by_pwritev2 },
    { "AIO", by_aio },
    { "AIO's vector", by_aio_vector },
    { "io_uring", by_ring },
    { "io_uring's worker", by_ring_worker },
    { "io_uring's fallocate", by_ring_fallocate },
    { "fallocate", by_fallocate },
    { "fallocate --keep-size", by_keeping_size, .leaves_size = true },
    { "copy_file_range", by_copy_file_range },
    { "sendfile", by_sendfile },
    { "splice", by_splice, .is_piped = true },
    { "reflink", by_reflink, .clones = true },
};
const size_t way_count = PL_COUNT(ways);

int64_t add_by(const struct way *way, int fd, int64_t offset, int64_t bytes)
{
    /* A buffer that was never touched leaves the hooks in doubt. */
    memset(data, 1, bytes);
    assert_int_equal(lseek(fd, offset, SEEK_SET), offset);
    return way->call(fd, offset, bytes);
}
