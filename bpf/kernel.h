/* The few kernel types that the probes read, and every difference between kernels. Offsets come
 * from the running kernel's BTF, so order and omitted fields do not matter. */
#pragma once

#include <linux/bpf.h>
#include <linux/errno.h>
#include <linux/magic.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define S_IFMT 0170000
#define S_IFDIR 0040000
#define S_IFREG 0100000
#define S_IFCHR 0020000
#define S_IFIFO 0010000
#define SIGKILL 9
#define PF_KTHREAD 0x00200000
#define SB_LAZYTIME (1 << 25)
#define RWSEM_WRITER_LOCKED 1
#define LOCK_OWNER_FLAGS 7UL

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
    int counter;
} atomic_t;

typedef struct {
    __s64 counter;
} atomic64_t;

struct list_head {
    struct list_head *next;
};

struct rw_semaphore {
    atomic64_t count;
    atomic64_t owner;
};

struct mutex {
    atomic64_t owner;
};

struct hlist_node {
    struct hlist_node *next;
};

struct hlist_head {
    struct hlist_node *first;
};

struct hlist_bl_node {
    struct hlist_bl_node **pprev;
};

struct super_block {
    __u32 s_dev;
    __u32 s_time_gran;
    unsigned long s_flags;
    unsigned long s_magic;
    __s64 s_maxbytes;
    struct dentry *s_root;
    void *s_fs_info;
    struct mutex s_vfs_rename_mutex;
};

struct inode {
    __u16 i_mode;
    __u8 i_blkbits;
    __u32 i_nlink;
    __u32 i_generation;
    unsigned long i_ino;
    __s64 i_size;
    __u64 i_blocks;
    atomic_t i_count;
    struct super_block *i_sb;
    struct rw_semaphore i_rwsem;
    struct list_head i_sb_list;
    struct hlist_head i_dentry;
};

struct dentry {
    struct dentry *d_parent;
    struct inode *d_inode;
    struct super_block *d_sb;
    struct hlist_bl_node d_hash;
    struct hlist_node d_alias;
};

/* Through 6.x the alias link sits in a named union. */
struct dentry___named_union {
    union {
        struct hlist_node d_alias;
    } d_u;
};

struct path {
    struct dentry *dentry;
};

struct file {
    struct path f_path;
    struct inode *f_inode;
    unsigned int f_flags;
    __s64 f_pos;
    void *private_data;
};

struct kiocb {
    struct file *ki_filp;
    __s64 ki_pos;
    int ki_flags;
};

struct io_cqe {
    __s32 res;
};

struct io_kiocb {
    struct io_cqe cqe;
};

struct io_rw {
    __u64 addr;
    __u32 len;
};

struct pipe_buffer {
    unsigned int len;
};

struct pipe_inode_info {
    unsigned int head;
    unsigned int tail;
    unsigned int ring_size;
    unsigned int writers;
    struct pipe_buffer *bufs;
};

struct rb_node {
    struct rb_node *rb_right;
    struct rb_node *rb_left;
};

struct rb_root {
    struct rb_node *rb_node;
};

struct rlimit {
    unsigned long rlim_cur;
};

struct signal_struct {
    struct rlimit rlim[2];
};

struct fs_struct {
    struct path root;
};

