#include "disk/ledger.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"

#define MEMORY_NS (PL_GROWTH_MINUTES * PL_MINUTE)
/* A file can stay dirty for this long, and then a slow write to it has no event. */
#define DIRTY_NS (40 * PL_SECOND)
#define BUSY_NS (5 * PL_SECOND)
#define SHORT_PERIOD_NS (2 * PL_SECOND)
#define LONG_PERIOD_NS (30 * PL_SECOND)
#define SHARED_NS (10 * PL_SECOND)
/* Larger files are seen as they fill, so a sampled file stands for others only up to this size. */
#define SMALL_FILE_BYTES PL_MIB
/* A deletion has no event, and that of such a file should show soon. */
#define LARGE_FILE_BYTES (64 * PL_MIB)
/* A busy writer has an event every few megabytes. Growth far past its events is someone else's, by
 * a way of writing that has none. */
#define VOUCHED_BYTES (64 * PL_MIB)
#define MOST_VOUCHED_BYTES PL_GIB
/* The event for those megabytes comes with the task's next write, which may be to its log. */
#define PACED_BYTES (16 * PL_MIB)
#define MOST_DIRTIED_BYTES (256 * PL_MIB)
#define SECOND_CHANCES 16
#define MOST_PERCENT 80

/* ---- Growers ---- */

static struct pl_grower_key key_of(dev_t device, enum pl_grower_kind kind, const char *name)
{
    struct pl_grower_key key = { .device = device, .kind = kind };
    snprintf(key.name, sizeof(key.name), "%s", name);
    return key;
}

struct pl_grower *pl_ledger_find(const struct pl_ledger *ledger, dev_t device,
                                 enum pl_grower_kind kind, const char *name)
{
    struct pl_grower_key key = key_of(device, kind, name);
    struct pl_grower *grower;
    HASH_FIND(hh, ledger->growers, &key, sizeof(key), grower);
    return grower;
}

static void drop_file(struct pl_ledger *ledger, struct pl_followed_file *file)
{
    HASH_DEL(ledger->files, file);
    file->grower->file_count--;
    file->grower->speculative_bytes -= file->speculative_bytes;
    free(file->path);
    free(file);
}

static void drop_grower(struct pl_ledger *ledger, struct pl_grower *grower)
{
    for (struct pl_followed_file *file = ledger->files, *next; file && grower->file_count > 0;
         file = next) {
        next = file->hh.next;
        if (file->grower == grower)
            drop_file(ledger, file);
    }
    HASH_DEL(ledger->growers, grower);
    free(grower->namespace);
    free(grower->pod);
    free(grower);
}

static int64_t weight_of(const struct pl_grower *grower)
{
    return pl_growth_lately(&grower->own) + pl_growth_lately(&grower->outside);
}

static void drop_least_grower(struct pl_ledger *ledger)
{
    struct pl_grower *least = ledger->growers;
    for (struct pl_grower *each = least; each; each = each->hh.next)
        if (weight_of(each) < weight_of(least))
            least = each;
    if (least)
        drop_grower(ledger, least);
}

/* It may drop another grower, with its files. NULL when memory runs out. */
static struct pl_grower *ensure_grower(struct pl_ledger *ledger, dev_t device,
                                       enum pl_grower_kind kind, const char *name, int64_t now_ns)
{
    struct pl_grower *known = pl_ledger_find(ledger, device, kind, name);
    if (known)
        return known;
    if (HASH_COUNT(ledger->growers) == PL_GROWERS_MAX)
        drop_least_grower(ledger);

    PL_AUTO(pl_freep) struct pl_grower *grower = calloc(1, sizeof(*grower));
    if (!grower)
        return NULL;
    grower->key = key_of(device, kind, name);
    grower->changed_ns = now_ns;
    /* It stood still at the last sample, so its pace shows with the next. */
    pl_trend_add(&grower->own.trend, ledger->sampled_ns, 0);
    grower->outside = grower->alone = grower->own;
    HASH_ADD(hh, ledger->growers, key, sizeof(grower->key), grower);
    return grower->hh.tbl ? PL_MOVE(grower) : NULL;
}

static size_t minute_slot(int64_t time_ns)
{
    return (size_t)(time_ns / PL_MINUTE % PL_GROWTH_MINUTES);
}

