/* Weak, so that the linker merges each file's copy. Userspace sets the sizes, and hands the same
 * maps to the probes of every filesystem. */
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

#define RING(bytes)                                                                                \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_RINGBUF);                                                        \
        __uint(max_entries, bytes);                                                                \
    }

SLOT_ARRAY(struct pl_scope_slot) scopes __weak SEC(".maps");
SLOT_ARRAY(struct pl_group_slot) groups __weak SEC(".maps");
SLOT_ARRAY(struct pl_tenant_slot) tenants __weak SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1);
    __type(key, struct pl_inode_key);
    __type(value, struct pl_inode_entry);
} inodes __weak SEC(".maps");

/* By tenant. Userspace adds and removes the entries, and the probes fill them. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 512);
    __type(key, __u32);
    __type(value, struct pl_tenant_files);
} quota_files __weak SEC(".maps");

/* Maps hold the truth. These two only say "look": to the meter's caller, and to the settler. */
RING(4096) wakeups __weak SEC(".maps");
RING(4096) alerts __weak SEC(".maps");
/* The keys of inodes for the settler to read again. */
RING(512 << 10) written __weak SEC(".maps");

extern struct pl_globals globals;

static __always_inline struct pl_scope_slot *scope_slot(__u32 id)
{
    return bpf_map_lookup_elem(&scopes, &id);
}

static __always_inline struct pl_group_slot *group_slot(__u32 id)
{
    return bpf_map_lookup_elem(&groups, &id);
}

static __always_inline struct pl_tenant_slot *tenant_slot(__u32 id)
{
    return bpf_map_lookup_elem(&tenants, &id);
}

static __always_inline struct pl_tenant_files *tenant_files(__u32 tenant_id)
{
    return bpf_map_lookup_elem(&quota_files, &tenant_id);
}

static __always_inline __u32 era_of(const struct pl_scope_slot *scope)
{
    return pl_era(scope, &globals.node);
}

static __always_inline void ring_once(void *ring, __u32 *pending)
{
    if (PL_ONCE(*pending) || __sync_lock_test_and_set(pending, 1))
        return;
    __u64 nothing = 0;
    if (bpf_ringbuf_output(ring, &nothing, sizeof(nothing), BPF_RB_FORCE_WAKEUP) < 0)
        *pending = 0;
}

static __always_inline void wake_userspace(void)
{
    ring_once(&wakeups, &globals.node.wake_pending);
}

static __always_inline void alert_settler(void)
{
    ring_once(&alerts, &globals.node.alert_pending);
}

/* Something may be missing from the scope's figures. */
static __always_inline void ask_for_rescan(struct pl_scope_slot *scope)
{
    if (!scope)
        return;
    __sync_fetch_and_add(&scope->rescans_asked, 1);
    wake_userspace();
}

/* They may be too high as well. */
static __always_inline void raise_doubt(struct pl_scope_slot *scope)
{
    if (!scope)
        return;
    __sync_fetch_and_add(&scope->doubts, 1);
    ask_for_rescan(scope);
}

static __always_inline void count_failure(void)
{
    __sync_fetch_and_add(&globals.node.failed_updates, 1);
}
