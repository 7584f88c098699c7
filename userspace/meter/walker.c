#include "meter/walker.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/file.h"
#include "base/text.h"

/* Only the deepest directories stay open. The others are reopened through "..". */
#define OPEN_LEVELS 8
#define LISTING_BYTES 16384

struct listing {
    int fd;
    size_t size;
    size_t position;
    _Alignas(struct dirent64) char bytes[LISTING_BYTES];
};

struct level {
    struct listing *listing; /* NULL while it is closed */
    off_t resume_at;
    ino_t inode;
    size_t path_length;
    bool listed;
};

struct pl_walker {
    struct level *levels;
    size_t depth;      /* how many levels are in use */
    size_t first_open; /* those above it are closed */
    size_t unfinished_closed;
    bool flat;
    bool started;
    bool was_starved; /* at the entry that it is about to read */
    char path[PATH_MAX - NAME_MAX - sizeof(".../")];
};

int pl_open_beneath(int dir_fd, const char *path, int flags)
{
    return pl_file_open(dir_fd, path, flags | O_NOFOLLOW,
                        RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
}

/* Owns `fd`. */
static struct listing *listing_new(int fd)
{
    struct listing *listing = malloc(sizeof(*listing));
    if (!listing) {
        close(fd);
        return NULL;
    }
    listing->fd = fd;
    listing->size = listing->position = 0;
    return listing;
}

static void listing_free(struct listing *listing)
{
    if (listing)
        close(listing->fd);
    free(listing);
}

/* NULL at the end. */
static const struct dirent64 *listing_peek(struct listing *listing)
{
    for (;;) {
        if (listing->position == listing->size) {
            ssize_t size = getdents64(listing->fd, listing->bytes, sizeof(listing->bytes));
            if (size <= 0)
                return NULL;
            listing->size = (size_t)size;
            listing->position = 0;
        }
        const struct dirent64 *entry = (const void *)(listing->bytes + listing->position);
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            return entry;
        listing->position += entry->d_reclen;
    }
}

static struct level *deepest(const struct pl_walker *walker)
{
    return &walker->levels[walker->depth - 1];
}

/* Owns `fd`. */
static int push_level(struct pl_walker *walker, int fd, const char *name)
{
    size_t path_length = walker->depth ? deepest(walker)->path_length : 0;
    struct listing *listing = listing_new(fd);
    struct level *level = listing ? PL_APPEND(walker->levels, walker->depth) : NULL;
    if (!level) {
        listing_free(listing);
        return -ENOMEM;
    }
    if (name && path_length + strlen(name) + 1 < sizeof(walker->path))
        sprintf(walker->path + path_length, "%s/", name);
    *level = (struct level){ listing, .path_length = path_length + (name ? strlen(name) + 1 : 0) };
    return 0;
}

int pl_walker_new(const char *root, bool flat, struct pl_walker **ret)
{
    PL_AUTO(pl_walker_freep) struct pl_walker *walker = calloc(1, sizeof(*walker));
    if (!walker)
        return -ENOMEM;
    walker->flat = flat;

    int fd = open(root, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    int r = fd < 0 ? -errno : push_level(walker, fd, NULL);
    if (r < 0)
        return r;
    *ret = PL_MOVE(walker);
    return 0;
}

static void drop_levels(struct pl_walker *walker)
{
    for (; walker->depth > walker->first_open; walker->depth--)
        listing_free(deepest(walker)->listing);
    walker->depth = walker->first_open = 0;
}

void pl_walker_free(struct pl_walker *walker)
{
    if (!walker)
        return;
    drop_levels(walker);
    free(walker->levels);
    free(walker);
}

static struct pl_walk_step step_at(const struct pl_walker *walker, const struct level *level,
                                   enum pl_walk_event event)
{
    return (struct pl_walk_step){ event, level->listing->fd, NULL,
                                  (size_t)(level - walker->levels) };
}

/* A level with nothing left to list is reported now, so that the walk need not come back to it. */
static struct pl_walk_step close_topmost(struct pl_walker *walker)
{
    struct level *level = &walker->levels[walker->first_open];
    if (!level->listed && !listing_peek(level->listing)) {
        level->listed = true;
        return step_at(walker, level, PL_WALK_LISTED);
    }

    struct stat status;
    level->inode = fstat(level->listing->fd, &status) == 0 ? status.st_ino : 0;
    listing_free(PL_MOVE(level->listing));
    walker->first_open++;
    walker->unfinished_closed += !level->listed;
    return (struct pl_walk_step){ .event = PL_WALK_NOTHING };
}

/* Fails if the child has been moved to another parent. */
static bool reopen(struct level *level, int child_fd)
{
    struct stat status;
    PL_AUTO(pl_closep)
    int fd = pl_file_open(child_fd, "..", O_RDONLY | O_DIRECTORY, RESOLVE_NO_XDEV);
    if (fd < 0 || fstat(fd, &status) < 0 || status.st_ino != level->inode ||
        lseek(fd, level->resume_at, SEEK_SET) < 0)
        return false;
    level->listing = listing_new(pl_move_fd(&fd));
    return level->listing != NULL;
}

static void leave(struct pl_walker *walker)
{
    struct level *level = deepest(walker);
    if (walker->depth - 1 == walker->first_open) {
        if (walker->unfinished_closed == 0 || !reopen(level - 1, level->listing->fd)) {
            drop_levels(walker);
            return;
        }
        walker->first_open--;
        walker->unfinished_closed -= !level[-1].listed;
    }
    listing_free(level->listing);
    walker->depth--;
}

static bool is_directory(int dir_fd, const struct dirent64 *entry)
{
    struct stat status;
    if (entry->d_type != DT_UNKNOWN)
        return entry->d_type == DT_DIR;
    return fstatat(dir_fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISDIR(status.st_mode);
}

static struct pl_walk_step read_entry(struct pl_walker *walker, struct level *level)
{
    const struct dirent64 *entry = listing_peek(level->listing);
    if (!entry) {
        level->listed = true;
        return step_at(walker, level, PL_WALK_LISTED);
    }
    struct pl_walk_step step = step_at(walker, level, PL_WALK_FILE);
    bool enters = is_directory(step.fd, entry);
    int fd = enters && !walker->flat
                 ? pl_open_beneath(step.fd, entry->d_name, O_RDONLY | O_DIRECTORY)
                 : -EBADF;
    walker->was_starved = fd == -EMFILE && !walker->was_starved;
    if (walker->was_starved)
        return (struct pl_walk_step){ .event = PL_WALK_STARVED };

    level->listing->position += entry->d_reclen;
    level->resume_at = entry->d_off;
    if (enters) {
        if (fd < 0 || push_level(walker, fd, entry->d_name) < 0)
            return (struct pl_walk_step){ .event = PL_WALK_NOTHING };
        step = step_at(walker, deepest(walker), PL_WALK_ENTERED);
    }
    step.name = entry->d_name;
    return step;
}

struct pl_walk_step pl_walker_next(struct pl_walker *walker)
{
    if (walker->depth == 0)
        return (struct pl_walk_step){ .event = PL_WALK_END };
    if (!walker->started) {
        walker->started = true;
        return step_at(walker, deepest(walker), PL_WALK_ENTERED);
    }
    if (walker->depth - walker->first_open > OPEN_LEVELS)
        return close_topmost(walker);
    if (!deepest(walker)->listed)
        return read_entry(walker, deepest(walker));
    leave(walker);
    return (struct pl_walk_step){ .event = PL_WALK_NOTHING };
}

char *pl_walker_path(const struct pl_walker *walker, const char *name)
{
    size_t length = deepest(walker)->path_length;
    if (length < sizeof(walker->path))
        return pl_text_format("%.*s%s", (int)length, walker->path, name);
    return pl_text_format("%.*s.../%s", NAME_MAX, walker->path, name);
}
