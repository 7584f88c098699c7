#include "evict/signals.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/file.h"
#include "node/cgroup.h"
#include "pods/tracker.h"

#define MIN_KILL_PERIOD_NS (5 * PL_MILLISECOND)
#define MAX_KILL_PERIOD_NS (100 * PL_MILLISECOND)

/* The descriptor is opened before the check, so the PID cannot pass to another process after it. */
static int terminate(const struct pl_host *host, const struct pl_container *container)
{
    PL_AUTO(pl_freep) char *text = NULL;
    PL_AUTO(pl_freep) char *cgroups = NULL;
    char path[32];

    int r = pl_host_read(host, container->pid_file, 32, &text, NULL);
    if (r < 0)
        return r;
    pid_t pid = (pid_t)strtol(text, NULL, 10);
    PL_AUTO(pl_closep) int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (pidfd < 0)
        return -errno;

    snprintf(path, sizeof(path), "/proc/%d/cgroup", pid);
    r = pl_file_read(AT_FDCWD, path, PL_MIB, &cgroups, NULL);
    if (r < 0 || !strstr(cgroups, container->id))
        return r;
    return syscall(SYS_pidfd_send_signal, pidfd, SIGTERM, NULL, 0) < 0 ? -errno : 0;
}

void pl_signals_terminate(struct pl_tracked_pod *pod)
{
    for (size_t i = 0; i < pod->containers.count; i++) {
        const struct pl_container *container = pod->containers.items[i];
        int r = container->name ? terminate(&pod->tracker->view->layout.host, container) : 0;
        if (r != -ENOENT && r != -ESRCH)
            pl_tracked_pod_complain(pod, r, "cannot send it SIGTERM");
    }
}

/* Container by container, since the pod's own cgroup can hold the runtime's monitors too. */
int64_t pl_signals_kill(struct pl_tracked_pod *pod)
{
    for (size_t i = 0; i < pod->containers.count; i++) {
        const struct pl_container *container = pod->containers.items[i];
        PL_AUTO(pl_freep) char *path = NULL;
        if (!container->name)
            continue;
        int r = pl_layout_cgroup(&pod->tracker->view->layout, container->cgroup, &path);
        r = r ?: pl_cgroup_kill(path);
        if (r != -ENOENT)
            pl_tracked_pod_complain(pod, r,
                                    "cannot kill its processes, so it gets its grace period");
    }
    /* The kubelet may restart a container before it learns of the eviction. One that has just been
     * found is some tens of milliseconds from its first instruction, and should not get there. */
    int64_t age_ns = pl_monotonic_ns() - pod->container_found_ns;
    return pl_max(MIN_KILL_PERIOD_NS, pl_min(age_ns / 16, MAX_KILL_PERIOD_NS));
}
