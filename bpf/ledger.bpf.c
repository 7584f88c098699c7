#include "ledger.h"

#include "fence.h"

#define SECTOR_SHIFT 9
#define SECTORS_MAX ((1ULL << 40) - 1)

char LICENSE[] SEC("license") = "GPL";

struct pl_shared shared;

static __always_inline __s64 bytes_of(union pl_charge charge, bool unlinked)
{
    return charge.unlinked == unlinked ? pl_charge_bytes(charge) : 0;
}

static __always_inline void add(__s64 *counter, __s64 amount)
{
    if (amount)
        __sync_fetch_and_add(counter, amount);
}

static __always_inline __s64 if_negative(__s64 change)
{
    return change < 0 ? change : 0;
}

/* Adds or removes all of a charge but its bytes. */
static __always_inline void count_entry(struct pl_scope_slot *scope, __u64 word, __s64 sign)
{
    union pl_charge charge = { word };
    if (charge.retired)
        return;
    add(charge.epoch ? &scope->entries[1] : &scope->entries[0], sign);
    if (charge.unlisted)
        add(charge.epoch ? &scope->unlisted[1] : &scope->unlisted[0], sign);
}

/* Counters fall before the swap and rise after it. However long a task stalls in between, they stay
 * at or below the sum of the entries, and the fence cannot act on space that is already free. */
static __always_inline bool swap(struct pl_inode_entry *entry, struct pl_scope_slot *scope,
                                 union pl_charge from, union pl_charge to)
{
    __s64 linked = bytes_of(to, false) - bytes_of(from, false);
    __s64 unlinked = bytes_of(to, true) - bytes_of(from, true);

    to.sequence++;
    add(&scope->linked_bytes, if_negative(linked));
    add(&scope->unlinked_bytes, if_negative(unlinked));
    bool won = __sync_val_compare_and_swap(&entry->charge.word, from.word, to.word) == from.word;
    if (won && linked < 0 && unlinked > 0 && PL_ONCE(scope->visited))
        add(&scope->excused_bytes, unlinked);
    if (won && to.unlinked > from.unlinked && PL_ONCE(scope->visited))
        __sync_fetch_and_add(&scope->excused_inodes, 1);
    add(&scope->linked_bytes, (won ? linked : 0) - if_negative(linked));
    add(&scope->unlinked_bytes, (won ? unlinked : 0) - if_negative(unlinked));

    if (won && (from.word ^ to.word) & CHARGE_BITS(.epoch = 1, .unlisted = 1, .retired = 1)) {
        count_entry(scope, to.word, +1);
        count_entry(scope, from.word, -1);
    }
    return won;
}

static __always_inline void after_shrinking(struct pl_scope_slot *scope)
{
    __s64 next_check = scope->linked_bytes + scope->unlinked_bytes + PL_CHECK_STRIDE_BYTES;
    if (scope->check_above_bytes > next_check)
        scope->check_above_bytes = next_check;
}

/* The kernel itself can hold a deleted file for a while: a sync by anyone on the node does, until
 * its I/O ends. That is not the tenant's doing, and no event marks it. So large unlinked files are
 * remembered, and dropped as soon as they are seen to have no dentry, and thus no open file. */
#define WATCHED_SECTORS_MIN 256

/* 0 if the address is no longer that of a tracked, unlinked inode. */
__noinline int ledger_unlinked_sectors(__u64 address)
{
    struct pl_inode_entry *entry = address ? entry_of((struct inode *)address, false) : NULL;
    if (!entry || !entry->charge.unlinked)
        return 0;
    return entry->charge.sectors < __INT_MAX__ ? (int)entry->charge.sectors : __INT_MAX__;
}

/* Takes the place of a file that is gone, or else of the smallest, if that is smaller. */
__noinline int ledger_watch(__u32 tenant_id, __u64 address)
{
    struct pl_tenant_slot *tenant = tenant_slot(tenant_id);
    if (!tenant)
        return 0;
    for (int i = 0; i < PL_WATCHED_FILES; i++)
        if (tenant->watched[i] == address)
            return 0;

    int least = ledger_unlinked_sectors(address);
    __u64 *smallest = NULL;
    for (int i = 0; i < PL_WATCHED_FILES; i++) {
        __u64 *place = &tenant->watched[i], present = PL_ONCE(*place);
        int sectors = ledger_unlinked_sectors(present);
        if (sectors == 0 && __sync_val_compare_and_swap(place, present, address) == present)
            return 0;
        if (sectors > 0 && sectors < least) {
            least = sectors;
            smallest = place;
        }
    }
    if (smallest)
        *smallest = address;
    return 0;
}

