#include "node/host.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"

static const char *const kubelet_roots[] = {
    "/var/lib/kubelet",
    "/var/lib/k0s/kubelet",
    "/var/snap/microk8s/common/var/lib/kubelet",
};

static int open_root(const struct pl_host *host)
{
    return pl_file_open(AT_FDCWD, host->root, O_PATH | O_DIRECTORY, 0);
}

static int path_of(int fd, char path[static PATH_MAX])
{
    char link[32];
    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    if (length < 0)
        return -errno;
    path[length] = '\0';
    return 0;
}

int pl_host_path(const struct pl_host *host, const char *path, char **ret)
{
    PL_AUTO(pl_closep) int root_fd = open_root(host);
    if (root_fd < 0)
        return root_fd;
    PL_AUTO(pl_closep) int fd = pl_file_open(root_fd, path, O_PATH, RESOLVE_IN_ROOT);
    if (fd < 0)
        return fd;

    char root[PATH_MAX], resolved[PATH_MAX];
    int r = path_of(root_fd, root) ?: path_of(fd, resolved);
    if (r < 0)
        return r;
    const char *below = pl_path_below(resolved, root);
    if (!below)
        return -ENOENT;
    char *joined = pl_text_format("%s%s", host->root, below);
    if (!joined)
        return -ENOMEM;
    *ret = joined;
    return 0;
}

int pl_host_read(const struct pl_host *host, const char *path, size_t max_size, char **ret,
                 size_t *ret_size)
{
    PL_AUTO(pl_closep) int root_fd = open_root(host);
    if (root_fd < 0)
        return root_fd;
    PL_AUTO(pl_closep) int fd = pl_file_open(root_fd, path, O_RDONLY | O_NONBLOCK, RESOLVE_IN_ROOT);
    return fd < 0 ? fd : pl_file_read_fd(fd, max_size, ret, ret_size);
}

/* The length of ROOT in ROOT/pods/UID/volumes/kubernetes.io~..., or 0. */
static size_t kubelet_root_length(const char *point)
{
    const char *volumes = strstr(point, "/volumes/kubernetes.io~");
    const char *uid = volumes ? memrchr(point, '/', (size_t)(volumes - point)) : NULL;
    size_t suffix = strlen("/pods");

    if (!uid || (size_t)(uid - point) <= suffix || strncmp(uid - suffix, "/pods", suffix) != 0)
        return 0;
    return (size_t)(uid - point) - suffix;
}

static int usual_kubelet_root(const struct pl_host *host, char **ret)
{
    for (size_t i = 0; i < PL_COUNT(kubelet_roots); i++) {
        PL_AUTO(pl_freep) char *pods = pl_text_format("%s/pods", kubelet_roots[i]);
        PL_AUTO(pl_freep) char *found = NULL;
        int r = pods ? pl_host_path(host, pods, &found) : -ENOMEM;
        if (r == 0)
            return (*ret = strdup(kubelet_roots[i])) ? 0 : -ENOMEM;
        if (r != -ENOENT)
            return r;
    }
    return -ENOENT;
}

int pl_host_kubelet_root(const struct pl_host *host, const struct pl_mounts *mounts, char **ret)
{
    /* A root that is bound from another disk shows each volume twice. Either path serves, but the
     * usual one is the one that people know. */
    const struct pl_mount *evidence = NULL;
    for (size_t i = 0; i < mounts->count; i++) {
        const struct pl_mount *mount = &mounts->items[i];
        if (kubelet_root_length(mount->point) > 0 &&
            (!evidence || pl_path_below(mount->point, kubelet_roots[0])))
            evidence = mount;
    }
    if (!evidence)
        return usual_kubelet_root(host, ret);
    return (*ret = strndup(evidence->point, kubelet_root_length(evidence->point))) ? 0 : -ENOMEM;
}

const char *pl_host_cgroup_root(const struct pl_mounts *mounts)
{
    const struct pl_mount *top = pl_mounts_holding(mounts, CGROUP_MOUNT);
    if (top && pl_text_equal(top->type, "cgroup2"))
        return CGROUP_MOUNT;

    /* A unified tree beside v1 holds pods only with some runtimes; the kubelet insists on pids. */
    const struct pl_mount *pids = pl_mounts_holding(mounts, CGROUP_MOUNT "/pids");
    return pids && pl_text_equal(pids->type, "cgroup") ? CGROUP_MOUNT "/pids" : NULL;
}
