#include "meter/held.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/array.h"
#include "base/file.h"
#include "base/text.h"
#include "meter/file_set.h"
#include "meter/file_size.h"

#define DELETED " (deleted)"
#define LINKS_A_STEP 256
#define FILES_MAX 16384
#define ANCESTORS_MAX 64

struct pl_held_search {
    DIR *processes;
    pid_t pid;
    DIR *descriptors;
    FILE *mappings;
    char *line;
    size_t line_capacity;
    struct pl_file_set seen;
    struct pl_held_files files;
};

struct pl_file_id pl_file_id_of(const struct statx *status)
{
    return (struct pl_file_id){ makedev(status->stx_dev_major, status->stx_dev_minor),
                                status->stx_ino };
}

void pl_held_files_done(struct pl_held_files *files)
{
    for (size_t i = 0; i < files->count; i++) {
        free(files->items[i].path);
        free(files->items[i].ancestors);
    }
    free(files->items);
    *files = (struct pl_held_files){ 0 };
}

int pl_held_search_new(struct pl_held_search **ret)
{
    PL_AUTO(pl_freep) struct pl_held_search *search = calloc(1, sizeof(*search));
    if (!search)
        return -ENOMEM;
    search->processes = opendir("/proc");
    if (!search->processes)
        return -errno;
    *ret = PL_MOVE(search);
    return 0;
}

void pl_held_search_free(struct pl_held_search *search)
{
    if (!search)
        return;
    closedir(search->processes);
    if (search->descriptors)
        closedir(search->descriptors);
    pl_fclosep(&search->mappings);
    free(search->line);
    pl_file_set_done(&search->seen);
    pl_held_files_done(&search->files);
    free(search);
}

struct proc_path {
    char text[sizeof(((struct pl_held_file *)0)->handle)];
};

static struct proc_path proc_path(pid_t pid, const char *name)
{
    struct proc_path path;
    snprintf(path.text, sizeof(path.text), "/proc/%d/%.44s", pid, name);
    return path;
}

/* Only names that are cached are looked up: the holder's own filesystems might never answer. */
static void find_ancestors(struct pl_held_file *file, char *path, uint64_t mount_id)
{
    PL_AUTO(pl_closep)
    int root_fd = open(proc_path(file->holder.pid, "root").text, O_PATH | O_CLOEXEC);

    for (char *slash; file->ancestor_count < ANCESTORS_MAX && (slash = strrchr(path, '/'));) {
        struct statx status;
        *slash = '\0';
        PL_AUTO(pl_closep)
        int fd = pl_file_open(root_fd, *path ? path : "/", O_PATH | O_DIRECTORY,
                              RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS | RESOLVE_CACHED);
        if (fd < 0 || pl_file_status(fd, "", &status) < 0)
            continue;
        if (status.stx_mnt_id != mount_id)
            return;
        struct pl_file_id *ancestor = PL_APPEND(file->ancestors, file->ancestor_count);
        if (ancestor)
            *ancestor = pl_file_id_of(&status);
    }
}

static void read_name(struct pl_process *process)
{
    PL_AUTO(pl_freep) char *name = NULL;
    if (pl_file_read(AT_FDCWD, proc_path(process->pid, "comm").text, NAME_MAX, &name, NULL) < 0)
        return;
    if (*name)
        name[strlen(name) - 1] = '\0';
    snprintf(process->name, sizeof(process->name), "%s", name);
}

/* `link` is below the process's directory in /proc. */
static void consider(struct pl_held_search *search, const char *link)
{
    struct proc_path handle = proc_path(search->pid, link);
    char path[PATH_MAX];
    struct statx status;

    ssize_t length = readlink(handle.text, path, sizeof(path) - 1);
    path[length < 0 ? 0 : length] = '\0';
    if (!pl_text_ends_with(path, DELETED) || search->files.count == FILES_MAX ||
        statx(AT_FDCWD, handle.text, AT_STATX_DONT_SYNC, STATX_NLINK | STATX_INO | STATX_MNT_ID,
              &status) < 0 ||
        status.stx_nlink > 0 || !pl_file_set_add(&search->seen, pl_file_id_of(&status)))
        return;
    path[(size_t)length - strlen(DELETED)] = '\0';

    PL_AUTO(pl_freep) char *copy = strdup(path);
    struct pl_held_file *file = copy ? PL_APPEND(search->files.items, search->files.count) : NULL;
    if (!file)
        return;
    *file = (struct pl_held_file){ pl_file_id_of(&status),
                                   { .pid = search->pid },
                                   .path = PL_MOVE(copy) };
    snprintf(file->handle, sizeof(file->handle), "%s", handle.text);
    read_name(&file->holder);
    find_ancestors(file, path, status.stx_mnt_id);
}

static void next_descriptor(struct pl_held_search *search)
{
    const struct dirent *entry = readdir(search->descriptors);
    char link[NAME_MAX + sizeof("fd/")];
    if (!entry) {
        closedir(PL_MOVE(search->descriptors));
        return;
    }
    snprintf(link, sizeof(link), "fd/%s", entry->d_name);
    consider(search, link);
}

static void next_mapping(struct pl_held_search *search)
{
    if (getline(&search->line, &search->line_capacity, search->mappings) < 0) {
        fclose(PL_MOVE(search->mappings));
        return;
    }
    if (!pl_text_ends_with(search->line, DELETED "\n"))
        return;

    char *dash, link[sizeof(struct proc_path)];
    unsigned long start = strtoul(search->line, &dash, 16);
    snprintf(link, sizeof(link), "map_files/%lx-%lx", start, strtoul(dash + 1, NULL, 16));
    consider(search, link);
}

static bool next_process(struct pl_held_search *search)
{
    const struct dirent *entry = readdir(search->processes);
    if (!entry)
        return false;
    search->pid = (pid_t)strtol(entry->d_name, NULL, 10);
    if (search->pid > 0) {
        search->descriptors = opendir(proc_path(search->pid, "fd").text);
        search->mappings = fopen(proc_path(search->pid, "maps").text, "re");
    }
    return true;
}

bool pl_held_search_step(struct pl_held_search *search, struct pl_held_files *ret)
{
    for (int i = 0; i < LINKS_A_STEP; i++) {
        if (search->descriptors) {
            next_descriptor(search);
        } else if (search->mappings) {
            next_mapping(search);
        } else if (!next_process(search)) {
            *ret = search->files;
            search->files = (struct pl_held_files){ 0 };
            return true;
        }
    }
    return false;
}

bool pl_held_file_was_in(const struct pl_held_file *file, const struct pl_scope_spec *spec,
                         struct pl_file_id root)
{
    for (size_t i = 0; i < file->ancestor_count && (i == 0 || !spec->flat); i++) {
        struct pl_file_id ancestor = file->ancestors[i];
        if ((ancestor.device == root.device && ancestor.inode == root.inode) ||
            (spec->overlay_device && ancestor.device == spec->overlay_device))
            return true;
    }
    return false;
}