static __always_inline bool should_watch(union pl_charge from, union pl_charge to)
{
    bool gained_a_bit = ((__u64)to.sectors ^ from.sectors) > from.sectors;
    return to.unlinked && to.sectors >= WATCHED_SECTORS_MIN && (!from.unlinked || gained_a_bit);
}

__noinline int ledger_drop_if_closed(__u64 *place)
{
    __u64 address = place ? PL_ONCE(*place) : 0;
    if (!address)
        return 0;
    struct inode *inode = (struct inode *)address;
    struct pl_inode_entry *entry = entry_of(inode, false);
    bool is_unlinked = entry && entry->charge.unlinked;
    if (is_unlinked && first_alias(inode))
        return 0;

    struct pl_inode_key key = key_of(inode, false);
    __sync_val_compare_and_swap(place, address, 0);
    return is_unlinked ? ledger_forget(&key) : 0;
}

static __always_inline void record_peak(struct pl_scope_slot *scope)
{
    struct pl_slot_figures figures = pl_slot_figures(scope, &shared);
    if (figures.linked_bytes + figures.unlinked_bytes > scope->peak_bytes)
        scope->peak_bytes = figures.linked_bytes + figures.unlinked_bytes;
}

static __always_inline void after_growing(struct pl_scope_slot *scope, __u32 flags)
{
    if (scope->linked_bytes + scope->unlinked_bytes <= scope->check_above_bytes) {
        if (scope->unlinked_bytes == 0)
            record_peak(scope);
        return;
    }
    struct pl_tenant_slot *tenant = tenant_slot(scope->tenant);
    for (int i = 0; tenant && i < PL_WATCHED_FILES; i++)
        if (tenant->watched[i])
            ledger_drop_if_closed(&tenant->watched[i]);
    record_peak(scope);
    fence_check(scope, flags & READING_DIRECTORY ? GROWTH_DIRECTORY : GROWTH_FILE);
}

static __always_inline void check_inodes(struct pl_scope_slot *scope)
{
    __s32 checked = scope->checked_inodes;
    scope->checked_inodes = (__s32)scope->inodes;
    if (scope->inodes > checked)
        fence_check(scope, GROWTH_INODES);
}

__noinline int ledger_post(struct pl_inode_entry *entry, const struct reading *reading)
{
    if (!entry || !reading)
        return true;
    union pl_charge from = { reading->seen }, to = from;
    __u32 flags = reading->flags;
    if (from.retired)
        return true;
    struct pl_scope_slot *scope = scope_slot(entry->scope);
    if (!scope)
        return true;

    __u64 sectors = from.weightless ? 0 : reading->bytes >> SECTOR_SHIFT;
    __u64 ceiling = flags & READING_UNSETTLED ? from.sectors : SECTORS_MAX;
    to.sectors = (sectors < ceiling ? sectors : ceiling) & SECTORS_MAX;
    to.unlinked = (flags & READING_UNLINKED) != 0;
    if (to.unlinked)
        to.unlisted = false;
    if (flags & READING_UNSETTLED && to.word == from.word)
        return true;

    if (!swap(entry, scope, from, to))
        return false;
    if (should_watch(from, to))
        ledger_watch(scope->tenant, reading->address);
    if (scope->has_inode_marks)
        check_inodes(scope);
    if (to.sectors < from.sectors)
        after_shrinking(scope);
    if (!to.unlinked && from.unlinked)
        scope->check_above_bytes = 0;
    if (to.sectors > from.sectors || to.unlinked < from.unlinked)
        after_growing(scope, flags);
    return true;
}

static __always_inline void count_failure(struct pl_scope_slot *scope)
{
    __sync_fetch_and_add(&shared.failed_updates, 1);
    ask_for_rescan(scope);
}

__noinline int ledger_give_up(const struct pl_inode_entry *entry)
{
    count_failure(live_scope(entry));
    return 0;
}

