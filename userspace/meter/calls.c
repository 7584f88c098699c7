#include "meter/calls.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <string.h>

#define SWEEP_ENTRIES 1024

static struct pl_batch *take_batch(struct pl_probes *probes, size_t count)
{
    struct pl_batch *batch = &probes->globals->batch;
    pthread_mutex_lock(&probes->batch_lock);
    memset(batch, 0, offsetof(struct pl_batch, visits));
    batch->count = (uint32_t)count;
    return batch;
}

static void return_batch(struct pl_probes *probes)
{
    pthread_mutex_unlock(&probes->batch_lock);
}

static int run(const struct pl_probes *probes, enum pl_filesystem filesystem, enum pl_call call)
{
    LIBBPF_OPTS(bpf_test_run_opts, options);
    return bpf_prog_test_run_opts(probes->filesystems[filesystem].call_fds[call], &options);
}

struct pl_visit_result pl_call_visit(struct pl_probes *probes, enum pl_filesystem filesystem,
                                     uint32_t scope_id, const struct pl_visit *visits, size_t count)
{
    struct pl_batch *batch = take_batch(probes, count);
    batch->scope = (uint16_t)scope_id;
    memcpy(batch->visits, visits, count * sizeof(*visits));
    run(probes, filesystem, PL_CALL_VISIT);

    struct pl_visit_result result = { batch->ret_scope, batch->ret_corrected_bytes };
    return_batch(probes);
    return result;
}

static void settle_batch(struct pl_probes *probes, struct pl_look *looks, size_t count)
{
    struct pl_batch *batch = take_batch(probes, count);
    for (size_t i = 0; i < count; i++)
        batch->looks[i] = (struct pl_look){ .key = looks[i].key };
    for (; batch->filesystem < PL_FILESYSTEM_COUNT; batch->filesystem++)
        if (PL_ONCE(probes->filesystems[batch->filesystem].attached[PL_GEAR_COARSE]))
            run(probes, batch->filesystem, PL_CALL_SETTLE);
    memcpy(looks, batch->looks, count * sizeof(*looks));
    return_batch(probes);
}

void pl_call_settle(struct pl_probes *probes, struct pl_look *looks, size_t count)
{
    for (size_t first = 0; first < count; first += PL_BATCH_MAX)
        settle_batch(probes, looks + first, (size_t)pl_min((int64_t)(count - first), PL_BATCH_MAX));
}

int pl_call_introduce(struct pl_probes *probes, enum pl_filesystem filesystem, uint32_t first)
{
    struct pl_batch *batch = take_batch(probes, probes->vital_count - first);
    for (uint32_t i = first; i < probes->vital_count; i++)
        batch->visits[i - first] = (struct pl_visit){ probes->vital_fds[i], i };
    int r = run(probes, filesystem, PL_CALL_INTRODUCE);
    return_batch(probes);
    return r;
}

static bool is_small(const struct pl_sweep *sweep, const struct pl_scope_slot *scope,
                     const struct pl_inode_key *key, const struct pl_inode_entry *entry)
{
    if (key->ino_low == scope->root_inodes[0] || key->ino_low == scope->root_inodes[1])
        return false;
    /* The probes keep an unlinked file, and queue it in case the settler has lost it. */
    return entry->charge.unlinked || (pl_charge_bytes(entry->charge) < sweep->floor_bytes &&
                                      (!entry->is_directory || sweep->with_directories));
}

static bool is_chosen(const struct pl_sweep *sweep, const struct pl_scope_slot *scope,
                      const struct pl_inode_key *key, const struct pl_inode_entry *entry)
{
    switch (sweep->kind) {
    case PL_SWEEP_RETIRED:
        return !PL_ONCE(scope->live);
    case PL_SWEEP_UNFOUND:
        return entry->scope == sweep->id && entry->charge.epoch != scope->epoch;
    case PL_SWEEP_SMALL:
        return scope->tenant == sweep->id && scope->thinned && is_small(sweep, scope, key, entry);
    default:
        return entry->scope == sweep->id && pl_charge_bytes(entry->charge) >= sweep->floor_bytes;
    }
}

/* Any filesystem's program can drop any entry. */
static enum pl_filesystem any_loaded(const struct pl_probes *probes)
{
    enum pl_filesystem filesystem = 0;
    while (probes->filesystems[filesystem].object != probes->maps_owner)
        filesystem++;
    return filesystem;
}

static void drop(struct pl_probes *probes, const struct pl_look *chosen, size_t count,
                 bool thinning)
{
    for (size_t first = 0; first < count; first += PL_BATCH_MAX) {
        struct pl_batch *batch =
            take_batch(probes, (size_t)pl_min((int64_t)(count - first), PL_BATCH_MAX));
        batch->thinning = thinning;
        for (size_t i = 0; i < batch->count; i++)
            batch->keys[i] = chosen[first + i].key;
        run(probes, any_loaded(probes), PL_CALL_SWEEP);
        return_batch(probes);
    }
}

bool pl_sweep_step(struct pl_probes *probes, struct pl_sweep *sweep)
{
    struct pl_inode_key keys[SWEEP_ENTRIES];
    struct pl_inode_entry entries[SWEEP_ENTRIES];
    struct pl_look chosen[SWEEP_ENTRIES];
    uint32_t count = SWEEP_ENTRIES;
    size_t chosen_count = 0;

    int r = bpf_map_lookup_batch(pl_probes_map_fd(probes, "inodes"),
                                 sweep->started ? &sweep->position : NULL, &sweep->position, keys,
                                 entries, &count, NULL);
    if (r < 0 && r != -ENOENT)
        return false;
    sweep->started = true;

    for (uint32_t i = 0; i < count; i++) {
        if (!is_chosen(sweep, &probes->scopes[entries[i].scope], &keys[i], &entries[i]))
            continue;
        chosen[chosen_count++].key = keys[i];
        if (!entries[i].charge.unlinked)
            sweep->dropped_bytes += pl_charge_bytes(entries[i].charge);
    }
    if (sweep->kind == PL_SWEEP_LARGE)
        pl_call_settle(probes, chosen, chosen_count);
    else
        drop(probes, chosen, chosen_count, sweep->kind == PL_SWEEP_SMALL);
    return r == 0;
}
