#include "pending.h"

#define PENDING_BYTES_MIN (64 << 10)

struct pending_sum {
    __u64 left_out; /* the address of the inode that the current task is about to write */
    __s64 ret_bytes;
    __u64 group;
};

static __always_inline struct pl_tenant_files *files_of(const struct pl_inode_entry *entry)
{
    struct pl_scope_slot *scope = live_scope(entry);
    return scope ? tenant_files(scope->tenant) : NULL;
}

static __always_inline __u32 kib_of(__s64 bytes)
{
    return saturated((__u64)bytes >> 10);
}

static __always_inline struct pl_pending_call *own_call(struct pl_tenant_files *files)
{
    return &files->pending[(__u32)bpf_get_current_pid_tgid() % PL_PENDING_CALLS];
}

__noinline int pending_note(const struct pl_inode_entry *entry, struct request *request)
{
    struct pl_tenant_files *files = files_of(entry);
    struct pt_regs *registers = syscall_registers();
    if (!entry || !request || !files || !registers || request->length < PENDING_BYTES_MIN)
        return 0;

    struct growth growth;
    growth_of(entry, request, &growth);
    struct pl_pending_call *call = own_call(files);
    call->growth_kib = 0;
    call->key = key_of((struct inode *)entry->address, false);
    call->registers = (__u64)registers;
    call->digest = (__u32)syscall_digest(registers, true);
    call->final_kib = kib_of(pl_charge_bytes(entry->charge) + growth.bytes);
    __sync_lock_test_and_set(&call->growth_kib, kib_of(growth.bytes));
    return 0;
}

__noinline int pending_withdraw(const struct pl_inode_entry *entry)
{
    struct pl_tenant_files *files = files_of(entry);
    if (files)
        own_call(files)->growth_kib = 0;
    return 0;
}

/* Nothing marks the end of a call, but its task's registers show whether it is still in it. */
__noinline int pending_add_one(struct pending_sum *sum, const struct pl_pending_call *call)
{
    struct pl_inode_entry *entry = call && call->growth_kib ? entry_at(&call->key) : NULL;
    struct pl_scope_slot *scope = live_scope(entry);
    if (!sum || !scope || entry->address == sum->left_out ||
        !counts_in_group(scope, (__u32)sum->group, entry->charge.unlinked))
        return 0;

    struct pt_regs *registers = (struct pt_regs *)call->registers;
    if (syscall_number(registers, false) != SYSCALL_NONE &&
        (__u32)syscall_digest(registers, false) == call->digest)
        sum->ret_bytes +=
            (__s64)smaller(without(call->final_kib, entry->charge.kib), call->growth_kib) << 10;
    return 0;
}

__noinline int pending_add(struct check *check, const struct pl_inode_entry *entry)
{
    struct pl_tenant_files *files = files_of(entry);
    if (!check || !entry || !files)
        return 0;

    struct pending_sum sum = { .left_out = entry->address, .group = check->group };
    for (int i = 0; i < PL_PENDING_CALLS; i++)
        pending_add_one(&sum, &files->pending[i]);
    check->other_open_bytes += sum.ret_bytes;
    return 0;
}
