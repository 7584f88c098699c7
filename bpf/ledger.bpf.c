#include "ledger.h"

/* Each lost swap means that another task has just won one, so a few attempts are plenty. */
#define SWAP_ATTEMPTS 8
#define SUM_ATTEMPTS 32

char LICENSE[] SEC("license") = "GPL";

struct pl_globals globals;

static __always_inline void add(__s64 *counter, __s64 amount)
{
    if (amount)
        __sync_fetch_and_add(counter, amount);
}

/* A sum of an earlier era starts again from 0. An amount of an earlier era is dropped. */
__noinline int ledger_add_certain(struct pl_scope_slot *scope, bool of_inodes, __u32 era,
                                  __s64 amount)
{
    if (!scope)
        return 0;
    pl_era_sum *sum = of_inodes ? &scope->certain_inodes : &scope->certain_kib;

    for (int attempt = 0; attempt < SUM_ATTEMPTS; attempt++) {
        pl_era_sum old = PL_ONCE(*sum);
        order_loads();
        if (era_of(scope) != era)
            return 0;
        pl_era_sum base = ((__u32)old ^ era) & PL_SUM_ERA_MASK ? era & PL_SUM_ERA_MASK : old;
        if (__sync_val_compare_and_swap(sum, old, base + ((__u64)amount << PL_SUM_ERA_BITS)) == old)
            return 0;
    }
    count_failure();
    raise_doubt(scope);
    return 0;
}

static __always_inline void add_certain(struct pl_scope_slot *scope, __u32 era, __s64 kib,
                                        __s64 inode_count)
{
    if (kib)
        ledger_add_certain(scope, false, era, kib);
    if (inode_count)
        ledger_add_certain(scope, true, era, inode_count);
}

/* No event tells when an unlinked file's last holder lets go, so none is certain here. */
static __always_inline bool is_certain(union pl_charge charge, __u32 era)
{
    return is_of_era(charge, era) && !charge.unlinked && !charge.retired && !charge.weightless;
}

static __always_inline __s64 certain_kib(union pl_charge charge, __u32 era)
{
    return is_certain(charge, era) ? (__s64)charge.kib : 0;
}

static __always_inline __s64 bytes_if(union pl_charge charge, bool unlinked)
{
    return charge.unlinked == unlinked ? pl_charge_bytes(charge) : 0;
}

static __always_inline __s64 if_negative(__s64 change)
{
    return change < 0 ? change : 0;
}

/* Adds or removes all of a charge but its bytes. */
static __always_inline void count_entry(struct pl_scope_slot *scope, union pl_charge charge,
                                        __s64 sign)
{
    if (charge.retired)
        return;
    add(charge.epoch ? &scope->entries[1] : &scope->entries[0], sign);
    if (charge.unlisted)
        add(charge.epoch ? &scope->unlisted[1] : &scope->unlisted[0], sign);
}

/* The certain sums fall before the swap and rise after it. However long a task stalls in between,
 * they stay at or below the sum of the entries, and the fence cannot act on space that is free.
 * `era` must have been loaded after `from`. */
static __always_inline bool swap(struct pl_inode_entry *entry, struct pl_scope_slot *scope,
                                 union pl_charge from, union pl_charge to, __u32 era)
{
    __s64 kib = certain_kib(to, era) - certain_kib(from, era);
    __s64 count = (__s64)is_certain(to, era) - (__s64)is_certain(from, era);

    to.sequence++;
    add_certain(scope, era, if_negative(kib), if_negative(count));
    bool won = __sync_val_compare_and_swap(&entry->charge.word, from.word, to.word) == from.word;
    add_certain(scope, era, (won ? kib : 0) - if_negative(kib),
                (won ? count : 0) - if_negative(count));
    if (!won)
        return false;

