/* A scan races with renames, which can carry a file from where it has yet to look to where it has
 * been. So while one runs, any inode that is touched is adopted on the spot. A directory adopted
 * that way is `unlisted`, and the scan goes round again until none is left. */
#include "adopt.h"

#define ANCESTORS_MAX 64

__noinline int adopt_newborn(const struct facts *facts, const struct pl_inode_entry *directory)
{
    struct pl_scope_slot *scope = live_scope(directory);
    if (!facts || !directory || !scope || (scope->flat && facts->is_directory))
        return false;

    struct placement placement = { directory->scope, { .epoch = directory->charge.epoch } };
    return ledger_insert(facts, &placement);
}

/* The scope of a directory that the latest scan has vouched for, or 0. */
__noinline int adopt_vouching_scope(__u64 dentry_address)
{
    struct dentry *dentry = (struct dentry *)dentry_address;
    struct pl_inode_entry *entry = entry_of(BPF_CORE_READ(dentry, d_inode), false);
    struct pl_scope_slot *scope = live_scope(entry);
    return scope && entry->charge.epoch == scope->epoch ? entry->scope : 0;
}

__noinline int adopt_scope_above(__u64 dentry_address, bool is_directory, __u32 ancestors)
{
    struct dentry *dentry = (struct dentry *)dentry_address;

    for (__u32 depth = 0; depth < ANCESTORS_MAX && depth < ancestors; depth++) {
        struct dentry *parent = BPF_CORE_READ(dentry, d_parent);
        if (!parent || parent == dentry)
            return 0;
        int scope_id = adopt_vouching_scope((__u64)parent);
        if (scope_id) {
            struct pl_scope_slot *scope = scope_slot((__u32)scope_id);
            return scope && scope->flat && (is_directory || depth > 0) ? 0 : scope_id;
        }
        dentry = parent;
    }
    return 0;
}

/* Enters an inode in a scope, or confirms that it is still there. */
__noinline int adopt_into(const struct facts *facts, __u32 scope_id, bool weightless)
{
    struct pl_scope_slot *scope = scope_slot(scope_id);
    if (!facts || !scope)
        return false;

    bool has_other_names = !facts->is_directory && facts->links > 1;
    union pl_charge stamp = {
        .epoch = scope->epoch & 1,
        .unlisted = facts->is_directory && facts->links > 0,
        .weightless = weightless,
        /* Also on a rescan: another name may have left inside a directory. */
        .linked_outside = has_other_names && !scope->sealed,
    };
    __u64 stamped = CHARGE_BITS(.epoch = 1, .unlisted = 1, .linked_outside = stamp.linked_outside);
    struct pl_inode_entry *entry = entry_for(facts);

    if (entry && entry->scope == scope_id && entry->charge.weightless >= weightless)
        return entry->charge.epoch == stamp.epoch || ledger_set_flags(entry, stamped, stamp.word);
    /* A file with names in two scopes stays with the first. */
    if (has_other_names && live_scope(entry))
        return false;
    if (entry)
        ledger_forget(&facts->key);
    return ledger_insert(facts, &(struct placement){ scope_id, stamp });
}

/* A name that is gone, or going, proves nothing about a file that may have others elsewhere. */
static __always_inline bool name_may_mislead(const struct facts *facts, struct dentry *dentry)
{
    if (facts->links == 0)
        return false;
    return !BPF_CORE_READ(dentry, d_hash.pprev) ||
           (inode_is_locked((struct inode *)facts->address, false) &&
            inode_is_locked(BPF_CORE_READ(dentry, d_parent, d_inode), false));
}

__noinline int adopt_by_name(const struct facts *facts, __u64 dentry_address, __u32 ancestors,
                             bool weightless)
{
    if (!facts)
        return false;
    __u32 scope_id = (__u32)adopt_scope_above(dentry_address, facts->is_directory, ancestors);
    struct pl_scope_slot *scope = scope_id ? scope_slot(scope_id) : NULL;
    if (!scope)
        return false;

    if (!scope->sealed && !live_scope(entry_for(facts)) &&
        name_may_mislead(facts, (struct dentry *)dentry_address)) {
        ask_for_rescan(scope);
        return false;
    }
    return adopt_into(facts, scope_id, weightless);
}

__noinline int adopt_touched(const struct facts *facts)
{
    struct dentry *alias = facts ? first_alias((struct inode *)facts->address) : NULL;
    if (!alias)
        return false;
    /* Once every directory is tracked, the parent alone decides. */
    return adopt_by_name(facts, (__u64)alias, shared.scans_running ? ANCESTORS_MAX : 1, false);
}

static __always_inline struct dentry *dentry_of_descriptor(__u32 fd)
{
    struct task_struct *task = current_task();
    struct fdtable *table = BPF_CORE_READ(task, files, fdt);
    if (fd >= BPF_CORE_READ(table, max_fds))
        return NULL;
    struct file *file = (struct file *)read_word(BPF_CORE_READ(table, fd) + fd);
    return BPF_CORE_READ(file, f_path.dentry);
}

static __always_inline void note_root(const struct facts *facts, __u32 scope_id)
{
    struct pl_scope_slot *scope = scope_slot(scope_id);
    if (!scope)
        return;
    scope->root_inode = facts->key.ino_low;
    scope->root_removed = facts->links == 0;
}

__noinline int adopt_visited(const struct visit_request *request, struct facts *ret_facts)
{
    struct pl_visit visit;
    if (!request || !ret_facts ||
        bpf_probe_read_user(&visit, sizeof(visit), (void *)request->item_address) < 0)
        return false;

    struct dentry *dentry = dentry_of_descriptor((__u32)visit.fd);
    struct inode *inode = BPF_CORE_READ(dentry, d_inode);
    if (BPF_CORE_READ(inode, i_sb, s_magic) != request->magic) {
        dentry = upper_dentry(inode);
        inode = BPF_CORE_READ(dentry, d_inode);
        if (BPF_CORE_READ(inode, i_sb, s_magic) != request->magic)
            return false;
    }
    identify(ret_facts, inode, false);

    struct pl_inode_entry *entry;
    switch (visit.kind) {
    case PL_VISIT_UNLINKED:
        return ret_facts->links == 0 &&
               adopt_by_name(ret_facts, (__u64)dentry, ANCESTORS_MAX, false);
    case PL_VISIT_FOUND:
    case PL_VISIT_WEIGHTLESS:
        return adopt_by_name(ret_facts, (__u64)dentry, ANCESTORS_MAX,
                             visit.kind == PL_VISIT_WEIGHTLESS);
    case PL_VISIT_ROOT:
    case PL_VISIT_WEIGHTLESS_ROOT:
        note_root(ret_facts, (__u32)request->scope_id);
        return adopt_into(ret_facts, (__u32)request->scope_id, visit.kind != PL_VISIT_ROOT);
    case PL_VISIT_WORKDIR:
        return adopt_into(ret_facts, (__u32)request->scope_id, true);
    default:
        entry = entry_for(ret_facts);
        if (!entry || entry->scope != request->scope_id)
            return false;
        return visit.kind == PL_VISIT_QUERY ||
               ledger_set_flags(entry, CHARGE_BITS(.unlisted = 1), 0);
    }
}

/* Run once, so that writers can be named as the caller's PID namespace knows them. */
SEC("raw_tp")
int introduce(void *context)
{
    struct task_struct *task = current_task();
    shared.observer_pid_level = BPF_CORE_READ(task, thread_pid, level);
    return 0;
}