struct fdtable {
    __u32 max_fds;
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct nameidata {
    struct inode *inode;
};

struct address_space {
    struct inode *host;
};

struct folio {
    unsigned long index;
};

struct page {
    unsigned long index;
};

struct ovl_inode {
    struct inode vfs_inode;
    struct dentry *__upperdentry;
};

struct kernfs_node {
    __u64 id;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
};

struct css_set {
    struct cgroup_subsys_state *subsys[1];
    struct cgroup *dfl_cgrp;
};

struct upid {
    int nr;
};

struct pid {
    __u32 level;
    struct upid numbers[1];
};

struct task_struct {
    unsigned int flags;
    int tgid;
    struct fs_struct *fs;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct files_struct *files;
    struct nameidata *nameidata;
    struct css_set *cgroups;
    struct signal_struct *signal;
};

struct bpf_prog {
    void *stats;
};

typedef struct {
} u64_stats_t;

struct bpf_prog_stats {
    u64_stats_t misses;
};

struct bpf_array {
    void *pptrs[0];
};

struct pt_regs {
#if defined(__TARGET_ARCH_x86)
    unsigned long orig_ax, ax, di, si, dx, r10, r8, r9;
#elif defined(__TARGET_ARCH_arm64)
    __u64 regs[31];
    __u64 orig_x0;
    __s32 syscallno;
#endif
};

struct extent_status {
    struct rb_node rb_node;
    __u32 es_lblk;
    __u32 es_len;
    __u64 es_pblk;
};

struct ext4_es_tree {
    struct rb_root root;
};

struct ext4_inode_info {
    __u32 i_data[15];
    struct ext4_es_tree i_es_tree;
    struct inode vfs_inode;
    struct rw_semaphore i_data_sem;
    unsigned long i_flags;
    __u32 i_reserved_data_blocks;
};

struct ext4_sb_info {
    __u32 s_cluster_bits;
};

struct xfs_ifork {
    __s64 if_bytes;
    int if_height;
    void *if_data;
};

/* Before 6.8 the extent tree's root sits in a union. */
struct xfs_ifork___union {
    union {
        void *if_root;
    } if_u1;
};

struct xfs_inode {
    struct inode i_vnode;
    struct xfs_ifork i_df;
    struct xfs_ifork *i_cowfp;
    struct rw_semaphore i_lock;
    unsigned long i_flags;
    __u64 i_delayed_blks;
    __u64 i_nblocks;
    __s64 i_disk_size;
    __u16 i_diflags;
};

/* Before 6.9 the inode lock has a wrapper. */
struct xfs_inode___mrlock {
    struct {
        struct rw_semaphore mr_lock;
    } i_lock;
};

struct xfs_bmbt_irec {
    __u64 br_startoff;
    __u64 br_startblock;
    __u64 br_blockcount;
};

struct xfs_sb {
    __u32 sb_features_ro_compat;
};

struct xfs_mount {
    struct xfs_sb m_sb;
    struct super_block *m_super;
};

struct xfs_trans {
    struct xfs_mount *t_mountp;
    struct list_head t_items;
};

struct xfs_log_item {
    struct list_head li_trans;
    unsigned int li_type;
};

struct xfs_inode_log_item {
    struct xfs_inode *ili_inode;
};

#pragma clang attribute pop

enum cgroup_subsys_id {
    pids_cgrp_id
};

/* A tracepoint's own arguments can be dereferenced, which is several times cheaper than the
 * helper call that any other pointer needs. `direct` must be a constant. */
#define FIELD(direct, pointer, field) ((direct) ? (pointer)->field : BPF_CORE_READ(pointer, field))

#define OUTER(pointer, type, member)                                                               \
    ((type *)((char *)(pointer)-bpf_core_field_offset(((type *)0)->member)))

static __always_inline __u64 read_word(const void *address)
{
    __u64 word;
    bpf_probe_read_kernel(&word, sizeof(word), address);
    return word;
}

/* Keeps earlier loads before later ones. x86 does so by itself; elsewhere an exchange does. */
static __always_inline void order_loads(void)
{
#if !defined(__TARGET_ARCH_x86)
    volatile __u64 word = 0;
    __sync_lock_test_and_set(&word, 0);
#endif
    barrier();
}

static __always_inline struct task_struct *current_task(void)
{
    return (struct task_struct *)bpf_get_current_task();
}

static __always_inline bool current_is_kernel_thread(void)
{
    return bpf_get_current_task_btf()->flags & PF_KTHREAD;
}

static __always_inline struct file *file_of_descriptor(__u32 fd)
{
    struct task_struct *task = current_task();
    struct fdtable *table = BPF_CORE_READ(task, files, fdt);
    if (fd >= BPF_CORE_READ(table, max_fds))
        return NULL;
    return (struct file *)read_word(BPF_CORE_READ(table, fd) + fd);
}

static __always_inline bool owner_is_current(__s64 owner)
{
    return owner && ((__u64)owner & ~LOCK_OWNER_FLAGS) == bpf_get_current_task();
}

static __always_inline bool inode_is_locked(struct inode *inode, bool direct)
{
    return FIELD(direct, inode, i_rwsem.count.counter) & RWSEM_WRITER_LOCKED;
}

static __always_inline bool inode_is_locked_by_current(struct inode *inode, bool direct)
{
    return inode_is_locked(inode, direct) &&
           owner_is_current(FIELD(direct, inode, i_rwsem.owner.counter));
}

/* An inode leaves its filesystem's list as its eviction begins, and stays off it once freed. */
static __always_inline bool inode_is_cached(struct inode *inode)
{
    return BPF_CORE_READ(inode, i_sb_list.next) != &inode->i_sb_list;
}

/* Its last name and its last holder have gone, and its blocks are being freed. */
static __always_inline bool inode_is_dying(struct inode *inode, bool direct)
{
    return FIELD(direct, inode, i_nlink) == 0 && FIELD(direct, inode, i_count.counter) == 0;
}

static __always_inline struct dentry *first_alias(struct inode *inode)
{
    struct hlist_node *link = BPF_CORE_READ(inode, i_dentry.first);
    if (!link)
        return NULL;
    if (bpf_core_field_exists(((struct dentry___named_union *)0)->d_u))
        return (struct dentry *)OUTER(link, struct dentry___named_union, d_u.d_alias);
    return OUTER(link, struct dentry, d_alias);
}

/* For an overlay's inode, its dentry in the upper layer; else NULL. */
static __always_inline struct dentry *upper_dentry(struct inode *inode)
{
    if (!bpf_core_type_exists(struct ovl_inode) ||
        BPF_CORE_READ(inode, i_sb, s_magic) != OVERLAYFS_SUPER_MAGIC)
        return NULL;
    struct ovl_inode *overlay = OUTER(inode, struct ovl_inode, vfs_inode);
    return BPF_CORE_READ(overlay, __upperdentry);
}

/* The inode that holds a file's blocks: through an overlay, the upper one. */
static __always_inline struct inode *real_inode(struct inode *inode)
{
    struct dentry *upper = upper_dentry(inode);
    return upper ? BPF_CORE_READ(upper, d_inode) : inode;
}

static __always_inline struct ext4_inode_info *ext4_inode(struct inode *inode)
{
    return OUTER(inode, struct ext4_inode_info, vfs_inode);
}

static __always_inline void *fork_root(struct xfs_ifork *fork)
{
    if (bpf_core_field_exists(fork->if_data))
        return BPF_CORE_READ(fork, if_data);
    struct xfs_ifork___union *old = (void *)fork;
    return BPF_CORE_READ(old, if_u1.if_root);
}

static __always_inline bool xfs_extents_are_locked(struct xfs_inode *ip)
{
    if (bpf_core_field_exists(ip->i_lock.count))
        return BPF_CORE_READ(ip, i_lock.count.counter) & RWSEM_WRITER_LOCKED;
    struct xfs_inode___mrlock *old = (void *)ip;
    return BPF_CORE_READ(old, i_lock.mr_lock.count.counter) & RWSEM_WRITER_LOCKED;
}
