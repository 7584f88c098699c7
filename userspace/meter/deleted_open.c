#include "meter/deleted_open.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "meter/file_set.h"
#include "meter/file_size.h"

#define DELETED " (deleted)"
#define FILES_MAX 16384
#define ANCESTORS_MAX 64
#define PATIENCE_NS (500 * PL_MILLISECOND)
#define STUCK_PASSES_MAX 32

/* One thread's way through /proc. It and the search each hold a reference. */
struct pass {
    atomic_int references;
    atomic_bool finished;
    atomic_bool abandoned;
    atomic_int pid;
    _Atomic int64_t moved_ns;
    pid_t stuck_pids[STUCK_PASSES_MAX];
    struct pl_file_set seen;
    struct pl_deleted_files files;
    int64_t cost_ns;
};

struct pl_proc_search {
    struct pass *running;
    struct pass *stuck[STUCK_PASSES_MAX];
};

struct pl_file_id pl_file_id_of(const struct statx *status)
{
    return (struct pl_file_id){ makedev(status->stx_dev_major, status->stx_dev_minor),
                                status->stx_ino };
}

void pl_deleted_files_done(struct pl_deleted_files *files)
{
    for (size_t i = 0; i < files->count; i++) {
        free(files->items[i].path);
        free(files->items[i].ancestors);
    }
    free(files->items);
    *files = (struct pl_deleted_files){ 0 };
}

struct proc_path {
    char text[sizeof(((struct pl_deleted_file *)0)->handle)];
};

static struct proc_path proc_path(pid_t pid, const char *name)
{
    struct proc_path path;
    snprintf(path.text, sizeof(path.text), "/proc/%d/%.44s", pid, name);
    return path;
}

/* Only names that are cached are looked up: the holder's own filesystems might never answer. */
static void find_ancestors(struct pl_deleted_file *file, char *path, uint64_t mount_id)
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
static void consider(struct pass *pass, const char *link)
{
    struct proc_path handle = proc_path(pass->pid, link);
    char path[PATH_MAX];
    struct statx status;

    ssize_t length = readlink(handle.text, path, sizeof(path) - 1);
    path[length < 0 ? 0 : length] = '\0';
    if (!pl_text_ends_with(path, DELETED) || pass->files.count == FILES_MAX ||
        statx(AT_FDCWD, handle.text, AT_STATX_DONT_SYNC, STATX_NLINK | STATX_INO | STATX_MNT_ID,
              &status) < 0 ||
        status.stx_nlink > 0 || !pl_file_set_add(&pass->seen, pl_file_id_of(&status)))
        return;
    path[(size_t)length - strlen(DELETED)] = '\0';

    PL_AUTO(pl_freep) char *copy = strdup(path);
    struct pl_deleted_file *file = copy ? PL_APPEND(pass->files.items, pass->files.count) : NULL;
    if (!file)
        return;
    *file = (struct pl_deleted_file){ pl_file_id_of(&status),
                                      { .pid = pass->pid },
                                      .path = PL_MOVE(copy) };
    snprintf(file->handle, sizeof(file->handle), "%s", handle.text);
    read_name(&file->holder);
    find_ancestors(file, path, status.stx_mnt_id);
}

static bool goes_on(struct pass *pass)
{
    pass->moved_ns = pl_monotonic_ns();
    return !pass->abandoned;
}

static void search_descriptors(struct pass *pass)
{
    DIR *descriptors = opendir(proc_path(pass->pid, "fd").text);
    char link[NAME_MAX + sizeof("fd/")];
    if (!descriptors)
        return;
    for (const struct dirent *entry; goes_on(pass) && (entry = readdir(descriptors));) {
        snprintf(link, sizeof(link), "fd/%s", entry->d_name);
        consider(pass, link);
    }
    closedir(descriptors);
}

static void search_mappings(struct pass *pass)
{
    PL_AUTO(pl_fclosep) FILE *mappings = fopen(proc_path(pass->pid, "maps").text, "re");
    PL_AUTO(pl_freep) char *line = NULL;
    size_t capacity = 0;

    while (mappings && goes_on(pass) && getline(&line, &capacity, mappings) >= 0) {
        if (!pl_text_ends_with(line, DELETED "\n"))
            continue;
        char *dash, link[sizeof(struct proc_path)];
        unsigned long start = strtoul(line, &dash, 16);
        snprintf(link, sizeof(link), "map_files/%lx-%lx", start, strtoul(dash + 1, NULL, 16));
        consider(pass, link);
    }
}

