#include "meter/scan.h"

#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>

#include "meter/walker.h"

/* Each pass finds the directories that were moved behind the last one's back. */
#define PASSES_MAX 16
#define WALK_STEPS 256
#define ROOTS 2
/* In a scope that takes long to walk, large files that are in doubt are read again first. */
#define MANY_ENTRIES 20000
#define LARGE_BYTES (256 * PL_KIB)

struct pl_scan {
    struct pl_scan_target target;
    struct pl_scope_slot *slot;
    struct pl_sweep large_files;
    bool reading_large_files;

    unsigned passes;
    size_t next_root;
    struct pl_walker *walker;
    struct pl_visit visits[PL_BATCH_MAX];
    size_t visit_count;

    bool walking;
    struct pl_sweep sweep;
    struct pl_scan_result result;
};

static const char *root_path(const struct pl_scope_spec *spec, size_t index)
{
    return index == 0 ? spec->path : spec->workdir;
}

static struct pl_visit_result visit(const struct pl_scan_target *target,
                                    const struct pl_visit *visits, size_t count)
{
    return pl_call_visit(target->probes, target->filesystem, target->scope_id, visits, count);
}

/* 1 if the probes have the path in the scope, 0 if not, or -errno. */
static int visit_path(const struct pl_scan_target *target, const char *path,
                      enum pl_visit_kind kind)
{
    PL_AUTO(pl_closep) int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? -errno : visit(target, &(struct pl_visit){ fd, kind }, 1).scope_id != 0;
}

/* The probes see a rename before its names change. Listing the parent waits for its end. */
static void await_renames_beside(const char *path)
{
    PL_AUTO(pl_freep) char *copy = strdup(path);
    DIR *parent = copy ? opendir(dirname(copy)) : NULL;
    if (!parent)
        return;
    (void)!readdir(parent);
    closedir(parent);
}

enum pl_root_state pl_scan_check_root(const struct pl_scan_target *target)
{
    struct pl_scope_slot *slot = &target->probes->scopes[target->scope_id];
    uint32_t moves = PL_ONCE(slot->root_moves);
    if (moves != slot->root_moves_checked)
        await_renames_beside(target->spec->path);

    int r = visit_path(target, target->spec->path, PL_VISIT_QUERY);
    /* A root that was moved took its files along. One that was removed left its unlinked ones. */
    if (r <= 0 && __atomic_exchange_n(&slot->root_inodes[0], 0, __ATOMIC_SEQ_CST) &&
        !PL_ONCE(slot->root_removed))
        __atomic_fetch_add(&slot->doubts, 1, __ATOMIC_SEQ_CST);
    __atomic_store_n(&slot->root_moves_checked, moves, __ATOMIC_SEQ_CST);
    return r < 0 ? PL_ROOT_MISSING : r ? PL_ROOT_TRACKED : PL_ROOT_REPLACED;
}

void pl_scan_restart(struct pl_scan *scan)
{
    const struct pl_scan_target *target = &scan->target;
    const struct pl_scope_spec *spec = target->spec;
    if (!scan->walking)
        __atomic_fetch_add(&target->probes->globals->node.scanning, 1, __ATOMIC_SEQ_CST);
    scan->walking = true;
    scan->next_root = 0;
    pl_walker_free(PL_MOVE(scan->walker));

    /* The kubelet counts neither a log directory itself nor an overlay's workdir. */
    int r = visit_path(target, spec->path, spec->flat ? PL_VISIT_WEIGHTLESS_ROOT : PL_VISIT_ROOT);
    scan->result.root_missing = r < 0;
    if (spec->workdir)
        visit_path(target, spec->workdir, PL_VISIT_WORKDIR);
}

int pl_scan_new(const struct pl_scan_target *target, struct pl_scan **ret)
{
    struct pl_scan *scan = calloc(1, sizeof(*scan));
    if (!scan)
        return -ENOMEM;
    struct pl_scope_slot *slot = &target->probes->scopes[target->scope_id];
    uint32_t era = pl_era(slot, &target->probes->globals->node);
    int64_t in_doubt_bytes =
        PL_ONCE(slot->linked_bytes) - pl_era_sum_in(PL_ONCE(slot->certain_kib), era) * PL_KIB;

    scan->target = *target;
    scan->slot = slot;
    scan->sweep = (struct pl_sweep){ .kind = PL_SWEEP_UNFOUND, .id = target->scope_id };
    scan->large_files = (struct pl_sweep){ .kind = PL_SWEEP_LARGE,
                                           .id = target->scope_id,
                                           .floor_bytes = LARGE_BYTES };
    scan->reading_large_files =
        PL_ONCE(slot->inodes) > MANY_ENTRIES && in_doubt_bytes > LARGE_BYTES;
    scan->walking = true;
    __atomic_fetch_add(&target->probes->globals->node.scanning, 1, __ATOMIC_SEQ_CST);
    __atomic_store_n(&slot->epoch, !slot->epoch, __ATOMIC_SEQ_CST);
    pl_scan_restart(scan);
    *ret = scan;
    return 0;
}

