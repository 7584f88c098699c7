/* Tells userspace who writes to which file. Userspace reads the sizes, so these probes need only
 * rare events, and may miss any of them:
 *
 * - A clean file becomes dirty. That is once for a new file, and then once for each writeback.
 * - A task has dirtied a few more megabytes. That finds the files which never get clean.
 * - A task allocates without the page cache. XFS then dirties no inode, and another task may have
 *   dirtied ext4's.
 * - A page fault changes a file's timestamp, which is at most once a tick. */
#include "../syscall.h"

#include <bpf/bpf_tracing.h>

#include "disk/abi.h"

/* In a round, a cgroup gets this many events on each CPU. Further ones are sampled. */
#define ALLOWANCE 64
#define ALLOWANCE_SLOTS 128
#define PID_LEVELS 8
#define EXT4_MB_DELALLOC_RESERVED 0x400

char LICENSE[] SEC("license") = "GPL";

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct kernfs_node___named {
    const char *name;
};

struct ns_common___numbered {
    __u32 inum;
};

struct pid_namespace___numbered {
    struct ns_common___numbered ns;
};

struct upid___scoped {
    int nr;
    struct pid_namespace___numbered *ns;
};

struct kiocb___of_file {
    struct file *ki_filp;
};

struct ext4_allocation_request___of_inode {
    struct inode *inode;
    unsigned int flags;
};

#pragma clang attribute pop

struct pl_write_settings settings;
__u64 lost_events;

struct allowance {
    __u32 round;
    __u32 events;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, ALLOWANCE_SLOTS);
    __type(key, __u32);
    __type(value, struct allowance);
} allowances SEC(".maps");

/* A short-lived writer is gone before userspace could ask /proc for its cgroup. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1024);
    __type(key, __u64);
    __type(value, struct pl_cgroup_names);
} cgroups SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 128 << 10); /* userspace sets it */
} events SEC(".maps");

static const struct pl_cgroup_names no_names;

/* The task entered the kernel by a page fault, and not by a call. */
static __always_inline bool is_in_fault(void)
{
    struct pt_regs *registers = syscall_registers();
#if defined(__TARGET_ARCH_x86)
    return registers && (long)registers->orig_ax < 0;
#elif defined(__TARGET_ARCH_arm64)
    return registers && registers->syscallno < 0;
#endif
}

static __always_inline bool is_watched(struct inode *inode, bool direct)
{
    struct super_block *sb = FIELD(direct, inode, i_sb);
    __u32 device = FIELD(direct, sb, s_dev);

    for (int i = 0; i < PL_WATCHED_DEVICES; i++)
        if (device && device == settings.devices[i])
            return (FIELD(direct, inode, i_mode) & S_IFMT) == S_IFREG;
    return false;
}

enum event_class {
    EVENT_DIRTIED,
    EVENT_REPEATED,
    EVENT_ELSEWHERE, /* on a device that is not watched */
    EVENT_FAULTED,
    EVENT_CLASSES,
};

/* How many events this one stands for, or 0 to drop it. The odds fall as a cgroup's events add up,
 * so their number in a round grows only with the logarithm. Events that a file can have over and
 * over are counted apart, or they would crowd out new files. */
static __always_inline __u32 draw(enum event_class class)
{
    struct task_struct *task = current_task();
    __u64 hash = (__u64)BPF_CORE_READ(task, cgroups) * 0x9e3779b97f4a7c15;
    __u32 slot = ((__u32)(hash >> 40) * EVENT_CLASSES + class) % ALLOWANCE_SLOTS;
    struct allowance *allowance = bpf_map_lookup_elem(&allowances, &slot);
    if (!allowance)
        return 0;

    if (allowance->round != settings.round)
        *allowance = (struct allowance){ .round = settings.round };
    __u32 weight = 1 + allowance->events++ / ALLOWANCE * 4;
    return weight == 1 || bpf_get_prandom_u32() % weight == 0 ? weight : 0;
}

/* Kubernetes needs the pids controller, and systemd turns it on for each unit, under cgroup v1 and
 * v2 alike. */
static __always_inline __u64 note_cgroup(void)
{
    if (!bpf_core_enum_value_exists(enum cgroup_subsys_id, pids_cgrp_id))
        return 0;
    struct task_struct *task = current_task();
    struct css_set *set = BPF_CORE_READ(task, cgroups);
    __u64 index = bpf_core_enum_value(enum cgroup_subsys_id, pids_cgrp_id);
    struct cgroup_subsys_state *state = (void *)read_word((const __u64 *)&set->subsys + index);
    __u64 id = BPF_CORE_READ(state, cgroup, kn, id);

    if (bpf_map_lookup_elem(&cgroups, &id) ||
        bpf_map_update_elem(&cgroups, &id, &no_names, BPF_NOEXIST) < 0)
        return id;
    struct pl_cgroup_names *path = bpf_map_lookup_elem(&cgroups, &id);
    for (int level = 0; path && state && level < PL_CGROUP_LEVELS; level++) {
        struct kernfs_node___named *node = (void *)BPF_CORE_READ(state, cgroup, kn);
        bpf_probe_read_kernel_str(path->names[level], PL_CGROUP_NAME_BYTES,
                                  BPF_CORE_READ(node, name));
        state = BPF_CORE_READ(state, parent);
    }
    return id;
}