/* A process that has stopped one pass has only its descriptors read, and after two, nothing. */
static void search_process(struct pass *pass, pid_t pid)
{
    size_t times_stuck = 0;
    for (size_t i = 0; i < STUCK_PASSES_MAX; i++)
        times_stuck += pass->stuck_pids[i] == pid;
    pass->pid = pid;
    if (times_stuck < 2)
        search_descriptors(pass);
    if (times_stuck < 1)
        search_mappings(pass);
}

static void release(struct pass *pass)
{
    if (!pass || --pass->references > 0)
        return;
    pl_file_set_done(&pass->seen);
    pl_deleted_files_done(&pass->files);
    free(pass);
}

static void *search_processes(void *context)
{
    struct pass *pass = context;
    DIR *processes = opendir("/proc");
    for (const struct dirent *entry; processes && goes_on(pass) && (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0)
            search_process(pass, pid);
    }
    if (processes)
        closedir(processes);
    pass->cost_ns = pl_thread_cpu_ns();
    pass->finished = true;
    release(pass);
    return NULL;
}

static struct pass *start_pass(struct pl_proc_search *search)
{
    PL_AUTO(pl_freep) struct pass *pass = malloc(sizeof(*pass));
    pthread_t thread;
    if (!pass)
        return NULL;
    *pass = (struct pass){ .references = 2, .moved_ns = pl_monotonic_ns() };
    for (size_t i = 0; i < STUCK_PASSES_MAX; i++) {
        if (search->stuck[i] && search->stuck[i]->finished)
            release(PL_MOVE(search->stuck[i]));
        pass->stuck_pids[i] = search->stuck[i] ? search->stuck[i]->pid : 0;
    }
    if (pthread_create(&thread, NULL, search_processes, pass) != 0)
        return NULL;
    pthread_detach(thread);
    return PL_MOVE(pass);
}

/* Returns false if too many threads are stuck already. */
static bool leave_behind(struct pl_proc_search *search)
{
    for (size_t i = 0; i < STUCK_PASSES_MAX; i++) {
        if (!search->stuck[i]) {
            search->running->abandoned = true;
            search->stuck[i] = PL_MOVE(search->running);
            return true;
        }
    }
    return false;
}

/* A search that cannot be made finds nothing, so that nobody waits for it. */
bool pl_proc_search_poll(struct pl_proc_search *search, struct pl_deleted_files *ret,
                         int64_t *ret_cost_ns)
{
    struct pass *pass = search->running = search->running ?: start_pass(search);
    *ret = (struct pl_deleted_files){ 0 };
    *ret_cost_ns = 0;
    if (!pass)
        return true;
    if (!pass->finished)
        return pl_monotonic_ns() - pass->moved_ns > PATIENCE_NS && !leave_behind(search);

    *ret = pass->files;
    *ret_cost_ns = pass->cost_ns;
    pass->files = (struct pl_deleted_files){ 0 };
    release(PL_MOVE(search->running));
    return true;
}

int pl_proc_search_new(struct pl_proc_search **ret)
{
    *ret = calloc(1, sizeof(**ret));
    return *ret ? 0 : -ENOMEM;
}

void pl_proc_search_free(struct pl_proc_search *search)
{
    if (!search)
        return;
    if (search->running)
        search->running->abandoned = true;
    release(search->running);
    for (size_t i = 0; i < STUCK_PASSES_MAX; i++)
        release(search->stuck[i]);
    free(search);
}

int pl_deleted_file_open(const struct pl_deleted_file *file)
{
    char link[sizeof("/proc/self/fd/2147483647")], path[PATH_MAX];
    PL_AUTO(pl_closep) int fd = open(file->handle, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return -errno;

    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, path, sizeof(path) - 1);
    path[length < 0 ? 0 : length] = '\0';
    return pl_text_equal(pl_text_after(path, file->path), DELETED) ? pl_move_fd(&fd) : -ESTALE;
}

bool pl_deleted_file_was_in(const struct pl_deleted_file *file, const struct pl_scope_spec *spec,
                            uint32_t scope_id, struct pl_file_id root)
{
    if (file->scope_id)
        return file->scope_id == scope_id;
    for (size_t i = 0; i < file->ancestor_count && (i == 0 || !spec->flat); i++) {
        struct pl_file_id ancestor = file->ancestors[i];
        if ((ancestor.device == root.device && ancestor.inode == root.inode) ||
            (spec->overlay_device && ancestor.device == spec->overlay_device))
            return true;
    }
    return false;
}