static void grow(const struct pl_ledger *ledger, struct pl_growth *growth, int64_t bytes)
{
    growth->total_bytes += bytes;
    growth->by_minute[minute_slot(ledger->sampled_ns)] += bytes;
}

/* What was freed counts only against what was added before it. */
int64_t pl_growth_lately(const struct pl_growth *growth)
{
    int64_t newest_ns = growth->trend.samples[pl_max((int64_t)growth->trend.count - 1, 0)].time_ns;
    int64_t bytes = 0;

    for (int64_t i = 1; i <= PL_GROWTH_MINUTES; i++)
        bytes = pl_max(0, bytes + growth->by_minute[minute_slot(newest_ns + i * PL_MINUTE)]);
    return bytes;
}

int64_t pl_ledger_sure_pace(const struct pl_ledger *ledger, const struct pl_grower *grower,
                            int64_t disk_bytes_per_second)
{
    int64_t pace = pl_trend_rate(&grower->alone.trend), claimed = 0;

    for (const struct pl_grower *each = ledger->growers; each && pace > 0; each = each->hh.next)
        if (each->key.device == grower->key.device)
            claimed +=
                pl_max(0, pl_trend_rate(&each->own.trend) + pl_trend_rate(&each->outside.trend));
    return pace > 0 ? pl_max(0, pace - pl_max(0, claimed - disk_bytes_per_second)) : pace;
}

void pl_ledger_post_own(struct pl_ledger *ledger, dev_t device, const char *pod_uid, int64_t bytes,
                        int64_t now_ns)
{
    struct pl_grower *grower = ensure_grower(ledger, device, PL_GROWER_POD, pod_uid, now_ns);
    if (!grower)
        return;
    grow(ledger, &grower->own, bytes);
    grower->changed_ns = now_ns;
}

/* ---- Files ---- */

static struct pl_followed_file *find_file(const struct pl_ledger *ledger, struct pl_inode_id id)
{
    struct pl_followed_file *file;
    HASH_FIND(hh, ledger->files, &id, sizeof(id), file);
    return file;
}

/* Frees the file and returns false if memory runs out. */
static bool append_file(struct pl_ledger *ledger, struct pl_followed_file *file)
{
    HASH_ADD(hh, ledger->files, id, sizeof(file->id), file);
    if (file->hh.tbl)
        return true;
    file->grower->file_count--;
    file->grower->speculative_bytes -= file->speculative_bytes;
    free(file->path);
    free(file);
    return false;
}

static void move_to_back(struct pl_ledger *ledger, struct pl_followed_file *file)
{
    HASH_DEL(ledger->files, file);
    append_file(ledger, file);
}

/* A flood of small files must not push out the names of large ones. */
static void make_room(struct pl_ledger *ledger)
{
    for (int turn = 0; HASH_COUNT(ledger->files) >= PL_FOLLOWED_FILES_MAX; turn++) {
        struct pl_followed_file *oldest = ledger->files;
        if (turn < SECOND_CHANCES && oldest->bytes > SMALL_FILE_BYTES && oldest->grown_bytes > 0)
            move_to_back(ledger, oldest);
        else
            drop_file(ledger, oldest);
    }
}

static struct pl_followed_file *follow(struct pl_ledger *ledger, struct pl_grower *grower,
                                       const struct pl_file_reading *reading)
{
    const struct pl_write *write = &reading->write;

    if (!reading->path) /* it could be a pod's own */
        return NULL;
    make_room(ledger);
    struct pl_followed_file *file = calloc(1, sizeof(*file));
    if (!file)
        return NULL;
    file->id = write->file;
    file->grower = grower;
    file->bytes = pl_min(write->bytes, reading->bytes);
    file->weight = write->weight;
    grower->file_count++;
    return append_file(ledger, file) ? file : NULL;
}

/* Growth goes to a file's latest writer, which is a guess while it has several. */
static void hand_over(struct pl_followed_file *file, struct pl_grower *grower, int64_t now_ns)
{
    if (file->grower == grower)
        return;
    file->grower->file_count--;
    file->grower->speculative_bytes -= file->speculative_bytes;
    file->grower = grower;
    grower->file_count++;
    grower->speculative_bytes += file->speculative_bytes;
    file->grown_bytes = file->vouched_bytes = 0;
    file->shared_until_ns = now_ns + SHARED_NS;
}

