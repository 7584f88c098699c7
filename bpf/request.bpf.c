#include "request.h"

#include "runs.h"

#define SEGMENTS_MAX 1024
#define PIPE_BUFFERS_MAX 256
#define MAX_RW_COUNT 0x7ffff000
#define RLIMIT_FSIZE 1
#define SECTOR_MASK 511
#define FALLOC_FL_TAKES_NOTHING                                                                    \
    (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_COLLAPSE_RANGE | FALLOC_FL_INSERT_RANGE)
#if defined(__TARGET_ARCH_arm64)
#define O_DIRECT 0200000
#else
#define O_DIRECT 040000
#endif

struct segment {
    __u64 base;
    __u64 length;
};

/* Nothing marks the end of a call, so a note holds while the task's registers are the same. */
struct note {
    struct request request;
    __u64 registers_digest;
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct note);
} own_notes SEC(".maps");

static __always_inline __u64 digest_registers(void)
{
    struct pt_regs *registers = syscall_registers();
    return registers ? syscall_digest(registers, true) : 0;
}

__noinline int request_note(const struct request *request)
{
    struct note *note = bpf_task_storage_get(&own_notes, bpf_get_current_task_btf(), NULL,
                                             BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (note && request) {
        note->request = *request;
        note->registers_digest = digest_registers();
    }
    return 0;
}

static __always_inline bool recall(struct request *request)
{
    struct note *note = bpf_task_storage_get(&own_notes, bpf_get_current_task_btf(), NULL, 0);
    if (!note || note->request.file != request->file ||
        note->registers_digest != digest_registers())
        return false;
    *request = note->request;
    return true;
}

static __always_inline void read_sendfile(struct request *request, struct pt_regs *registers)
{
    struct file *source = file_of_descriptor((__u32)syscall_argument(registers, 1));
    const void *offset = (void *)syscall_argument(registers, 2);

    request->kind = REQUEST_SEND;
    request->source = (__u64)source;
    request->source_offset = (__u64)BPF_CORE_READ(source, f_pos);
    request->length = syscall_argument(registers, 3);
    if (offset && bpf_probe_read_user(&request->source_offset, sizeof(__u64), offset) < 0)
        request->length = 0;
    /* The kernel refuses that by itself, but only after the hook. */
    if (request->flags & REQUEST_APPENDS)
        request->length = 0;
}

/* The calls that are too common for a note all name their file in the first argument. */
__noinline int request_find(struct request *request)
{
    struct pt_regs *registers = syscall_registers();
    if (!request || !registers)
        return false;
    enum syscall_number number = syscall_number(registers, true);
    bool has_offset =
        number == SYSCALL_PWRITE || number == SYSCALL_PWRITEV || number == SYSCALL_PWRITEV2;
    if (!has_offset && number != SYSCALL_WRITE && number != SYSCALL_WRITEV &&
        number != SYSCALL_SENDFILE)
        return recall(request);

    struct file *hooked = (struct file *)request->file;
    struct file *file = file_of_descriptor((__u32)syscall_argument(registers, 0));
    if (file != hooked &&
        real_inode(BPF_CORE_READ(file, f_inode)) != BPF_CORE_READ(hooked, f_inode))
        return false;

    __s64 offset = has_offset ? (__s64)syscall_argument(registers, 3) : -1;
    request->kind = is_plain_write(number) ? REQUEST_WRITE : REQUEST_VECTOR;
    request->file = (__u64)file;
    request->offset = (__u64)(offset < 0 ? BPF_CORE_READ(file, f_pos) : offset);
    request->source = syscall_argument(registers, 1);
    request->length = syscall_argument(registers, 2);
    request->flags =
        append_flag(file, number == SYSCALL_PWRITEV2 ? syscall_argument(registers, 5) : 0);
    if (number == SYSCALL_SENDFILE)
        read_sendfile(request, registers);
    return true;
}

/* ---- Flattening ---- */

__noinline int request_add_segment(struct request *request, __u32 index)
{
    struct segment segment;
    if (!request || bpf_probe_read_user(&segment, sizeof(segment),
                                        (struct segment *)request->source + index) < 0)
        return false;
    request->length += smaller(segment.length, MAX_RW_COUNT);
    if (segment.length)
        request->last_byte = segment.base + segment.length - 1;
    return true;
}

__noinline int request_add_segments(struct request *request, __u64 count)
{
    if (!request)
        return 0;
    request->length = 0;
    for (__u32 i = 0; i < SEGMENTS_MAX && i < count && request_add_segment(request, i); i++)
        continue;
    return 0;
}

/* By the time of the hook, io_uring has put the length where the result will go. It has also
 * copied any vector, so the task's own is believed only if it still adds up to that. */
static __always_inline void read_ring_request(struct request *request)
{
    struct io_kiocb *ring_request = (struct io_kiocb *)request->source;
    struct io_rw *arguments = (struct io_rw *)request->source;
    struct kiocb *io = (struct kiocb *)request->source;

    if (!bpf_core_field_exists(ring_request->cqe) ||
        (__u64)BPF_CORE_READ(io, ki_filp) != request->file)
        return;
    __u32 length = (__u32)BPF_CORE_READ(ring_request, cqe.res);
    __u32 asked = BPF_CORE_READ(arguments, len);
    request->offset = (__u64)BPF_CORE_READ(io, ki_pos);
    request->flags = BPF_CORE_READ(io, ki_flags) & CALL_APPENDS ? REQUEST_APPENDS : 0;
    request->source = BPF_CORE_READ(arguments, addr);

    if (asked == length)
        request->last_byte = request->source + length - 1;
    else
        request_add_segments(request, asked);
    if (asked != length && request->length != length)
        request->last_byte = 0;
    request->length = length;
}

__noinline int request_flatten(struct request *request)
{
    if (!request)
        return 0;
    if (request->kind == REQUEST_WRITE)
        request->last_byte = request->source + request->length - 1;
    else if (request->kind == REQUEST_VECTOR)
        request_add_segments(request, request->length);
    else if (request->kind == REQUEST_RING)
        read_ring_request(request);
    else
        return 0;
    request->kind = REQUEST_WRITE;
    return 0;
}

/* ---- Resolving ---- */

__noinline int request_pipe_buffer_bytes(__u64 pipe_address, __u32 index)
{
    struct pipe_inode_info *pipe = (struct pipe_inode_info *)pipe_address;
    __u64 slot = (BPF_CORE_READ(pipe, tail) + index) & (BPF_CORE_READ(pipe, ring_size) - 1);
    struct pipe_buffer *buffer =
        (void *)((char *)BPF_CORE_READ(pipe, bufs) + slot * bpf_core_type_size(struct pipe_buffer));
    return (int)BPF_CORE_READ(buffer, len);
}

/* A call that waits for its source is taken to write one byte. */
static __always_inline void resolve_stream(struct request *request, __u64 ready_bytes)
{
    if (!ready_bytes)
        request->flags |= REQUEST_DOUBTFUL;
    request->length = smaller(request->length, larger(ready_bytes, 1));
}

static __always_inline __u64 bytes_in_pipe(struct file *file)
{
    struct pipe_inode_info *pipe = BPF_CORE_READ(file, private_data);
    __u32 count = BPF_CORE_READ(pipe, head) - BPF_CORE_READ(pipe, tail);
    __u64 bytes = 0;
    for (__u32 i = 0; i < PIPE_BUFFERS_MAX && i < count; i++)
        bytes += (__u32)request_pipe_buffer_bytes((__u64)pipe, i);
    return bytes;
}

static __always_inline bool is_at_its_end(struct file *file)
{
    struct pipe_inode_info *pipe = BPF_CORE_READ(file, private_data);
    return !BPF_CORE_READ(pipe, writers) && BPF_CORE_READ(pipe, head) == BPF_CORE_READ(pipe, tail);
}

/* From here on, `source` is the inode. */
static __always_inline void resolve_source(struct request *request, struct inode *inode)
{
    struct file *file = (struct file *)request->source;
    struct inode *source = BPF_CORE_READ(file, f_inode);
    __u16 type = BPF_CORE_READ(source, i_mode) & S_IFMT;
    request->source = (__u64)source;

    if (type == S_IFIFO && is_at_its_end(file))
        request->length = 0;
    if (type != S_IFREG) {
        resolve_stream(request, type == S_IFIFO ? bytes_in_pipe(file) : 0);
        return;
    }
    __u64 size = (__u64)BPF_CORE_READ(source, i_size);
    request->length = smaller(request->length, without(size, request->source_offset));
    if (request->kind == REQUEST_COPY && filesystem_traits((__u64)inode) & CAN_CLONE &&
        BPF_CORE_READ(source, i_sb) == BPF_CORE_READ(inode, i_sb))
        request->kind = REQUEST_CLONE;
}

static __always_inline void resolve_allocation(struct request *request, struct inode *inode)
{
    if (request->source & FALLOC_FL_TAKES_NOTHING ||
        !(filesystem_traits((__u64)inode) & CAN_ALLOCATE))
        request->length = 0;
    if (request->source & ~(__u64)(FALLOC_FL_KEEP_SIZE | FALLOC_FL_ZERO_RANGE))
        request->flags |= REQUEST_DOUBTFUL;
}

/* A write falls short if its buffer is not all there, and a direct one fails if it is askew. */
static __always_inline void resolve_write(struct request *request, struct file *file)
{
    __u8 byte;
    bool is_askew = BPF_CORE_READ(file, f_flags) & O_DIRECT &&
                    (request->offset | request->length | (request->last_byte + 1)) & SECTOR_MASK;
    if (is_askew || bpf_probe_read_user(&byte, sizeof(byte), (void *)request->last_byte) < 0)
        request->flags |= REQUEST_DOUBTFUL;
}

/* Past the largest size that the file may have, fallocate fails whole and the rest stop short. */
static __always_inline void stop_at_largest_size(struct request *request, struct inode *inode)
{
    struct task_struct *task = current_task();
    bool allocates = request->kind == REQUEST_ALLOCATE;
    __u64 largest = (__u64)BPF_CORE_READ(inode, i_sb, s_maxbytes);
    if (!allocates || !(request->source & FALLOC_FL_KEEP_SIZE))
        largest = smaller(largest, BPF_CORE_READ(task, signal, rlim[RLIMIT_FSIZE].rlim_cur));

    __u64 room = without(largest, request->offset);
    if (request->length > room)
        request->length = allocates ? 0 : room;
}

__noinline int request_resolve(struct request *request)
{
    if (!request)
        return 0;
    struct file *file = (struct file *)request->file;
    struct inode *inode = real_inode(BPF_CORE_READ(file, f_inode));

    if (request->flags & REQUEST_APPENDS)
        request->offset = (__u64)BPF_CORE_READ(inode, i_size);
    if (request->kind == REQUEST_ALLOCATE)
        resolve_allocation(request, inode);
    else if (request->kind == REQUEST_WRITE)
        resolve_write(request, file);
    else
        resolve_source(request, inode);

    if (request->kind != REQUEST_ALLOCATE && request->kind != REQUEST_CLONE)
        request->length = smaller(request->length, MAX_RW_COUNT);
    stop_at_largest_size(request, inode);
    return 0;
}
