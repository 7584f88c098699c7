#include "meter/tally.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>

#include "base/clock.h"
#include "meter/file_set.h"
#include "meter/file_size.h"
#include "meter/walker.h"

#define WALK_STEPS 256
/* A rename can show the walk one file twice. Remembering every file would cost too much memory, so
 * it remembers directories, files with several names, and those that are large enough to matter.
 * Each of the rest sets a bit, which others may share. */
#define REMEMBERED_BYTES PL_MIB
#define SEEN_BITS (1 << 18)
/* File times come from a clock that lags by up to a tick. */
#define TICK_NS (10 * PL_MILLISECOND)
#define TMPFS_ROOT_INODE 1

struct pl_tally {
    const struct pl_scope_spec *spec;
    struct pl_walker *walker;
    int root_fd;
    struct statx root;
    bool may_be_xfs;
    int64_t started_ns;
    size_t repeated_depth; /* if not 0, that of a directory which has been counted already */
    struct pl_file_set seen;
    uint8_t *seen_bits;
    struct pl_largest_files largest;
    struct pl_tally_result sum;
};

static bool is_among_largest(const struct pl_largest_files *largest, int64_t bytes)
{
    return bytes >
           (largest->count < PL_SURVEY_FILES ? 0 : largest->items[PL_SURVEY_FILES - 1].bytes);
}

void pl_largest_files_offer(struct pl_largest_files *largest, struct pl_survey_file file)
{
    if (!file.path || !is_among_largest(largest, file.bytes)) {
        free((char *)file.path);
        return;
    }
    if (largest->count == PL_SURVEY_FILES)
        free((char *)largest->items[--largest->count].path);

    size_t place = largest->count++;
    for (; place > 0 && largest->items[place - 1].bytes < file.bytes; place--)
        largest->items[place] = largest->items[place - 1];
    largest->items[place] = file;
}

void pl_largest_files_done(struct pl_largest_files *largest)
{
    while (largest->count > 0)
        free((char *)largest->items[--largest->count].path);
}

/* Opens the very file that an O_PATH descriptor names, so that it cannot turn out to be a device.
 */
static int64_t bytes_of(const struct pl_tally *tally, int path_fd, const struct statx *status)
{
    int64_t bytes = pl_file_allocated_bytes(status);
    if (!pl_file_may_hold_guess(status, tally->may_be_xfs))
        return bytes;

    char link[sizeof("/proc/self/fd/2147483647")];
    snprintf(link, sizeof(link), "/proc/self/fd/%d", path_fd);
    PL_AUTO(pl_closep) int fd = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    int64_t guessed = pl_file_guessed_bytes(fd, status);

    /* The guess may have been taken back between the two looks. */
    struct statx again;
    if (pl_file_status(path_fd, "", &again) == 0)
        bytes = pl_min(bytes, pl_file_allocated_bytes(&again));
    return pl_max(0, bytes - guessed);
}

/* 0 for a file that is gone. */
static int64_t bytes_at(const struct pl_tally *tally, int dir_fd, const char *path)
{
    struct statx status;
    PL_AUTO(pl_closep) int fd = pl_open_beneath(dir_fd, path, O_PATH);
    return fd < 0 || pl_file_status(fd, "", &status) < 0 ? 0 : bytes_of(tally, fd, &status);
}

int pl_tally_new(const struct pl_scope_spec *spec, struct pl_tally **ret)
{
    struct pl_tally *tally = calloc(1, sizeof(*tally));
    struct statfs filesystem;
    if (!tally)
        return -ENOMEM;
    tally->spec = spec;
    tally->started_ns = pl_realtime_ns();
    tally->root_fd = open(spec->path, O_PATH | O_NOFOLLOW | O_CLOEXEC);

    /* A root that is gone holds nothing. */
    if (tally->root_fd >= 0 && pl_file_status(tally->root_fd, "", &tally->root) == 0) {
        tally->may_be_xfs =
            fstatfs(tally->root_fd, &filesystem) == 0 &&
            (filesystem.f_type == XFS_SUPER_MAGIC || filesystem.f_type == OVERLAYFS_SUPER_MAGIC);
        if (!S_ISDIR(tally->root.stx_mode))
            tally->sum =
                (struct pl_tally_result){ bytes_of(tally, tally->root_fd, &tally->root), 0, 1 };
        else if (!(tally->seen_bits = calloc(1, SEEN_BITS / 8)) ||
                 pl_walker_new(spec->path, spec->flat, &tally->walker) == -ENOMEM) {
            pl_tally_free(tally);
            return -ENOMEM;
        }
    }
    *ret = tally;
    return 0;
}

void pl_tally_free(struct pl_tally *tally)
{
    if (!tally)
        return;
    pl_walker_free(tally->walker);
    pl_closep(&tally->root_fd);
    pl_file_set_done(&tally->seen);
    free(tally->seen_bits);
    pl_largest_files_done(&tally->largest);
    free(tally);
}

static void count_directory(struct pl_tally *tally, const struct pl_walk_step *step)
{
    struct statx status;
    if (tally->spec->flat || pl_file_status(step->fd, "", &status) < 0)
        return;
    if (!pl_file_set_add(&tally->seen, pl_file_id_of(&status))) {
        tally->repeated_depth = step->depth;
        return;
    }
    tally->sum.bytes += pl_file_allocated_bytes(&status);
    tally->sum.inodes++;
}