    add(&scope->linked_bytes, bytes_if(to, false) - bytes_if(from, false));
    add(&scope->unlinked_bytes, bytes_if(to, true) - bytes_if(from, true));
    if ((from.word ^ to.word) & CHARGE_BITS(.epoch = 1, .unlisted = 1, .retired = 1)) {
        count_entry(scope, to, +1);
        count_entry(scope, from, -1);
    }
    return true;
}

static __always_inline void set_unexplained(struct pl_inode_entry *entry,
                                            struct pl_scope_slot *scope, __u64 bytes)
{
    __u32 kib = bytes >> 10 > __UINT32_MAX__ ? __UINT32_MAX__ : (__u32)(bytes >> 10);
    if (entry->unexplained_kib != kib)
        add(&scope->unexplained_bytes,
            ((__s64)kib - __sync_lock_test_and_set(&entry->unexplained_kib, kib)) * 1024);
}

/* An event that may have freed space, and cannot tell how much, leaves the old size in doubt. */
static __always_inline union pl_charge charge_after(const struct reading *reading)
{
    union pl_charge charge = { reading->seen };
    bool has_size = !(reading->flags & READING_UNSETTLED);
    bool is_sure = has_size && reading->flags & READING_IN_SCOPE;
    __u64 kib = charge.weightless ? 0 : reading->bytes >> 10;

    if (has_size)
        charge.kib = (kib < PL_CHARGE_KIB_MAX ? kib : PL_CHARGE_KIB_MAX) & PL_CHARGE_KIB_MAX;
    if (has_size || reading->flags & READING_MAY_SHRINK)
        charge.era = (reading->era - !is_sure) & PL_CHARGE_ERA_MASK;
    charge.unlinked = (reading->flags & READING_UNLINKED) != 0;
    if (charge.unlinked)
        charge.unlisted = false;
    return charge;
}

/* Says in the reading whether the scope's thresholds need a look. */
__noinline int ledger_flag_growth(struct pl_scope_slot *scope, struct reading *reading)
{
    if (!scope || !reading)
        return 0;
    __s64 level = scope_level(scope);
    if (level > scope->check_above)
        reading->flags |= READING_GREW;
    else if (scope->check_above > level + CHECK_STRIDE)
        scope->check_above = level + CHECK_STRIDE;
    return 0;
}

static __always_inline bool has_gained_inodes(struct pl_scope_slot *scope)
{
    __s32 checked = scope->checked_inodes;
    scope->checked_inodes = (__s32)scope->inodes;
    return scope->inodes > checked;
}

__noinline int ledger_post(struct pl_inode_entry *entry, struct reading *reading)
{
    struct pl_scope_slot *scope = entry ? scope_slot(entry->scope) : NULL;
    if (!scope || !reading)
        return true;
    union pl_charge from = { reading->seen }, to = charge_after(reading);
    if (from.retired)
        return true;
    if (!swap(entry, scope, from, to, reading->era))
        return false;

    bool has_size = !(reading->flags & READING_UNSETTLED);
    bool explained = !reading->unexplained_bytes && !entry->unexplained_kib;
    if (has_size && !explained)
        set_unexplained(entry, scope, reading->unexplained_bytes);
    if (to.unlinked > from.unlinked) {
        entry->links = 0;
        reading->flags |= READING_JUST_UNLINKED;
    }
    if (scope->has_inode_thresholds && (has_gained_inodes(scope) || to.era != from.era))
        reading->flags |= READING_NEW_INODE;
    if (to.word != from.word || !explained)
        ledger_flag_growth(scope, reading);
    /* Only the holder can make an unlinked file certain, whoever has posted its size. */
    if (to.unlinked && to.kib >= CHECK_STRIDE >> 10 && reading->flags & READING_EVENT)
        reading->flags |= READING_GREW;
    return true;
}

