/* The ways in which programs fill a file, and keep it once it has no name. */
#pragma once

#include <liburing.h>
#include <stdint.h>

enum filling {
    FILL_BUFFERED,
    FILL_DIRECT,
    FILL_AIO,
    FILL_IO_URING,
    FILL_MAPPED,
    FILL_FALLOCATE_AND_AIO,
    FILL_COUNT,
};

/* The file must be empty, and `bytes` a multiple of 64 KiB. All I/O has ended when this returns. */
void fill_file(int fd, int64_t bytes, enum filling filling);

enum holder {
    HOLD_BY_DESCRIPTOR,
    HOLD_BY_MAPPING,
    HOLDERS_IN_PROC,
    HOLD_BY_SOCKET = HOLDERS_IN_PROC,
    HOLD_BY_RING,
    HOLDER_COUNT,
};

struct file_hold {
    enum holder holder;
    int fd; /* the file, or the socket in whose queue it is */
    void *mapping;
    struct io_uring ring;
};

/* Takes the descriptor. */
void hold_file(struct file_hold *hold, int fd, enum holder holder);
void let_go_of_file(struct file_hold *hold);