/* A time that lies in the future says only that the clock has been set back. */
static bool is_since(struct statx_timestamp time, int64_t since_ns)
{
    int64_t now_ns = pl_realtime_ns();
    if (time.tv_sec < since_ns / PL_SECOND || time.tv_sec > now_ns / PL_SECOND)
        return false;
    int64_t time_ns = time.tv_sec * PL_SECOND + time.tv_nsec;
    return time_ns > since_ns && time_ns <= now_ns;
}

/* Whether the file's space may have been counted already: under its old name, or as that of files
 * which made room for it. A new file waits for the next walk. */
static bool may_be_counted(struct pl_tally *tally, const struct statx *status)
{
    if (status->stx_mask & STATX_BTIME && is_since(status->stx_btime, tally->started_ns))
        return true;
    if (status->stx_nlink > 1 || pl_file_allocated_bytes(status) >= REMEMBERED_BYTES)
        return !pl_file_set_add(&tally->seen, pl_file_id_of(status));

    uint8_t *byte = &tally->seen_bits[status->stx_ino % SEEN_BITS / 8];
    uint8_t bit = (uint8_t)(1 << status->stx_ino % 8);
    bool was_set = *byte & bit;
    *byte |= bit;
    return was_set && is_since(status->stx_ctime, tally->started_ns - TICK_NS);
}

static void count_file(struct pl_tally *tally, const struct pl_walk_step *step)
{
    struct statx status;
    if (pl_file_status(step->fd, step->name, &status) < 0 ||
        status.stx_mnt_id != tally->root.stx_mnt_id || may_be_counted(tally, &status))
        return;

    int64_t bytes = pl_file_allocated_bytes(&status);
    if (pl_file_may_hold_guess(&status, tally->may_be_xfs))
        bytes = bytes_at(tally, step->fd, step->name);

    tally->sum.bytes += bytes;
    tally->sum.inodes++;
    if (is_among_largest(&tally->largest, bytes))
        pl_largest_files_offer(
            &tally->largest,
            (struct pl_survey_file){ .scope = tally->spec->label,
                                     .path = pl_walker_path(tally->walker, step->name),
                                     .bytes = bytes });
}

bool pl_tally_step(struct pl_tally *tally)
{
    for (int i = 0; i < WALK_STEPS && tally->walker; i++) {
        struct pl_walk_step step = pl_walker_next(tally->walker);
        if (step.event == PL_WALK_END)
            pl_walker_free(PL_MOVE(tally->walker));
        if (step.event != PL_WALK_FILE && step.event != PL_WALK_ENTERED)
            continue;

        size_t parent_depth = step.depth - (step.event == PL_WALK_ENTERED);
        if (tally->repeated_depth && parent_depth >= tally->repeated_depth)
            continue;
        tally->repeated_depth = 0;
        if (step.event == PL_WALK_FILE)
            count_file(tally, &step);
        else
            count_directory(tally, &step);
    }
    return !tally->walker;
}

static void count_held(struct pl_tally *tally, const struct pl_held_file *file,
                       struct pl_largest_files *largest)
{
    struct statx status;
    PL_AUTO(pl_closep) int fd = open(file->handle, O_PATH | O_CLOEXEC);
    if (fd < 0 || pl_file_status(fd, "", &status) < 0 || status.stx_nlink > 0)
        return;
    struct pl_file_id id = pl_file_id_of(&status);
    if (id.device != file->id.device || id.inode != file->id.inode)
        return;

    int64_t bytes = bytes_of(tally, fd, &status);
    tally->sum.bytes += bytes;
    tally->sum.unlinked_bytes += bytes;
    tally->sum.inodes++;
    if (largest)
        pl_largest_files_offer(largest,
                               (struct pl_survey_file){ tally->spec->label, strdup(file->path),
                                                        bytes, true, file->holder });
}

/* A walk takes time: a file counted early may have made room for one counted late. */
static void measure_afresh(struct pl_tally *tally, struct pl_survey_file *file)
{
    if (strstr(file->path, ".../"))
        return;
    int64_t shrinkage = pl_max(0, file->bytes - bytes_at(tally, tally->root_fd, file->path));
    file->bytes -= shrinkage;
    tally->sum.bytes -= shrinkage;
}

struct pl_tally_result pl_tally_finish(struct pl_tally *tally, const struct pl_held_files *held,
                                       struct pl_largest_files *largest)
{
    for (size_t i = 0; i < held->count; i++)
        if (pl_held_file_was_in(&held->items[i], tally->spec, pl_file_id_of(&tally->root)))
            count_held(tally, &held->items[i], largest);

    for (size_t i = 0; i < tally->largest.count; i++) {
        struct pl_survey_file *file = &tally->largest.items[i];
        measure_afresh(tally, file);
        if (largest) {
            pl_largest_files_offer(largest, *file);
            file->path = NULL;
        }
    }
    return tally->sum;
}

bool pl_tally_whole_tmpfs(const char *path, struct pl_tally_result *ret)
{
    struct statfs filesystem;
    struct stat root;
    if (statfs(path, &filesystem) < 0 || filesystem.f_type != TMPFS_MAGIC || !filesystem.f_blocks ||
        stat(path, &root) < 0 || root.st_ino != TMPFS_ROOT_INODE)
        return false;
    *ret = (struct pl_tally_result){
        .bytes = (int64_t)(filesystem.f_blocks - filesystem.f_bfree) * filesystem.f_bsize,
        .inodes = (int64_t)(filesystem.f_files - filesystem.f_ffree),
    };
    return true;
}
