/* Weak, so that the linker merges each file's copy. Userspace sets the sizes. */
#pragma once

#include "kernel.h"
#include "meter/abi.h"

#define SLOT_ARRAY(slot_type)                                                                      \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_ARRAY);                                                          \
        __uint(map_flags, BPF_F_MMAPABLE);                                                         \
        __uint(max_entries, 1);                                                                    \
        __type(key, __u32);                                                                        \
        __type(value, slot_type);                                                                  \
    }

SLOT_ARRAY(struct pl_scope_slot) scopes __weak SEC(".maps");
SLOT_ARRAY(struct pl_gauge_slot) gauges __weak SEC(".maps");
SLOT_ARRAY(struct pl_tenant_slot) tenants __weak SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1);
    __type(key, struct pl_inode_key);
    __type(value, struct pl_inode_entry);
} inodes __weak SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096);
} wakeups __weak SEC(".maps");

/* A rename locks two parents, and at times what it moves and what it replaces. */
#define NOTED_DIRECTORIES 4

/* What a task's earlier events say about its later ones. The pointers may be stale: they are only
 * compared, or read through a helper. */
struct task_notes {
    __u64 directories[NOTED_DIRECTORIES]; /* those it last changed, latest first */
    __u64 fallocating;                    /* the XFS inode whose fallocate it is in */
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct task_notes);
} notes __weak SEC(".maps");

extern struct pl_shared shared;

static __always_inline struct pl_scope_slot *scope_slot(__u32 id)
{
    return bpf_map_lookup_elem(&scopes, &id);
}

static __always_inline struct pl_tenant_slot *tenant_slot(__u32 id)
{
    return bpf_map_lookup_elem(&tenants, &id);
}

static __always_inline struct task_notes *task_notes(bool create)
{
    return bpf_task_storage_get(&notes, bpf_get_current_task_btf(), NULL,
                                create ? BPF_LOCAL_STORAGE_GET_F_CREATE : 0);
}

/* Maps hold the truth; the record only says "look". */
static __always_inline void wake_userspace(void)
{
    __u64 nothing = 0;
    if (PL_ONCE(shared.wake_pending) || __sync_lock_test_and_set(&shared.wake_pending, 1))
        return;
    if (bpf_ringbuf_output(&wakeups, &nothing, sizeof(nothing), BPF_RB_FORCE_WAKEUP) < 0)
        shared.wake_pending = 0;
}

static __always_inline void ask_for_rescan(struct pl_scope_slot *scope)
{
    if (!scope)
        return;
    __sync_fetch_and_add(&scope->rescans_asked, 1);
    wake_userspace();
}
