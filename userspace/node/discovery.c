#include "node/discovery.h"

#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <uthash.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/number.h"
#include "base/text.h"

/* CRI-O mounts a root before it writes the bundle. We look again at once, then ever more slowly. */
#define FIRST_RETRY_NS (2 * PL_MILLISECOND)
#define PATIENCE_NS (2 * PL_MINUTE)
/* runc names the first process well within this. Kata never does: it runs in a virtual machine. */
#define NO_PROCESS_NS (10 * PL_SECOND)

/* A mount that looks like a container's root. */
struct root {
    char *point;
    dev_t device;
    int64_t found_ns;
    bool mounted;                   /* in the latest mountinfo */
    bool settled;                   /* its bundle was read, or it has none of ours */
    struct pl_container *container; /* while it runs */
    int pidfd;                      /* of its first process, once that exists */
    UT_hash_handle hh;
};

struct pl_discovery {
    struct pl_host host;
    struct pl_discovery_callbacks callbacks;
    int epoll_fd;
    int mountinfo_fd;
    int retry_fd;
    bool stale; /* mountinfo must be read again */
    struct root *roots;
};

static int poll_for(struct pl_discovery *discovery, int fd, struct root *root)
{
    /* Edge-triggered, since mountinfo is always readable, and a POLLPRI from it is used up by
     * whoever polls our descriptor. */
    struct epoll_event event = { .events = EPOLLIN | EPOLLET, .data.ptr = root };
    return epoll_ctl(discovery->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

static int retry_in(struct pl_discovery *discovery, int64_t delay_ns)
{
    struct itimerspec timer = { .it_value = { delay_ns / PL_SECOND, delay_ns % PL_SECOND } };
    return timerfd_settime(discovery->retry_fd, 0, &timer, NULL) < 0 ? -errno : 0;
}

static void end_container(struct pl_discovery *discovery, struct root *root)
{
    if (root->container)
        discovery->callbacks.exited(root->container, discovery->callbacks.context);
    pl_container_free(PL_MOVE(root->container));
    pl_closep(&root->pidfd);
}

static void root_free(struct root *root)
{
    pl_container_free(root->container);
    pl_closep(&root->pidfd);
    free(root->point);
    free(root);
}
PL_DEFINE_CLEANUP(struct root *, root_free)

enum process_place {
    ELSEWHERE, /* a PID from an old file may have passed to another process */
    IN_CONTAINER,
    IN_SANDBOX,
};

static enum process_place place_of(pid_t pid, const struct pl_container *container)
{
    char path[32];
    PL_AUTO(pl_freep) char *cgroups = NULL;

    snprintf(path, sizeof(path), "/proc/%d/cgroup", pid);
    int r = pl_file_read(AT_FDCWD, path, PL_MIB, &cgroups, NULL);
    if (r < 0)
        return r == -ENOMEM ? IN_CONTAINER : ELSEWHERE;
    if (pid == getpid() || strstr(cgroups, container->id))
        return IN_CONTAINER;
    return container->pod_cgroup && strstr(cgroups, strrchr(container->pod_cgroup, '/'))
               ? IN_SANDBOX
               : ELSEWHERE;
}

/* A root can outlast its container: always under CRI-O, and when containerd is down. Returns false
 * if the first process has come and gone. */
static bool follow_process(struct pl_discovery *discovery, struct root *root)
{
    PL_AUTO(pl_freep) char *text = NULL;
    if (root->pidfd >= 0)
        return true;
    if (pl_host_read(&discovery->host, root->container->pid_file, 32, &text, NULL) < 0) {
        root->container->runs_in_sandbox = pl_monotonic_ns() - root->found_ns > NO_PROCESS_NS;
        return true;
    }
    pid_t pid = (pid_t)strtol(text, NULL, 10);
    if (pid <= 0)
        return true;

    PL_AUTO(pl_closep) int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    enum process_place place = place_of(pid, root->container);
    if (place == ELSEWHERE)
        return false;
    root->container->runs_in_sandbox = place == IN_SANDBOX;
    if (pidfd >= 0 && poll_for(discovery, pidfd, root) == 0)
        root->pidfd = pl_move_fd(&pidfd);
    return true;
}

static struct root *find_root(struct pl_discovery *discovery, const struct pl_mount *mount)
{
    struct root *root;
    HASH_FIND_STR(discovery->roots, mount->point, root);
    return root;
}

static struct root *add_root(struct pl_discovery *discovery, const struct pl_mount *mount)
{
    PL_AUTO(root_freep) struct root *root = calloc(1, sizeof(*root));
    if (!root)
        return NULL;
    *root = (struct root){ .device = mount->device, .found_ns = pl_monotonic_ns(), .pidfd = -1 };
    if (pl_text_assign(&root->point, mount->point) < 0)
        return NULL;
    HASH_ADD_STR(discovery->roots, point, root);
    return root->hh.tbl ? PL_MOVE(root) : NULL;
}

static void drop_unmounted(struct pl_discovery *discovery, const struct pl_mounts *mounts)
{
    struct root *root, *next;

    for (size_t i = 0; i < mounts->count; i++)
        if ((root = find_root(discovery, &mounts->items[i])))
            root->mounted |= root->device == mounts->items[i].device;

    HASH_ITER (hh, discovery->roots, root, next) {
        if (!root->mounted) {
            end_container(discovery, root);
            HASH_DEL(discovery->roots, root);
            root_free(root);
        } else {
            root->mounted = false;
        }
    }
}

static bool is_running(const struct pl_discovery *discovery, const char *id)
{
    for (const struct root *root = discovery->roots; root; root = root->hh.next)
        if (root->container && pl_text_equal(root->container->id, id))
            return true;
    return false;
}

static void settle(struct pl_discovery *discovery, struct root *root, const struct pl_mount *mount)
{
    PL_AUTO(pl_container_freep) struct pl_container *container = NULL;
    int r = pl_container_load(&discovery->host, mount, &container);

    root->settled =
        r == 0 || r == -EINVAL || r == -EFBIG || pl_monotonic_ns() - root->found_ns > PATIENCE_NS;
    if (r < 0 && root->settled)
        pl_log(r == -EINVAL || r == -ENOENT ? PL_LOG_DEBUG : PL_LOG_WARNING, r,
               "%s: no pod's container found, so it is not measured", root->point);
    /* Where the runtime's directory is bound from another disk, each root shows twice. */
    if (r < 0 || is_running(discovery, container->id))
        return;

    root->container = PL_MOVE(container);
    if (follow_process(discovery, root))
        discovery->callbacks.started(root->container, discovery->callbacks.context);
    else
        pl_container_free(PL_MOVE(root->container));
}

static int add_mounted(struct pl_discovery *discovery, const struct pl_mounts *mounts)
{
    int64_t retry_ns = PL_UNLIMITED;

    for (size_t i = 0; i < mounts->count; i++) {
        const struct pl_mount *mount = &mounts->items[i];
        if (!pl_mount_is_container_root(mount))
            continue;
        struct root *root = find_root(discovery, mount) ?: add_root(discovery, mount);
        if (!root)
            return -ENOMEM;
        if (!root->settled)
            settle(discovery, root, mount);
        if (!root->settled)
            retry_ns = pl_min(retry_ns, FIRST_RETRY_NS + (pl_monotonic_ns() - root->found_ns) / 4);
    }
    return retry_ns == PL_UNLIMITED ? 0 : retry_in(discovery, retry_ns);
}

static void take_events(struct pl_discovery *discovery)
{
    struct epoll_event events[64];

    for (int count; (count = epoll_wait(discovery->epoll_fd, events, PL_COUNT(events), 0)) > 0;) {
        for (int i = 0; i < count; i++) {
            if (events[i].data.ptr)
                end_container(discovery, events[i].data.ptr);
            else
                discovery->stale = true;
        }
    }
}

int pl_discovery_update(struct pl_discovery *discovery)
{
    take_events(discovery);
    for (struct root *root = discovery->roots; root; root = root->hh.next)
        if (root->container && !follow_process(discovery, root))
            end_container(discovery, root);
    if (!discovery->stale)
        return 0;

    PL_AUTO(pl_mounts_done) struct pl_mounts mounts = { 0 };
    int r = pl_mounts_read(discovery->host.mountinfo, &mounts);
    if (r < 0)
        return r;
    drop_unmounted(discovery, &mounts);
    r = add_mounted(discovery, &mounts);
    discovery->stale = r < 0;
    return r;
}

void pl_discovery_replay(struct pl_discovery *discovery, const char *pod_uid)
{
    for (struct root *root = discovery->roots; root; root = root->hh.next)
        if (root->container && pl_text_equal(root->container->pod_uid, pod_uid))
            discovery->callbacks.started(root->container, discovery->callbacks.context);
}

int pl_discovery_new(const struct pl_host *host, const struct pl_discovery_callbacks *callbacks,
                     struct pl_discovery **ret)
{
    PL_AUTO(pl_discovery_freep) struct pl_discovery *discovery = calloc(1, sizeof(*discovery));
    if (!discovery)
        return -ENOMEM;
    *discovery = (struct pl_discovery){
        .host = *host,
        .callbacks = *callbacks,
        .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
        .mountinfo_fd = open(host->mountinfo, O_RDONLY | O_CLOEXEC),
        .retry_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK),
        .stale = true,
    };
    if (discovery->epoll_fd < 0 || discovery->mountinfo_fd < 0 || discovery->retry_fd < 0)
        return -errno;

    int r = poll_for(discovery, discovery->mountinfo_fd, NULL);
    r = r ?: poll_for(discovery, discovery->retry_fd, NULL);
    if (r < 0)
        return r;
    *ret = PL_MOVE(discovery);
    return 0;
}

void pl_discovery_free(struct pl_discovery *discovery)
{
    if (!discovery)
        return;
    struct root *root, *next;
    HASH_ITER (hh, discovery->roots, root, next) {
        HASH_DEL(discovery->roots, root);
        root_free(root);
    }
    pl_closep(&discovery->epoll_fd);
    pl_closep(&discovery->mountinfo_fd);
    pl_closep(&discovery->retry_fd);
    free(discovery);
}

int pl_discovery_fd(const struct pl_discovery *discovery)
{
    return discovery->epoll_fd;
}