__noinline int ledger_try_flags(struct pl_inode_entry *entry, struct pl_scope_slot *scope,
                                __u64 mask, __u64 bits, __u64 generation)
{
    if (!entry || !scope)
        return -ENOENT;
    union pl_charge from = { PL_ONCE(entry->charge.word) };
    union pl_charge to = { (from.word & ~mask) | (bits & mask) };
    order_loads();
    if (from.retired || (generation != ANY_GENERATION && entry->generation != generation))
        return -ENOENT;
    return to.word == from.word || swap(entry, scope, from, to, era_of(scope)) ? 0 : -EAGAIN;
}

static __always_inline bool set_flags(struct pl_inode_entry *entry, struct pl_scope_slot *scope,
                                      __u64 mask, __u64 bits, __u64 generation)
{
    for (int attempt = 0; attempt < SWAP_ATTEMPTS; attempt++) {
        int r = ledger_try_flags(entry, scope, mask, bits, generation);
        if (r != -EAGAIN)
            return r == 0;
    }
    count_failure();
    raise_doubt(scope);
    return false;
}

__noinline int ledger_set_flags(struct pl_inode_entry *entry, __u64 mask, __u64 bits)
{
    struct pl_scope_slot *scope = entry ? scope_slot(entry->scope) : NULL;
    return scope && set_flags(entry, scope, mask, bits, ANY_GENERATION);
}

__noinline int ledger_forget_generation(const struct pl_inode_key *inode_key, __u64 generation)
{
    if (!inode_key)
        return 0;
    struct pl_inode_key key = *inode_key;
    struct pl_inode_entry *entry = bpf_map_lookup_elem(&inodes, &key);
    struct pl_scope_slot *scope = entry ? scope_slot(entry->scope) : NULL;
    __u64 retired = CHARGE_BITS(.retired = 1);
    if (!scope || !set_flags(entry, scope, retired | CHARGE_BITS(.kib = PL_CHARGE_KIB_MAX), retired,
                             generation))
        return 0;

    set_unexplained(entry, scope, 0);
    if (!entry->charge.weightless)
        add(&scope->inodes, -1);
    scope->checked_inodes = 0;
    bpf_map_delete_elem(&inodes, &key);

    __s64 next_check = scope->linked_bytes + scope->unlinked_bytes + CHECK_STRIDE;
    next_check += pl_era_sum_in(scope->certain_kib, era_of(scope)) * 1024;
    if (scope->check_above > next_check)
        scope->check_above = next_check;

    struct pl_tenant_slot *tenant = tenant_slot(scope->tenant);
    if (tenant)
        add(&tenant->entries, -1);
    return 0;
}

__noinline int ledger_try_insert(const struct facts *facts, __u32 scope_id, __u64 charge)
{
    struct pl_scope_slot *scope = scope_slot(scope_id);
    struct pl_tenant_slot *tenant = scope ? tenant_slot(scope->tenant) : NULL;
    if (!facts || !tenant)
        return -ENOENT;
    if (tenant->entries >= tenant->max_entries) {
        scope->out_of_entries = true;
        wake_userspace();
        return -ENOSPC;
    }

    struct pl_inode_entry entry = {
        .charge = { charge },
        .address = facts->address,
        .generation = facts->generation,
        .scope = (__u16)scope_id,
        .links = (__u8)facts->links,
        .history_unknown = !facts->newborn,
        .is_directory = facts->is_directory,
    };
    entry.charge.unlinked = facts->links == 0;
    /* Entries are recycled at once: a late swap meant for the last one must not match. */
    entry.charge.sequence = facts->generation & PL_CHARGE_SEQUENCE_MASK;

    struct pl_inode_key key = facts->key;
    long error = bpf_map_update_elem(&inodes, &key, &entry, BPF_NOEXIST);
    if (error && error != -EEXIST) {
        count_failure();
        ask_for_rescan(scope);
    }
    if (error)
        return (int)error;

    __u32 era = era_of(scope);
    add(&tenant->entries, +1);
    count_entry(scope, entry.charge, +1);
    add(&scope->inodes, !entry.charge.weightless);
    add_certain(scope, era, 0, is_certain(entry.charge, era));
    return 0;
}