static void stop_walking(struct pl_scan *scan)
{
    if (scan->walking)
        __atomic_fetch_sub(&scan->target.probes->globals->node.scanning, 1, __ATOMIC_SEQ_CST);
    scan->walking = false;
}

void pl_scan_free(struct pl_scan *scan)
{
    if (!scan)
        return;
    stop_walking(scan);
    pl_walker_free(scan->walker);
    free(scan);
}

/* Descriptors come in runs of consecutive numbers, and one call closes a run. */
static void close_visited(const struct pl_visit *visits, size_t count)
{
    for (size_t first = 0, last = 0; first < count; first = ++last) {
        while (last + 1 < count && visits[last + 1].fd == visits[last].fd + 1)
            last++;
        if (close_range((unsigned)visits[first].fd, (unsigned)visits[last].fd, 0) == 0)
            continue;
        for (size_t i = first; i <= last; i++)
            close(visits[i].fd);
    }
}

/* Visits the files that are waiting and then, if given, a directory that the walker owns. */
static void flush(struct pl_scan *scan, const struct pl_visit *directory)
{
    size_t files = scan->visit_count;
    if (directory)
        scan->visits[scan->visit_count++] = *directory;
    if (scan->visit_count > 0)
        scan->result.corrected_bytes +=
            visit(&scan->target, scan->visits, scan->visit_count).corrected_bytes;
    close_visited(scan->visits, files);
    scan->visit_count = 0;
}

static void queue_file(struct pl_scan *scan, const struct pl_walk_step *step)
{
    int fd = pl_open_beneath(step->fd, step->name, O_PATH);
    if (fd == -EMFILE) {
        flush(scan, NULL);
        fd = pl_open_beneath(step->fd, step->name, O_PATH);
    }
    if (fd >= 0)
        scan->visits[scan->visit_count++] = (struct pl_visit){ fd, PL_VISIT_FOUND };
    if (scan->visit_count == PL_BATCH_MAX - 1)
        flush(scan, NULL);
}

static void enter_directory(struct pl_scan *scan, const struct pl_walk_step *step)
{
    bool is_overlays_own = scan->next_root == ROOTS && step->depth == 1;
    if (step->depth > 0)
        flush(scan, &(struct pl_visit){ step->fd,
                                        is_overlays_own ? PL_VISIT_WEIGHTLESS : PL_VISIT_FOUND });
}

/* Returns false when there is no tree left to walk. */
static bool open_next_tree(struct pl_scan *scan)
{
    const struct pl_scope_spec *spec = scan->target.spec;
    while (!scan->walker) {
        if (scan->next_root == ROOTS) {
            if (PL_ONCE(scan->slot->unlisted[scan->slot->epoch]) <= 0 ||
                ++scan->passes == PASSES_MAX)
                return false;
            scan->next_root = 0;
        }
        /* A root that is a file, or is gone, has nothing to walk. */
        const char *path = root_path(spec, scan->next_root++);
        if (path)
            pl_walker_new(path, spec->flat, &scan->walker);
    }
    return true;
}

static void walk_some(struct pl_scan *scan)
{
    for (int i = 0; i < WALK_STEPS; i++) {
        if (!open_next_tree(scan)) {
            stop_walking(scan);
            return;
        }
        struct pl_walk_step step = pl_walker_next(scan->walker);
        if (step.event == PL_WALK_FILE)
            queue_file(scan, &step);
        else if (step.event == PL_WALK_ENTERED)
            enter_directory(scan, &step);
        else if (step.event == PL_WALK_LISTED)
            flush(scan, &(struct pl_visit){ step.fd, PL_VISIT_LISTED });
        else if (step.event == PL_WALK_STARVED)
            flush(scan, NULL);
        else if (step.event == PL_WALK_END)
            pl_walker_free(PL_MOVE(scan->walker));
    }
}

bool pl_scan_step(struct pl_scan *scan, struct pl_scan_result *ret)
{
    struct pl_scope_slot *slot = scan->slot;
    struct pl_probes *probes = scan->target.probes;

    if (scan->reading_large_files) {
        scan->reading_large_files = pl_sweep_step(probes, &scan->large_files);
        return false;
    }
    if (scan->walking) {
        walk_some(scan);
        flush(scan, NULL);
        if (scan->walking)
            return false;
    }
    if (PL_ONCE(slot->entries[!slot->epoch]) != 0 && pl_sweep_step(probes, &scan->sweep))
        return false;

    PL_ONCE(slot->check_above) = 0;
    *ret = scan->result;
    ret->corrected_bytes += scan->sweep.dropped_bytes;
    return true;
}
