#include "meter/written.h"

#include <bpf/libbpf.h>
#include <uthash.h>

#include "base/array.h"
#include "meter/calls.h"
#include "meter/pace.h"

/* A write that begins later than this after an event has an event of its own, since the timestamp
 * has moved. It goes by the coarse clock, which stands still while a hypervisor holds up the CPU
 * that keeps it. */
#define SILENT_WRITES_NS (25 * PL_MILLISECOND)

struct pl_written_file {
    struct pl_look look;
    int64_t queued_ns; /* 0 once its last write has been seen */
    UT_hash_handle hh;
};

struct round {
    struct pl_written_file *files[PL_BATCH_MAX];
    struct pl_look looks[PL_BATCH_MAX];
    size_t count;
    struct pl_settling result;
};

/* One that there is no memory for waits for its writeback, or for an audit. */
static int take_key(void *context, void *data, size_t size)
{
    struct pl_written_files *files = context;
    struct pl_written_file *file;
    HASH_FIND(hh, files->table, data, size, file);

    if (!file && (file = calloc(1, sizeof(*file)))) {
        file->look.key = *(const struct pl_inode_key *)data;
        HASH_ADD(hh, files->table, look.key, sizeof(file->look.key), file);
        if (!file->hh.tbl)
            free(PL_MOVE(file));
    }
    if (file)
        file->queued_ns = PL_UNLIMITED;
    return 0;
}

int pl_written_files_init(struct pl_written_files *files, struct pl_probes *probes)
{
    files->probes = probes;
    files->queue = ring_buffer__new(pl_probes_map_fd(probes, "written"), take_key, files, NULL);
    return files->queue ? 0 : -ENOMEM;
}

static void drop(struct pl_written_files *files, struct pl_written_file *file)
{
    HASH_DEL(files->table, file);
    free(file);
}

void pl_written_files_done(struct pl_written_files *files)
{
    while (files->table)
        drop(files, files->table);
    ring_buffer__free(PL_MOVE(files->queue));
}

int pl_written_files_fd(const struct pl_written_files *files)
{
    return ring_buffer__epoll_fd(files->queue);
}

static void look_at_batch(struct pl_written_files *files, struct round *round)
{
    pl_call_settle(files->probes, round->looks, round->count);

    for (size_t i = 0; i < round->count; i++) {
        struct pl_written_file *file = round->files[i];
        const struct pl_look *look = &round->looks[i];
        round->result.unlinked_changed |=
            look->open && (!file->look.open || look->bytes != file->look.bytes);
        file->look = *look;

        if (!look->scope || (!look->busy && files->now_ns - file->queued_ns > SILENT_WRITES_NS))
            file->queued_ns = 0;
        round->result.has_more |= file->queued_ns != 0;
        if (!file->queued_ns && !look->unlinked)
            drop(files, file);
    }
    round->count = 0;
}

struct pl_settling pl_written_files_settle(struct pl_written_files *files)
{
    /* An inode is queued once a round. Its events until the round changes are covered by now_ns. */
    struct round round = { .result.has_more = ring_buffer__consume(files->queue) > 0 };
    __atomic_fetch_add(&files->probes->globals->node.round, 1, __ATOMIC_SEQ_CST);
    files->now_ns = pl_coarse_monotonic_ns();

    bool with_unlinked = files->now_ns >= files->unlinked_due_ns;
    int64_t started_cpu_ns = with_unlinked ? pl_thread_cpu_ns() : 0;
    struct pl_written_file *file, *next;
    HASH_ITER (hh, files->table, file, next) {
        if (!file->queued_ns && !with_unlinked)
            continue;
        file->queued_ns = pl_min(file->queued_ns, files->now_ns);
        round.files[round.count] = file;
        round.looks[round.count++] = file->look;
        if (round.count == PL_BATCH_MAX)
            look_at_batch(files, &round);
    }
    look_at_batch(files, &round);
    if (with_unlinked)
        files->unlinked_due_ns =
            files->now_ns + pl_background_rest_ns(pl_thread_cpu_ns() - started_cpu_ns);
    return round.result;
}

void pl_written_files_list_unlinked(const struct pl_written_files *files, uint32_t scope_id,
                                    struct pl_look **looks, size_t *count)
{
    for (const struct pl_written_file *file = files->table; file; file = file->hh.next) {
        bool is_wanted = file->look.unlinked && file->look.scope == scope_id;
        struct pl_look *place = is_wanted ? PL_APPEND(*looks, *count) : NULL;
        if (place)
            *place = file->look;
    }
}