static struct pl_followed_file *note_write(struct pl_ledger *ledger,
                                           const struct pl_file_reading *reading, int64_t now_ns)
{
    const struct pl_write *write = &reading->write;
    struct pl_grower *grower =
        ensure_grower(ledger, write->file.device, write->writer.kind, write->writer.name, now_ns);
    if (!grower)
        return NULL;
    struct pl_followed_file *file =
        find_file(ledger, write->file) ?: follow(ledger, grower, reading);
    if (!file)
        return NULL;

    hand_over(file, grower, now_ns);
    file->vouched_bytes =
        pl_min(file->vouched_bytes + VOUCHED_BYTES + (file->weight - 1) * SMALL_FILE_BYTES,
               MOST_VOUCHED_BYTES);
    grower->process = write->writer.process;
    file->written_ns = now_ns;
    return file;
}

static int64_t stood_for(const struct pl_followed_file *file, int64_t bytes)
{
    return bytes + (file->weight - 1) * pl_min(bytes, SMALL_FILE_BYTES);
}

static void note_speculation(struct pl_followed_file *file, int64_t bytes)
{
    file->grower->speculative_bytes += bytes - file->speculative_bytes;
    file->speculative_bytes = bytes;
}

static void resize(struct pl_ledger *ledger, struct pl_followed_file *file,
                   const struct pl_file_reading *reading, int64_t now_ns)
{
    struct pl_grower *grower = file->grower;
    int64_t change = stood_for(file, reading->bytes) - stood_for(file, file->bytes);

    note_speculation(file, reading->speculative_bytes);
    file->bytes = reading->bytes;
    if (change == 0)
        return;
    file->grown_bytes += change;
    file->written_ns = grower->changed_ns = now_ns;
    grow(ledger, &grower->outside, change);
    int64_t vouched = file->vouched_bytes + grower->dirtied_bytes;
    int64_t sure = pl_min(change, now_ns < file->shared_until_ns ? 0 : vouched);
    int64_t by_own_events = pl_min(pl_max(sure, 0), file->vouched_bytes);
    file->vouched_bytes -= by_own_events;
    grower->dirtied_bytes -= pl_max(sure, 0) - by_own_events;
    grow(ledger, &grower->alone, sure);
}

void pl_ledger_note_pacing(struct pl_ledger *ledger, dev_t device,
                           const struct pl_write_author *writer)
{
    struct pl_grower *grower = pl_ledger_find(ledger, device, writer->kind, writer->name);
    if (grower)
        grower->dirtied_bytes = pl_min(grower->dirtied_bytes + PACED_BYTES, MOST_DIRTIED_BYTES);
}

/* The meter counts such a file, but not what XFS holds past its end. That would make the disk seem
 * to grow in leaps, and to stand still between them. */
static void post_pods_own(struct pl_ledger *ledger, struct pl_followed_file *file,
                          const struct pl_file_reading *reading, int64_t now_ns)
{
    const struct pl_write *write = &reading->write;
    if (!file && write->weight && reading->speculative_bytes > 0) {
        struct pl_grower *grower = ensure_grower(ledger, write->file.device, write->writer.kind,
                                                 write->writer.name, now_ns);
        file = grower ? follow(ledger, grower, reading) : NULL;
    }
    if (!file)
        return;

    file->is_a_pods_own = true;
    file->read_ns = now_ns;
    note_speculation(file, reading->speculative_bytes);
    if (write->weight || file->bytes != reading->bytes) {
        file->bytes = reading->bytes;
        file->written_ns = now_ns;
        move_to_back(ledger, file);
    }
}

void pl_ledger_post(struct pl_ledger *ledger, struct pl_file_reading *reading, int64_t now_ns)
{
    struct pl_followed_file *file = find_file(ledger, reading->write.file);
    bool is_a_pods_own =
        reading->state == PL_FILE_OF_A_POD ||
        (reading->state == PL_FILE_PRESENT && !reading->path && file && file->is_a_pods_own);

    if (file && file->is_a_pods_own != is_a_pods_own)
        drop_file(ledger, PL_MOVE(file));
    if (is_a_pods_own) {
        post_pods_own(ledger, file, reading, now_ns);
        return;
    }
    if (reading->state == PL_FILE_PRESENT && reading->write.weight)
        file = note_write(ledger, reading, now_ns);
    if (!file)
        return;
    if (reading->state == PL_FILE_GONE || reading->state == PL_FILE_PRESENT)
        resize(ledger, file, reading, now_ns);
    if (reading->state != PL_FILE_PRESENT) {
        drop_file(ledger, file);
        return;
    }

    file->read_ns = now_ns;
    if (reading->unlinked && !file->unlinked && file->bytes >= LARGE_FILE_BYTES)
        ledger->large_deletion_ns = now_ns;
    file->unlinked = reading->unlinked;
    if (reading->path) {
        free(file->path);
        file->path = PL_MOVE(reading->path);
    }
    if (file->written_ns == now_ns)
        move_to_back(ledger, file);
}