static __always_inline __u32 pid_for_reader(void)
{
    struct task_struct *task = current_task();
    struct pid *pid = BPF_CORE_READ(task, group_leader, thread_pid);
    __u32 deepest = BPF_CORE_READ(pid, level);

    for (__u32 level = 0; level <= deepest && level < PID_LEVELS; level++) {
        struct upid___scoped *number =
            (void *)((char *)&pid->numbers + level * bpf_core_type_size(struct upid));
        if (BPF_CORE_READ(number, ns, ns.inum) == settings.pid_namespace)
            return (__u32)BPF_CORE_READ(number, nr);
    }
    return 0;
}

static __noinline int announce(struct inode *inode, __u32 weight, bool paced)
{
    struct pl_write_event *event = bpf_ringbuf_reserve(&events, sizeof(*event), 0);
    if (!event) {
        __sync_fetch_and_add(&lost_events, 1);
        return 0;
    }

    __u64 size = (__u64)BPF_CORE_READ(inode, i_size);
    /* An empty file's blocks are those that this very call has allocated. */
    __u64 allocated = size ? BPF_CORE_READ(inode, i_blocks) * 512 : 0;
    event->inode = BPF_CORE_READ(inode, i_ino);
    event->cgroup_id = note_cgroup();
    event->bytes = size > allocated ? size : allocated;
    event->device = BPF_CORE_READ(inode, i_sb, s_dev);
    event->generation = BPF_CORE_READ(inode, i_generation);
    event->weight = weight & __INT32_MAX__;
    event->paced = paced;
    event->pid = pid_for_reader();
    bpf_get_current_comm(event->command, sizeof(event->command));
    bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
    return 0;
}

static __always_inline int announce_again(struct inode *inode)
{
    return is_watched(inode, false) && draw(EVENT_REPEATED) ? announce(inode, 1, false) : 0;
}

/* A reader dirties an inode too, by its access time. It holds no lock. */
SEC("tp_btf/writeback_dirty_inode_enqueue")
int BPF_PROG(dirtied, struct inode *inode)
{
    if (!inode || !is_watched(inode, true) || inode_is_dying(inode, true) ||
        !(inode_is_locked_by_current(inode, true) || is_in_fault()))
        return 0;
    __u32 weight = draw(EVENT_DIRTIED);
    return weight ? announce(inode, weight, false) : 0;
}

static __always_inline struct inode *inode_being_written(__u32 fd)
{
    struct file *file = file_of_descriptor(fd);
    struct inode *inode = file ? BPF_CORE_READ(file, f_path.dentry, d_inode) : NULL;
    return inode && inode_is_locked_by_current(inode, false) ? inode : NULL;
}

/* The event names no file. Each call that writes has it as its first argument or its third. */
SEC("tp_btf/global_dirty_state")
int BPF_PROG(paced)
{
    struct pt_regs *registers = syscall_registers();
    if (!registers || current_is_kernel_thread())
        return 0;
    struct inode *inode = inode_being_written((__u32)syscall_argument(registers, 0))
                              ?: inode_being_written((__u32)syscall_argument(registers, 2));
    /* It may have dirtied another file than this one, so its writer counts wherever this one lies.
     */
    bool watched = inode && is_watched(inode, false);
    if (inode && draw(watched ? EVENT_REPEATED : EVENT_ELSEWHERE))
        announce(watched ? inode : NULL, 1, true);
    return 0;
}

static __always_inline int announce_if_faulting(struct inode *inode)
{
    return is_in_fault() && is_watched(inode, false) && !inode_is_dying(inode, false) &&
                   draw(EVENT_FAULTED)
               ? announce(inode, 1, false)
               : 0;
}

/* A delayed allocation is for what anyone may have written. Where a module defines a tracepoint,
 * the verifier takes its pointers to be possibly NULL. */
SEC("tp_btf/ext4_request_blocks")
int BPF_PROG(ext4_allocating, struct ext4_allocation_request___of_inode *request)
{
    if (!request || BPF_CORE_READ(request, flags) & EXT4_MB_DELALLOC_RESERVED)
        return 0;
    struct inode *inode = BPF_CORE_READ(request, inode);
    return inode_is_locked_by_current(inode, false) ? announce_again(inode) : 0;
}

SEC("tp_btf/ext4_mark_inode_dirty")
int BPF_PROG(ext4_touched, struct inode *inode)
{
    return inode ? announce_if_faulting(inode) : 0;
}

SEC("tp_btf/xfs_update_time")
int BPF_PROG(xfs_touched, struct xfs_inode *ip)
{
    return ip ? announce_if_faulting(&ip->i_vnode) : 0;
}

SEC("tp_btf/xfs_file_direct_write")
int BPF_PROG(xfs_writing_directly, struct kiocb___of_file *request)
{
    if (!request)
        return 0;
    struct file *file = BPF_CORE_READ(request, ki_filp);
    return announce_again(BPF_CORE_READ(file, f_path.dentry, d_inode));
}

SEC("tp_btf/xfs_alloc_file_space")
int BPF_PROG(xfs_allocating, struct xfs_inode *ip)
{
    return ip ? announce_again(&ip->i_vnode) : 0;
}
