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
/* Finds what the call asks of `request->file`. Returns whether it could. */
int request_recall(struct request *request);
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
    return (file->f_flags & O_APPEND || call_flags & CALL_APPENDS) &&
                   !(call_flags & CALL_DOES_NOT_APPEND)
               ? REQUEST_APPENDS
               : 0;
}

__attribute__((unused)) static __noinline void read_sendfile(struct request *request,
                                                             struct pt_regs *registers)
{
    struct file *source = file_of_descriptor((__u32)syscall_argument(registers, 1));
    const void *offset = (void *)syscall_argument(registers, 2);

    request->kind = REQUEST_SEND;
    request->source = (__u64)source;
    request->source_offset = (__u64)BPF_CORE_READ(source, f_pos);
    request->length = syscall_argument(registers, 3);
    if (offset && bpf_probe_read_user(&request->source_offset, sizeof(__u64), offset) < 0)
        request->length = 0;
}

/* For the calls that are too common for a note. They name the file in their first argument, which
 * is for the caller to check. Returns whether the task is in one. */
static __always_inline bool request_from_registers(struct request *request, struct file *file,
                                                   struct pt_regs *registers)
{
    enum syscall_number number = syscall_number(registers);
    __s64 offset = -1;
    __u64 flags = number == SYSCALL_PWRITEV2 ? syscall_argument(registers, 5) : 0;

    if (number == SYSCALL_PWRITE || number == SYSCALL_PWRITEV || number == SYSCALL_PWRITEV2)
        offset = (__s64)syscall_argument(registers, 3);
    else if (number != SYSCALL_WRITE && number != SYSCALL_WRITEV && number != SYSCALL_SENDFILE)
        return false;

    bool is_plain = number == SYSCALL_WRITE || number == SYSCALL_PWRITE;
    request->kind = is_plain ? REQUEST_WRITE : REQUEST_VECTOR;
    request->offset = (__u64)(offset < 0 ? file->f_pos : offset);
    request->source = syscall_argument(registers, 1);
    request->length = syscall_argument(registers, 2);
    request->flags = append_flag(file, flags);
    if (number == SYSCALL_SENDFILE)
        read_sendfile(request, registers);
    return true;
}