bool pl_followed_file_is_due(const struct pl_followed_file *file, int64_t now_ns)
{
    int64_t still_ns = now_ns - file->written_ns;
    bool matters = still_ns < DIRTY_NS || file->bytes >= LARGE_FILE_BYTES;
    return still_ns < BUSY_NS ||
           now_ns - file->read_ns >= (matters ? SHORT_PERIOD_NS : LONG_PERIOD_NS);
}

/* ---- Rounds ---- */

static void sample(struct pl_growth *growth, int64_t last_ns, int64_t now_ns)
{
    int64_t minutes = pl_min(now_ns / PL_MINUTE - last_ns / PL_MINUTE, PL_GROWTH_MINUTES);
    for (int64_t i = 0; i < minutes; i++)
        growth->by_minute[minute_slot(now_ns - i * PL_MINUTE)] = 0;
    pl_trend_add(&growth->trend, now_ns, growth->total_bytes);
}

void pl_ledger_sample(struct pl_ledger *ledger, int64_t now_ns)
{
    struct pl_followed_file *file, *next_file;
    struct pl_grower *grower, *next;

    HASH_ITER (hh, ledger->files, file, next_file)
        if (now_ns - file->written_ns > MEMORY_NS)
            drop_file(ledger, file);
    HASH_ITER (hh, ledger->growers, grower, next) {
        grower->dirtied_bytes -= grower->dirtied_bytes / 4;
        sample(&grower->own, ledger->sampled_ns, now_ns);
        sample(&grower->outside, ledger->sampled_ns, now_ns);
        sample(&grower->alone, ledger->sampled_ns, now_ns);
        if (grower->file_count == 0 && now_ns - grower->changed_ns > MEMORY_NS)
            drop_grower(ledger, grower);
    }
    ledger->sampled_ns = now_ns;
}

void pl_ledger_done(struct pl_ledger *ledger)
{
    while (ledger->files)
        drop_file(ledger, ledger->files);
    while (ledger->growers)
        drop_grower(ledger, ledger->growers);
}

/* ---- Where ---- */

size_t pl_ledger_files(const struct pl_ledger *ledger, const struct pl_grower *grower,
                       const struct pl_followed_file **files, size_t capacity)
{
    size_t count = 0;

    for (const struct pl_followed_file *file = ledger->files; file; file = file->hh.next) {
        if (file->grower != grower || file->grown_bytes <= 0)
            continue;
        size_t place = count;
        for (; place > 0 && files[place - 1]->grown_bytes < file->grown_bytes; place--)
            if (place < capacity)
                files[place] = files[place - 1];
        if (place < capacity)
            files[place] = file;
        count += count < capacity;
    }
    return count;
}

static int64_t grown_below(const struct pl_ledger *ledger, const struct pl_grower *grower,
                           const char *directory)
{
    int64_t bytes = 0;
    for (const struct pl_followed_file *file = ledger->files; file; file = file->hh.next)
        if (file->grower == grower && file->grown_bytes > 0 && pl_path_below(file->path, directory))
            bytes += file->grown_bytes;
    return bytes;
}

char *pl_ledger_directory(const struct pl_ledger *ledger, const struct pl_grower *grower)
{
    const struct pl_followed_file *largest;
    char *directory = pl_ledger_files(ledger, grower, &largest, 1) ? strdup(largest->path) : NULL;
    int64_t most = grown_below(ledger, grower, "/") * MOST_PERCENT / 100;

    for (char *slash; directory && (slash = strrchr(directory, '/'));) {
        slash[slash == directory] = '\0';
        if (slash == directory || grown_below(ledger, grower, directory) >= most)
            break;
    }
    return directory;
}
