/* What the current call asks of a file. The hook that can refuse it is told only the file, so the
 * rest comes from the task's registers or, for rarer calls, from a note taken on the way there. */
#pragma once

#include "blocks.h"
#include "syscall.h"

#include <linux/falloc.h>

/* What `source` is depends on the kind. */
enum request_kind {
    REQUEST_NONE,
    REQUEST_WRITE,    /* a buffer in the task's memory, or 0 */
    REQUEST_VECTOR,   /* an array of those, and `length` is their number */
    REQUEST_RING,     /* io_uring's request, which has all the rest */
    REQUEST_SPLICE,   /* a pipe's file */
    REQUEST_SEND,     /* a file, whose holes are filled in */
    REQUEST_COPY,     /* a file, which is cloned if it can be, and otherwise sent */
    REQUEST_CLONE,    /* a file, whose holes are kept: a reflink, or an overlay's copy-up */
    REQUEST_ALLOCATE, /* fallocate's mode */
    REQUEST_RESIZE,   /* nothing; `offset` is the new size */
};

enum request_flags {
    REQUEST_APPENDS = 1 << 0,
    /* It may fail or fall short by itself. That is enough to refuse it, but not to kill for it. */
    REQUEST_DOUBTFUL = 1 << 1,
};

struct request {
    __u64 file;
    __u64 offset;
    __u64 length;
    __u64 source;
    __u64 source_offset;
    __u64 last_byte; /* its address in the task's memory, if known */
    __u32 kind;
    __u32 flags;
};

/* Keeps a request for the hook that the call is about to reach. */
int request_note(const struct request *request);
/* Finds what the call asks of `request->file`. Returns whether it could. For the upper file of an
 * overlay, `file` may then be the overlay's own. */
int request_find(struct request *request);
/* Turns a vector or a ring's request into a write, whose length is the most that it can add. */
int request_flatten(struct request *request);
/* Then works out the range that it will really write. */
int request_resolve(struct request *request);

/* The RWF_ flags, which a kiocb has too. */
#define CALL_APPENDS 0x10
#define CALL_DOES_NOT_APPEND 0x20
#define O_APPEND 02000

static __always_inline __u32 append_flag(struct file *file, __u64 call_flags)
{
    bool appends = BPF_CORE_READ(file, f_flags) & O_APPEND || call_flags & CALL_APPENDS;
    return appends && !(call_flags & CALL_DOES_NOT_APPEND) ? REQUEST_APPENDS : 0;
}

static __always_inline bool is_plain_write(enum syscall_number number)
{
    return number == SYSCALL_WRITE || number == SYSCALL_PWRITE;
}
