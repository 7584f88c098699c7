#include "node/cgroup.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/number.h"
#include "base/text.h"

#define MAX_PROCS_SIZE (64 * PL_MIB)
/* A container that manages its own cgroups chooses their depth. Its first process takes the rest of
 * its PID namespace with it anyway. */
#define MAX_DEPTH 16
#define KILL_BATCH 256 /* descriptors open at once */

/* "a-b.slice:prefix:name" is /a.slice/a-b.slice/prefix-name.scope. */
static int expand_systemd(const char *text, char **ret)
{
    const char *prefix = strstr(text, ".slice:");
    const char *name = prefix ? strchr(prefix + strlen(".slice:"), ':') : NULL;
    if (!name || strchr(text, '/'))
        return -EINVAL;

    char path[PATH_MAX];
    size_t length = 0;
    for (const char *end = text; end <= prefix; end++) {
        if (*end != '-' && end != prefix)
            continue;
        length += (size_t)snprintf(path + length, sizeof(path) - length, "/%.*s.slice",
                                   (int)(end - text), text);
        if (length >= sizeof(path))
            return -EINVAL;
    }
    prefix += strlen(".slice:");
    *ret = pl_text_format("%s/%.*s-%s.scope", path, (int)(name - prefix), prefix, name + 1);
    return *ret ? 0 : -ENOMEM;
}

int pl_cgroup_expand(const char *cgroups_path, char **ret)
{
    if (strstr(cgroups_path, ".."))
        return -EINVAL;
    if (*cgroups_path != '/')
        return expand_systemd(cgroups_path, ret);
    return (*ret = strdup(cgroups_path)) ? 0 : -ENOMEM;
}

int pl_cgroup_pod_uid(const char *path, char **ret)
{
    const char *name = strrchr(path, '/');
    const char *start = pl_text_after(name, "/pod");
    if (name && pl_text_ends_with(name, ".slice"))
        start = pl_text_after(strrchr(name, '-'), "-pod");
    size_t length = start ? strcspn(start, ".") : 0;
    if (length == 0 || strspn(start, "0123456789abcdef-_") != length)
        return -ENOENT;

    char *uid = strndup(start, length);
    if (!uid)
        return -ENOMEM;
    for (char *underscore = uid; (underscore = strchr(underscore, '_'));)
        *underscore = '-';
    *ret = uid;
    return 0;
}

struct members {
    pid_t *pids; /* sorted */
    size_t count;
};

static void members_done(struct members *members)
{
    free(members->pids);
}

static int compare_pids(const void *a, const void *b)
{
    return *(const pid_t *)a - *(const pid_t *)b;
}

/* A cgroup that has been removed, or a threaded one, has none. */
static int read_members(int cgroup_fd, struct members *members)
{
    PL_AUTO(pl_freep) char *text = NULL;
    int r = pl_file_read(cgroup_fd, "cgroup.procs", MAX_PROCS_SIZE, &text, NULL);
    if (r < 0)
        return r == -ENOMEM ? r : 0;

    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        /* A task outside our PID namespace reads as 0. */
        pid_t pid = (pid_t)strtol(line, NULL, 10);
        if (pid <= 1 || pid == getpid())
            continue;
        pid_t *slot = PL_APPEND(members->pids, members->count);
        if (!slot)
            return -ENOMEM;
        *slot = pid;
    }
    if (members->count > 0)
        qsort(members->pids, members->count, sizeof(pid_t), compare_pids);
    return 0;
}

static bool is_member(const struct members *members, pid_t pid)
{
    return members->count > 0 &&
           bsearch(&pid, members->pids, members->count, sizeof(pid), compare_pids);
}

/* A PID can pass to a stranger once it has been read. So each process is pinned by a descriptor,
 * and signalled only if the cgroup lists it after that. */
static int kill_batch(int cgroup_fd, const pid_t *pids, size_t count)
{
    PL_AUTO(members_done) struct members still = { 0 };
    int pidfds[KILL_BATCH], killed = 0, error = 0;

    for (size_t i = 0; i < count; i++) {
        pidfds[i] = (int)syscall(SYS_pidfd_open, pids[i], 0);
        if (pidfds[i] < 0 && errno != ESRCH)
            error = -errno;
    }
    int r = read_members(cgroup_fd, &still);
    for (size_t i = 0; i < count; i++) {
        PL_AUTO(pl_closep) int pidfd = pidfds[i];
        if (r < 0 || pidfd < 0 || !is_member(&still, pids[i]))
            continue;
        if (syscall(SYS_pidfd_send_signal, pidfd, SIGKILL, NULL, 0) == 0)
            killed++;
        else if (errno != ESRCH)
            error = -errno;
    }
    return r ?: error ?: killed;
}

static int kill_members(int cgroup_fd)
{
    PL_AUTO(members_done) struct members members = { 0 };
    int killed = read_members(cgroup_fd, &members);

    for (size_t i = 0; killed >= 0 && i < members.count; i += KILL_BATCH) {
        size_t left = members.count - i;
        int r = kill_batch(cgroup_fd, members.pids + i, left < KILL_BATCH ? left : KILL_BATCH);
        killed = r < 0 ? r : killed + r;
    }
    return killed;
}

static int count_members(int cgroup_fd)
{
    PL_AUTO(members_done) struct members members = { 0 };
    return read_members(cgroup_fd, &members) ?: (int)members.count;
}

/* The sum of what `visit` returns for a cgroup and those below it, or its first error. */
static int sum_over_tree(int parent_fd, const char *name, int (*visit)(int cgroup_fd), int depth)
{
    PL_AUTO(pl_closep) int fd = pl_file_open(parent_fd, name, O_RDONLY | O_DIRECTORY, 0);
    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;
    int sum = visit(fd);
    if (sum < 0 || depth == MAX_DEPTH)
        return sum;

    DIR *children = fdopendir(fd);
    if (!children)
        return -errno;
    pl_move_fd(&fd);
    for (struct dirent *child; sum >= 0 && (child = readdir(children));) {
        if (child->d_type != DT_DIR || !strcmp(child->d_name, ".") || !strcmp(child->d_name, ".."))
            continue;
        int r = sum_over_tree(dirfd(children), child->d_name, visit, depth + 1);
        sum = r < 0 ? r : sum + r;
    }
    closedir(children);
    return sum;
}

int pl_cgroup_count(const char *directory)
{
    return sum_over_tree(AT_FDCWD, directory, count_members, 0);
}

int pl_cgroup_kill(const char *directory)
{
    PL_AUTO(pl_closep) int fd = pl_file_open(AT_FDCWD, directory, O_PATH | O_DIRECTORY, 0);

    /* The kernel sends these signals as its own, so no security module is asked. */
    if (fd >= 0 && faccessat(fd, "cgroup.kill", W_OK, 0) == 0) {
        int count = pl_cgroup_count(directory);
        if (pl_file_write(fd, "cgroup.kill", "1") == 0)
            return count;
    }
    return sum_over_tree(AT_FDCWD, directory, kill_members, 0);
}
