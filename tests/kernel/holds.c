#include "kernel/holds.h"

#include <linux/aio_abi.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "kernel/files.h"
#include "kernel/site.h"

static _Alignas(4096) char chunk[64 * PL_KIB];

/* Making a context takes long, so each process keeps one. */
static aio_context_t aio_context(void)
{
    static aio_context_t context;
    static pid_t owner;
    if (owner != getpid()) {
        context = 0;
        owner = getpid();
        assert_ok(syscall(SYS_io_setup, 8, &context));
    }
    return context;
}

static void write_by_aio(int fd, int64_t bytes)
{
    assert_ok(fcntl(fd, F_SETFL, O_DIRECT));
    for (int64_t offset = 0; offset < bytes; offset += sizeof(chunk)) {
        struct iocb request = { .aio_lio_opcode = IOCB_CMD_PWRITE,
                                .aio_fildes = fd,
                                .aio_buf = (uintptr_t)chunk,
                                .aio_nbytes = sizeof(chunk),
                                .aio_offset = offset };
        struct io_event done;
        assert_int_equal(syscall(SYS_io_submit, aio_context(), 1, &(struct iocb *){ &request }), 1);
        while (syscall(SYS_io_getevents, aio_context(), 1, 1, &done, NULL) != 1)
            assert_int_equal(errno, EINTR);
        assert_int_equal(done.res, sizeof(chunk));
    }
}

static void write_by_ring(int fd, int64_t bytes)
{
    struct io_uring ring;
    assert_ok(io_uring_queue_init(4, &ring, 0));
    for (int64_t offset = 0; offset < bytes; offset += sizeof(chunk)) {
        struct io_uring_cqe *done;
        io_uring_prep_write(io_uring_get_sqe(&ring), fd, chunk, sizeof(chunk), offset);
        assert_int_equal(io_uring_submit(&ring), 1);
        while (io_uring_wait_cqe(&ring, &done) == -EINTR)
            continue;
        assert_int_equal(done->res, sizeof(chunk));
        io_uring_cqe_seen(&ring, done);
    }
    io_uring_queue_exit(&ring);
}

static void write_by_mapping(int fd, int64_t bytes)
{
    assert_ok(ftruncate(fd, bytes));
    void *pages = mmap(NULL, bytes, PROT_WRITE, MAP_SHARED, fd, 0);
    memset(pages, 1, bytes);
    assert_ok(munmap(pages, bytes));
}

void fill_file(int fd, int64_t bytes, enum filling filling)
{
    switch (filling) {
    case FILL_DIRECT:
        assert_ok(fcntl(fd, F_SETFL, O_DIRECT));
        return write_at(fd, 0, bytes);
    case FILL_AIO:
        return write_by_aio(fd, bytes);
    case FILL_IO_URING:
        return write_by_ring(fd, bytes);
    case FILL_MAPPED:
        return write_by_mapping(fd, bytes);
    case FILL_FALLOCATE_AND_AIO:
        assert_ok(fallocate(fd, 0, 0, bytes));
        return write_by_aio(fd, sizeof(chunk));
    default:
        return write_at(fd, 0, bytes);
    }
}

union descriptor_message {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
};

/* Returns the socket at which the descriptor waits. */
static int send_away(int fd)
{
    union descriptor_message control = { { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
    struct msghdr message = { .msg_control = &control, .msg_controllen = sizeof(control) };
    int ends[2];
    memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
    assert_ok(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
    assert_ok(sendmsg(ends[0], &message, 0) | close(ends[0]));
    return ends[1];
}

static int receive(int socket_fd)
{
    union descriptor_message control;
    struct msghdr message = { .msg_control = &control, .msg_controllen = sizeof(control) };
    int fd;
    assert_ok(recvmsg(socket_fd, &message, 0));
    memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
    return fd;
}

void hold_file(struct file_hold *hold, int fd, enum holder holder)
{
    *hold = (struct file_hold){ .holder = holder, .fd = fd };
    if (holder == HOLD_BY_DESCRIPTOR)
        return;
    if (holder == HOLD_BY_MAPPING)
        hold->mapping = mmap(NULL, 4096, PROT_READ, MAP_SHARED, fd, 0);
    if (holder == HOLD_BY_SOCKET)
        hold->fd = send_away(fd);
    if (holder == HOLD_BY_RING)
        assert_ok(io_uring_queue_init(1, &hold->ring, 0)
                      ?: io_uring_register_files(&hold->ring, &fd, 1));
    assert_ok(close(fd));
}

void let_go_of_file(struct file_hold *hold)
{
    switch (hold->holder) {
    case HOLD_BY_MAPPING:
        assert_ok(munmap(hold->mapping, 4096));
        return;
    case HOLD_BY_RING:
        while (io_uring_unregister_files(&hold->ring) == -EINTR)
            continue;
        return io_uring_queue_exit(&hold->ring);
    case HOLD_BY_SOCKET:
        assert_ok(close(receive(hold->fd)));
        /* fall through */
    default:
        assert_ok(close(hold->fd));
    }
}
