#include "meter/du.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>
#include <time.h>

#include "base/array.h"
#include "base/clock.h"
#include "meter/file_set.h"
#include "meter/file_size.h"
#include "meter/walker.h"

#define WALK_STEPS 256
/* A file of this size stays known while it is idle, so that no walk is without it. */
#define LARGE_BYTES PL_MIB
/* Past this, the smaller half is forgotten. */
#define KNOWN_FILES_MAX 32768
/* A time with no fraction may come from a filesystem that rounds it down by this much. */
#define COARSEST_TIME_NS (2 * PL_SECOND)
#define TMPFS_ROOT_INODE 1

struct pl_known_file {
    char *path; /* below the root */
    struct pl_file_id id;
    int64_t bytes;
    const struct pl_deleted_file *deleted; /* in place of a path */
    bool is_read; /* at the start of this walk; if not, `bytes` is from the last */
    bool is_met;
};

struct pl_du {
    struct pl_du_options options;
    struct pl_walker *walker;
    int root_fd;
    struct statx root;
    bool may_be_xfs;
    int64_t exactly_started_ns;
    size_t passed_depth;  /* if not 0, that of a directory whose tree is passed over */
    size_t doubted_depth; /* the same, for a tree that may have come in since the start */
    struct pl_file_set seen;
    struct pl_known_files known; /* sorted by id once they have been read */
    struct pl_known_files next;
    int64_t next_floor_bytes;
    bool met_strangers;
    struct pl_proven sum; /* without the known files */
};

void pl_known_files_done(struct pl_known_files *files)
{
    for (size_t i = 0; i < files->count; i++)
        free(files->items[i].path);
    free(files->items);
    pl_file_set_done(&files->directories);
    *files = (struct pl_known_files){ 0 };
}

int64_t pl_du_clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return now.tv_sec * PL_SECOND + now.tv_nsec;
}

/* A time that lies in the future says only that the clock has been set back. */
static bool is_since(struct statx_timestamp time, int64_t since_ns)
{
    int64_t now_ns = pl_realtime_ns();
    if (time.tv_sec < 0 || time.tv_sec > now_ns / PL_SECOND)
        return false;
    int64_t time_ns = time.tv_sec * PL_SECOND + time.tv_nsec;
    return time_ns <= now_ns && time_ns + (time.tv_nsec ? 0 : COARSEST_TIME_NS) >= since_ns;
}

static bool is_same(struct pl_file_id a, struct pl_file_id b)
{
    return a.device == b.device && a.inode == b.inode;
}

/* ---- One file ---- */

/* Opens the very file that an O_PATH descriptor names, so that it cannot turn out to be a device.
 */
static struct pl_file_size size_of(const struct pl_du *du, int path_fd, const struct statx *status)
{
    if (!pl_file_may_hold_xfs_blocks(status, du->may_be_xfs))
        return (struct pl_file_size){ pl_file_allocated_bytes(status), 0 };

    char link[sizeof("/proc/self/fd/2147483647")];
    snprintf(link, sizeof(link), "/proc/self/fd/%d", path_fd);
    PL_AUTO(pl_closep) int fd = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct pl_file_size size = pl_file_size_on_xfs(fd, status);
    if (size.staged_bytes >= LARGE_BYTES && du->options.flush_staged)
        sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    return size;
}

static int open_known(const struct pl_du *du, const struct pl_known_file *file)
{
    if (file->deleted)
        return pl_deleted_file_open(file->deleted);
    return *file->path ? pl_open_beneath(du->root_fd, file->path, O_PATH) : dup(du->root_fd);
}

/* ---- The known files ---- */

/* Owns the file's path. */
static void add_known(struct pl_known_files *files, struct pl_known_file file)
{
    struct pl_known_file *place =
        file.path || file.deleted ? PL_APPEND(files->items, files->count) : NULL;
    if (place)
        *place = file;
    else
        free(file.path);
}

