/* The programs that can make a call fail. They need trampolines, which some kernels refuse, so
 * userspace loads those named hook_ apart from the probes. Counting and the fence need none.
 *
 * They are fmod_ret programs on the security_ functions and not LSM programs, which attach and
 * never run unless `bpf` is among the kernel's active security modules. */
#include "measure.h"
#include "quota.h"
#include "runs.h"

#include <bpf/bpf_tracing.h>
#include <linux/aio_abi.h>

#define MAY_WRITE 2
/* Without a quota, a smaller write is left to the fence, which stops it about as soon. */
#define LARGE_WRITE_BYTES (128 << 10)

/* Also on an overlay, whose upper layer may be ours. */
static __always_inline bool may_be_ours(struct file *file)
{
    struct inode *inode = file->f_inode;
    __u64 magic = inode->i_sb->s_magic;
    return (inode->i_mode & S_IFMT) == S_IFREG &&
           (magic == filesystem_magic || magic == OVERLAYFS_SUPER_MAGIC);
}

static __noinline struct pl_inode_entry *entry_of_file(__u64 file_address)
{
    struct file *file = (struct file *)file_address;
    struct inode *inode = real_inode(BPF_CORE_READ(file, f_inode));
    if (BPF_CORE_READ(inode, i_sb, s_magic) != filesystem_magic)
        return NULL;

    struct pl_inode_entry *entry = entry_of(inode, false);
    if (entry)
        note_address(entry, (__u64)inode);
    return entry;
}

static __noinline struct pl_inode_entry *entry_of_descriptor(__u32 fd)
{
    return entry_of_file((__u64)file_of_descriptor(fd));
}

/* XFS does not show where an overlay makes the file for a copy-up, so it may have no entry yet. */
static __noinline void adopt_nameless(struct file *file)
{
    struct facts facts;
    identify(&facts, file->f_inode, true);
    if (!facts.links && !entry_for(&facts))
        adopt_touched(&facts);
}

/* ---- Refusing ---- */

static __always_inline int try_trial(struct file *file, struct pt_regs *registers)
{
    __u64 last_byte = syscall_argument(registers, 1) + syscall_argument(registers, 2) - 1;
    bool is_trial = file->f_inode->i_ino == globals.node.trial_inode &&
                    is_plain_write(syscall_number(registers, true)) &&
                    last_byte == globals.node.trial_last_byte;
    return is_trial ? -EDQUOT : 0;
}

/* Nearly every call ends here, so it reads only what the hook's own arguments lead to. A write
 * through an overlay comes again with the upper file. */
static __noinline bool needs_no_look(struct inode *inode, __u64 length)
{
    struct pl_inode_entry *entry =
        inode->i_sb->s_magic == filesystem_magic ? entry_of(inode, true) : NULL;
    return !entry || quota_covers(entry, length);
}

SEC("fmod_ret/security_file_permission")
int BPF_PROG(hook_write, struct file *file, int mask)
{
    struct pt_regs *registers = mask & MAY_WRITE ? syscall_registers() : NULL;
    if (!registers)
        return 0;
    if (globals.node.trial_inode)
        return try_trial(file, registers);
    __u64 length = syscall_argument(registers, 2);
    if (is_plain_write(syscall_number(registers, true)) &&
        ((!globals.node.quotas && length < LARGE_WRITE_BYTES) ||
         needs_no_look(file->f_inode, length)))
        return 0;

    struct request request = { .file = (__u64)file };
    if (!may_be_ours(file) || !request_find(&request))
        return 0;
    if (request.kind == REQUEST_CLONE)
        adopt_nameless(file);
    struct pl_inode_entry *entry = entry_of_file(request.file);
    if (!entry)
        return 0;
    request_flatten(&request);
    return quota_judge_write(entry, &request);
}

/* On XFS a file that is made longer takes in its speculative preallocation. */
SEC("fmod_ret/security_inode_setattr")
int hook_resize(void *context)
{
    struct pt_regs *registers = syscall_registers();
    if (filesystem_magic != XFS_SUPER_MAGIC || !globals.node.quotas || !registers ||
        syscall_number(registers, true) != SYSCALL_FTRUNCATE)
        return 0;

    struct request request = { .kind = REQUEST_RESIZE, .flags = REQUEST_DOUBTFUL };
    struct pl_inode_entry *entry = entry_of_descriptor((__u32)syscall_argument(registers, 0));
    struct pl_scope_slot *scope = live_scope(entry);
    if (!scope || !scope->fenced || !current_is_tenant(scope->tenant))
        return 0;
    request.offset = syscall_argument(registers, 1) & ~((1ULL << globals.node.page_shift) - 1);
    quota_catch_up(entry);
    return quota_examine(entry, &request);
}

/* To delete from an overlay's lower layer takes new directories and a whiteout in the upper one. */
static __always_inline bool is_for_deleting(struct inode *inode)
{
    struct pt_regs *registers = syscall_registers();
    enum syscall_number number = registers ? syscall_number(registers, true) : SYSCALL_NONE;
    return (inode->i_mode & S_IFMT) == S_IFCHR || number == SYSCALL_UNLINK ||
           number == SYSCALL_UNLINKAT || number == SYSCALL_RMDIR;
}

/* The runtime makes a container's mount points from inside the pod's cgroup, before it changes its
 * root, and runc its working directory afterwards. A pod at its quota must still be able to start.
 */