static __always_inline bool set_bits(struct pl_inode_entry *entry, struct pl_scope_slot *scope,
                                     __u64 mask, __u64 bits)
{
    for (int attempt = 0; attempt < POST_ATTEMPTS; attempt++) {
        union pl_charge from = { PL_ONCE(entry->charge.word) };
        union pl_charge to = { (from.word & ~mask) | (bits & mask) };
        if (from.retired)
            return false;
        if (to.word == from.word || swap(entry, scope, from, to))
            return true;
    }
    count_failure(scope);
    return false;
}

__noinline int ledger_set_flags(struct pl_inode_entry *entry, __u64 mask, __u64 bits)
{
    struct pl_scope_slot *scope = entry ? scope_slot(entry->scope) : NULL;
    return scope && set_bits(entry, scope, mask, bits);
}

__noinline int ledger_forget(const struct pl_inode_key *inode_key)
{
    if (!inode_key)
        return 0;
    struct pl_inode_key key = *inode_key;
    struct pl_inode_entry *entry = bpf_map_lookup_elem(&inodes, &key);
    struct pl_scope_slot *scope = entry ? scope_slot(entry->scope) : NULL;
    if (!scope)
        return 0;

    __u64 retired = CHARGE_BITS(.retired = 1);
    if (!set_bits(entry, scope, retired | CHARGE_BITS(.sectors = SECTORS_MAX), retired))
        return 0;
    if (!entry->charge.weightless)
        add(&scope->inodes, -1);
    scope->checked_inodes = 0;
    bpf_map_delete_elem(&inodes, &key);
    after_shrinking(scope);

    struct pl_tenant_slot *tenant = tenant_slot(scope->tenant);
    if (tenant)
        add(&tenant->entries, -1);
    return 0;
}

/* Another task may have inserted this very inode first; anything else in its place is left over. */
static __always_inline bool is_left_over(const struct facts *facts, __u32 scope_id)
{
    struct pl_inode_entry *entry = entry_for(facts);
    return !entry || entry->scope != scope_id;
}

__noinline int ledger_insert(const struct facts *facts, const struct placement *placement)
{
    struct pl_scope_slot *scope = placement ? scope_slot(placement->scope_id) : NULL;
    struct pl_tenant_slot *tenant = scope ? tenant_slot(scope->tenant) : NULL;
    if (!facts || !tenant)
        return false;
    if (tenant->entries >= tenant->max_entries) {
        scope->out_of_entries = true;
        wake_userspace();
        return false;
    }

    struct pl_inode_entry entry = {
        .charge = placement->charge,
        .generation = facts->generation,
        .scope = (__u16)placement->scope_id,
        .links = (__u8)facts->links,
        .history_unknown = !facts->newborn,
    };
    /* Entries are recycled at once: a late swap meant for the last one must not match. */
    entry.charge.sequence = facts->generation & 0x3ffff;

    struct pl_inode_key key = facts->key;
    long error = bpf_map_update_elem(&inodes, &key, &entry, BPF_NOEXIST);
    if (error == -EEXIST) {
        if (!is_left_over(facts, placement->scope_id))
            return true;
        ledger_forget(&facts->key);
        error = bpf_map_update_elem(&inodes, &key, &entry, BPF_NOEXIST);
    }
    if (error) {
        count_failure(scope);
        return false;
    }

    add(&tenant->entries, +1);
    count_entry(scope, entry.charge.word, +1);
    if (!entry.charge.weightless)
        add(&scope->inodes, +1);
    return true;
}

/* Drops an entry that its scope's last scan did not find, or whose scope is gone. */
__noinline int ledger_sweep_one(__u64 key_address, bool keep_unlinked)
{
    struct pl_inode_key key;
    if (bpf_probe_read_user(&key, sizeof(key), (void *)key_address) < 0)
        return 0;

    struct pl_inode_entry *entry = bpf_map_lookup_elem(&inodes, &key);
    struct pl_scope_slot *scope = live_scope(entry);
    if (!entry || (scope && entry->charge.epoch == scope->epoch))
        return 0;
    if (scope && keep_unlinked && entry->charge.unlinked)
        return ledger_set_flags(entry, CHARGE_BITS(.epoch = 1),
                                CHARGE_BITS(.epoch = scope->epoch & 1));
    return ledger_forget(&key);
}

SEC("raw_tp")
int sweep(struct pl_batch *batch)
{
    for (__u64 i = 0; i < PL_BATCH_MAX && i < batch->count; i++)
        ledger_sweep_one(batch->items + i * sizeof(struct pl_inode_key), batch->keep_unlinked);
    return 0;
}