/* At first any file at the path will do. Later it must be the same one. */
static void read_known(struct pl_du *du, struct pl_known_file *file, bool is_first)
{
    struct statx status;
    PL_AUTO(pl_closep) int fd = open_known(du, file);
    bool is_there = fd >= 0 && pl_file_status(fd, "", &status) == 0 && !S_ISDIR(status.stx_mode) &&
                    (status.stx_nlink == 0) == (file->deleted != NULL) &&
                    ((is_first && !file->deleted) || is_same(pl_file_id_of(&status), file->id));
    if (!is_there) {
        file->is_read = false;
        return;
    }
    if (!is_first && !is_since(status.stx_ctime, du->options.started_ns))
        return;
    struct pl_file_size size = size_of(du, fd, &status);
    file->id = pl_file_id_of(&status);
    file->bytes = is_first ? size.bytes : pl_min(file->bytes, size.bytes);
    file->is_read = true;
    du->sum.in_doubt.bytes += is_first ? size.staged_bytes : 0;
}

static int compare_ids(const void *a, const void *b)
{
    return memcmp(&((const struct pl_known_file *)a)->id, &((const struct pl_known_file *)b)->id,
                  sizeof(struct pl_file_id));
}

/* Two paths may have led to one file. */
static void sort_by_id(struct pl_known_files *files)
{
    size_t kept = 0;
    if (files->count > 0)
        qsort(files->items, files->count, sizeof(*files->items), compare_ids);
    for (size_t i = 0; i < files->count; i++) {
        struct pl_known_file *file = &files->items[i];
        if (kept == 0 || !is_same(file->id, files->items[kept - 1].id)) {
            files->items[kept++] = *file;
        } else if (files->items[kept - 1].is_read) {
            free(file->path);
        } else {
            free(files->items[kept - 1].path);
            files->items[kept - 1] = *file;
        }
    }
    files->count = kept;
}

/* Going to and fro keeps the rounds out of step with a program that goes round its files. */
void pl_du_read_known(struct pl_du *du, int round)
{
    struct pl_known_files *known = &du->known;
    for (size_t i = 0; i < known->count; i++) {
        struct pl_known_file *file = &known->items[round % 2 ? known->count - 1 - i : i];
        if (round == 0 || file->is_read)
            read_known(du, file, round == 0);
    }
    if (round == PL_DU_ROUNDS - 1)
        sort_by_id(known);
}

static int compare_sizes(const void *a, const void *b)
{
    int64_t first = ((const struct pl_known_file *)a)->bytes;
    int64_t second = ((const struct pl_known_file *)b)->bytes;
    return (first < second) - (first > second);
}

static void remember(struct pl_du *du, const char *name, struct pl_file_id id, int64_t bytes)
{
    struct pl_known_files *next = &du->next;
    if (next->count == KNOWN_FILES_MAX) {
        qsort(next->items, next->count, sizeof(*next->items), compare_sizes);
        while (next->count > KNOWN_FILES_MAX / 2)
            free(next->items[--next->count].path);
        du->next_floor_bytes = next->items[next->count - 1].bytes + 1;
    }
    if (bytes >= du->next_floor_bytes)
        add_known(next, (struct pl_known_file){
                            .path = pl_walker_path(du->walker, name), .id = id, .bytes = bytes });
}

/* ---- The walk ---- */

static void offer(const struct pl_du *du, struct pl_survey_file file)
{
    file.scope = du->options.spec->label;
    pl_largest_files_offer(du->options.largest, file);
}

static void add_deleted(struct pl_du *du, const struct pl_deleted_file *deleted)
{
    struct pl_known_file file = { .id = deleted->id, .deleted = deleted };
    if (du->options.largest) {
        read_known(du, &file, true);
        offer(du, (struct pl_survey_file){ NULL, strdup(deleted->path), file.bytes, true,
                                           deleted->holder });
    }
    add_known(&du->known, file);
}