static __always_inline bool is_for_the_runtime(const struct pl_scope_slot *scope)
{
    bool is_of_container = false;
    for (int i = 0; i < PL_SLOT_GROUPS; i++)
        is_of_container |= scope->memberships[i].of_container;
    char name[16];
    bpf_get_current_comm(name, sizeof(name));
    bool is_runc =
        name[0] == 'r' && name[1] == 'u' && name[2] == 'n' && name[3] == 'c' && name[4] == ':';
    return is_of_container && (!group_current_layer() || is_runc);
}

/* Every kind of new inode comes here, O_TMPFILE too, and the filesystem undoes it on an error. */
SEC("fmod_ret/security_inode_init_security")
int BPF_PROG(hook_birth, struct inode *inode, struct inode *parent)
{
    if (!globals.node.quotas || inode->i_sb->s_magic != filesystem_magic)
        return 0;
    struct pl_inode_entry *directory = entry_of(parent, true);
    struct pl_scope_slot *scope = live_scope(directory);
    if (!scope || !is_of_era(directory->charge, era_of(scope)))
        return 0;

    /* XFS has reported it by now, and keeps a small directory inside its inode. */
    bool takes_a_block = filesystem_magic == EXT4_SUPER_MAGIC && is_directory(inode, true);
    struct growth growth = { .bytes = takes_a_block ? 1 << inode->i_blkbits : 0,
                             .inodes = filesystem_magic == EXT4_SUPER_MAGIC || !inode->i_nlink };
    if (is_for_deleting(inode) || is_for_the_runtime(scope))
        return 0;
    return quota_judge_birth(directory->scope, &growth);
}

/* ---- Taking notes ---- */

SEC("fentry/vfs_fallocate")
int BPF_PROG(hook_allocate, struct file *file, int mode, __u64 offset, __u64 length)
{
    struct request request = { .kind = REQUEST_ALLOCATE,
                               .file = (__u64)file,
                               .offset = offset,
                               .length = length,
                               .source = (__u32)mode };
    if (may_be_ours(file))
        request_note(&request);
    return 0;
}

/* An overlay makes these calls again with its layers' files, which say more. */
static __always_inline int note_transfer(enum request_kind kind, struct file *source,
                                         __u64 source_offset, struct file *file, __u64 offset,
                                         __u64 length)
{
    struct request request = { .kind = kind,
                               .file = (__u64)file,
                               .offset = offset,
                               .length = length,
                               .source = (__u64)source,
                               .source_offset = source_offset };
    if (file->f_inode->i_sb->s_magic == filesystem_magic)
        request_note(&request);
    return 0;
}

SEC("fentry/vfs_copy_file_range")
int BPF_PROG(hook_copy, struct file *source, __u64 source_offset, struct file *file, __u64 offset,
             __u64 length)
{
    return note_transfer(REQUEST_COPY, source, source_offset, file, offset, length);
}

/* A copy-up tries this first, on any filesystem. A length of 0 means "to the end". */
SEC("fentry/vfs_clone_file_range")
int BPF_PROG(hook_clone, struct file *source, __u64 source_offset, struct file *file, __u64 offset,
             __u64 length)
{
    return note_transfer(REQUEST_CLONE, source, source_offset, file, offset, length ?: TO_THE_END);
}

/* Before 6.8, a copy-up calls this instead. Userspace loads it where the kernel has it. */
SEC("fentry/do_clone_file_range")
int BPF_PROG(hook_clone_directly, struct file *source, __u64 source_offset, struct file *file,
             __u64 offset, __u64 length)
{
    return note_transfer(REQUEST_CLONE, source, source_offset, file, offset, length ?: TO_THE_END);
}

SEC("fentry/do_splice")
int BPF_PROG(hook_splice, struct file *source, void *unused, struct file *file, __u64 *offset,
             __u64 length)
{
    if (!may_be_ours(file))
        return 0;
    struct request request = { .kind = REQUEST_SPLICE,
                               .file = (__u64)file,
                               .offset = offset ? read_word(offset) : (__u64)file->f_pos,
                               .length = length,
                               .source = (__u64)source };
    request_note(&request);
    return 0;
}

SEC("fentry/aio_write")
int BPF_PROG(hook_aio, struct kiocb *io, const struct iocb *from_task)
{
    struct iocb asked;
    struct file *file = io->ki_filp;
    if (!may_be_ours(file) || bpf_probe_read_kernel(&asked, sizeof(asked), from_task) < 0)
        return 0;
    struct request request = {
        .kind = asked.aio_lio_opcode == IOCB_CMD_PWRITEV ? REQUEST_VECTOR : REQUEST_WRITE,
        .file = (__u64)file,
        .offset = (__u64)asked.aio_offset,
        .length = asked.aio_nbytes,
        .source = asked.aio_buf,
        .flags = append_flag(file, (__u32)asked.aio_rw_flags),
    };
    request_note(&request);
    return 0;
}

/* A request begins with its kiocb. */
SEC("fentry/io_write")
int BPF_PROG(hook_ring, void *ring_request)
{
    struct kiocb *io = ring_request;
    struct request request = { .kind = REQUEST_RING, .source = (__u64)ring_request };
    request.file = (__u64)BPF_CORE_READ(io, ki_filp);
    request_note(&request);
    return 0;
}