static int open_root(struct pl_du *du, const struct pl_deleted_files *deleted)
{
    const struct pl_scope_spec *spec = du->options.spec;
    struct statfs filesystem;
    du->root_fd = open(spec->path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    /* A root that is gone holds nothing. */
    if (du->root_fd < 0 || pl_file_status(du->root_fd, "", &du->root) < 0)
        return 0;

    du->may_be_xfs =
        fstatfs(du->root_fd, &filesystem) == 0 &&
        (filesystem.f_type == XFS_SUPER_MAGIC || filesystem.f_type == OVERLAYFS_SUPER_MAGIC);
    for (size_t i = 0; i < deleted->count; i++)
        if (pl_deleted_file_was_in(&deleted->items[i], spec, du->options.scope_id,
                                   pl_file_id_of(&du->root)))
            add_deleted(du, &deleted->items[i]);
    if (S_ISDIR(du->root.stx_mode))
        return pl_walker_new(spec->path, spec->flat, &du->walker) == -ENOMEM ? -ENOMEM : 0;
    add_known(&du->known, (struct pl_known_file){ .path = strdup("") });
    return 0;
}

int pl_du_new(const struct pl_du_options *options, struct pl_known_files *known,
              const struct pl_deleted_files *deleted, struct pl_du **ret)
{
    struct pl_du *du = malloc(sizeof(*du));
    if (!du)
        return -ENOMEM;
    *du = (struct pl_du){ .options = *options,
                          .exactly_started_ns = pl_realtime_ns(),
                          .next.since_ns = options->started_ns };
    if (known) {
        du->known = *known;
        *known = (struct pl_known_files){ 0 };
    }
    du->known.since_ns = du->known.since_ns ?: options->started_ns;

    int r = open_root(du, deleted);
    if (r < 0) {
        pl_du_free(du);
        return r;
    }
    *ret = du;
    return 0;
}

void pl_du_free(struct pl_du *du)
{
    if (!du)
        return;
    pl_walker_free(du->walker);
    pl_closep(&du->root_fd);
    pl_file_set_done(&du->seen);
    pl_known_files_done(&du->known);
    pl_known_files_done(&du->next);
    free(du);
}

static void count(struct pl_du *du, int64_t bytes, bool is_certain)
{
    is_certain &= !du->doubted_depth;
    *(is_certain ? &du->sum.linked_bytes : &du->sum.in_doubt.bytes) += bytes;
    *(is_certain ? &du->sum.inodes : &du->sum.in_doubt.inodes) += 1;
    du->met_strangers |= !is_certain;
}

/* A rename changes a directory's ctime, and none of its files'. If its mtime has changed too, it
 * may only have gained a file, which is believed of one that the last walk saw. */
static bool may_have_moved_in(const struct pl_du *du, const struct statx *status)
{
    if (du->options.spec->sealed || !is_since(status->stx_ctime, du->options.started_ns))
        return false;
    return memcmp(&status->stx_ctime, &status->stx_mtime, sizeof(status->stx_ctime)) != 0 ||
           !pl_file_set_has(&du->known.directories, pl_file_id_of(status));
}

static void count_directory(struct pl_du *du, const struct pl_walk_step *step)
{
    struct statx status;
    if (du->options.spec->flat || pl_file_status(step->fd, "", &status) < 0)
        return;
    if (!pl_file_set_add(&du->next.directories, pl_file_id_of(&status))) {
        du->passed_depth = step->depth;
        return;
    }
    if (!du->doubted_depth && may_have_moved_in(du, &status))
        du->doubted_depth = step->depth;
    bool is_new =
        status.stx_mask & STATX_BTIME && is_since(status.stx_btime, du->exactly_started_ns);
    count(du, pl_file_allocated_bytes(&status), !is_new);
}

/* Its status is taken again after its extents, so that a change in between shows in its ctime. */
static int64_t bytes_of_stranger(struct pl_du *du, const struct pl_walk_step *step,
                                 struct statx *status)
{
    if (!pl_file_may_hold_xfs_blocks(status, du->may_be_xfs))
        return pl_file_allocated_bytes(status);
    PL_AUTO(pl_closep) int fd = pl_open_beneath(step->fd, step->name, O_PATH);
    if (fd < 0 || pl_file_status(fd, "", status) < 0)
        return 0;
    struct pl_file_size size = size_of(du, fd, status);
    du->sum.in_doubt.bytes += size.staged_bytes;
    pl_file_status(fd, "", status);
    return size.bytes;
}

static struct pl_known_file *find_known(const struct pl_du *du, struct pl_file_id id)
{
    struct pl_known_file wanted = { .id = id };
    if (du->known.count == 0)
        return NULL;
    return bsearch(&wanted, du->known.items, du->known.count, sizeof(wanted), compare_ids);
}

static void count_file(struct pl_du *du, const struct pl_walk_step *step)
{
    struct statx status;
    if (pl_file_status(step->fd, step->name, &status) < 0 ||
        status.stx_mnt_id != du->root.stx_mnt_id)
        return;
    struct pl_file_id id = pl_file_id_of(&status);
    struct pl_known_file *known = find_known(du, id);
    if (known ? known->is_met : status.stx_nlink > 1 && !pl_file_set_add(&du->seen, id))
        return;

    bool is_read = known && known->is_read;
    int64_t bytes = is_read ? known->bytes : bytes_of_stranger(du, step, &status);
    bool is_unchanged = !is_since(status.stx_ctime, du->options.started_ns);
    if (known)
        known->is_met = true;
    /* One that keeps changing, where no path leads, counts by the lesser of two walks' readings. */
    if (known && !is_read && !is_unchanged && !is_since(status.stx_btime, du->known.since_ns))
        count(du, pl_min(bytes, known->bytes), true);
    else if (!is_read)
        count(du, bytes, is_unchanged);

    if (du->options.largest && pl_largest_files_would_take(du->options.largest, bytes))
        offer(du, (struct pl_survey_file){ .path = pl_walker_path(du->walker, step->name),
                                           .bytes = bytes });
    if (!du->options.largest &&
        (bytes >= LARGE_BYTES || is_since(status.stx_ctime, du->known.since_ns)))
        remember(du, step->name, id, bytes);
}

bool pl_du_step(struct pl_du *du)
{
    for (int i = 0; i < WALK_STEPS && du->walker; i++) {
        struct pl_walk_step step = pl_walker_next(du->walker);
        if (step.event == PL_WALK_END)
            pl_walker_free(PL_MOVE(du->walker));
        if (step.event != PL_WALK_FILE && step.event != PL_WALK_ENTERED)
            continue;

        size_t parent_depth = step.depth - (step.event == PL_WALK_ENTERED);
        if (du->passed_depth && parent_depth >= du->passed_depth)
            continue;
        du->passed_depth = 0;
        if (parent_depth < du->doubted_depth)
            du->doubted_depth = 0;
        if (step.event == PL_WALK_FILE)
            count_file(du, &step);
        else
            count_directory(du, &step);
    }
    return !du->walker;
}

struct pl_proven pl_du_result(const struct pl_du *du)
{
    struct pl_proven sum = du->sum;
    for (size_t i = 0; i < du->known.count; i++) {
        const struct pl_known_file *file = &du->known.items[i];
        if (!file->is_read)
            continue;
        *(file->deleted ? &sum.unlinked_bytes : &sum.linked_bytes) += file->bytes;
        sum.inodes++;
    }
    return sum;
}

bool pl_du_hand_over(struct pl_du *du, struct pl_known_files *ret)
{
    pl_known_files_done(ret);
    *ret = du->next;
    du->next = (struct pl_known_files){ 0 };
    if (du->options.spec->sealed)
        pl_file_set_done(&ret->directories);
    return du->met_strangers;
}

bool pl_du_whole_tmpfs(const char *path, struct pl_proven *ret)
{
    struct statfs filesystem;
    struct stat root;
    if (statfs(path, &filesystem) < 0 || filesystem.f_type != TMPFS_MAGIC || !filesystem.f_blocks ||
        stat(path, &root) < 0 || root.st_ino != TMPFS_ROOT_INODE)
        return false;
    *ret = (struct pl_proven){
        .linked_bytes = (int64_t)(filesystem.f_blocks - filesystem.f_bfree) * filesystem.f_bsize,
        .inodes = (int64_t)(filesystem.f_files - filesystem.f_ffree),
    };
    return true;
}
