#include "evict/signals.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "node/cgroup.h"
#include "pods/tracker.h"

#define MIN_KILL_PERIOD_NS (5 * PL_MILLISECOND)
#define MAX_KILL_PERIOD_NS (100 * PL_MILLISECOND)
/* A container that outlives its kills for this long was not reached by them. */
#define DEATH_NS (30 * PL_SECOND)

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

/* A process that has gone needs no signal. */
static int first_failure(int earlier, int result)
{
    return earlier ?: result < 0 && result != -ENOENT && result != -ESRCH ? result : 0;
}

/* A refusal is no gap: the kill follows. */
void pl_signals_terminate(struct pl_tracked_pod *pod)
{
    int r = 0;

    for (size_t i = 0; i < pod->containers.count; i++) {
        const struct pl_container *container = pod->containers.items[i];
        if (container->name)
            r = first_failure(r, terminate(&pod->tracker->view->layout.host, container));
    }
    if (r < 0)
        pl_warn_errno(r, "pod %s/%s: cannot send it SIGTERM", PL_POD_NAME(pod));
}

static int kill_container(const struct pl_layout *layout, const struct pl_container *container)
{
    PL_AUTO(pl_freep) char *path = NULL;
    return pl_layout_cgroup_of_processes(layout, container, &path) ?: pl_cgroup_kill(path);
}

/* Container by container, since the pod's own cgroup can hold the runtime's monitors too. */
int64_t pl_signals_kill(struct pl_tracked_pod *pod)
{
    int64_t now_ns = pl_monotonic_ns();
    int r = 0;

    for (size_t i = 0; i < pod->containers.count; i++)
        if (pod->containers.items[i]->name)
            r = first_failure(
                r, kill_container(&pod->tracker->view->layout, pod->containers.items[i]));
    pod->first_killed_ns = pod->first_killed_ns ?: now_ns;
    bool lives_on = pl_tracked_pod_is_running(pod) &&
                    now_ns - pl_max(pod->first_killed_ns, pod->container_found_ns) > DEATH_NS;
    pl_tracked_pod_note(pod, PL_TASK_KILL, r ?: lives_on ? -ETIME : 0);

    /* The kubelet may restart a container before it learns of the eviction. One that has just been
     * found is some tens of milliseconds from its first instruction, and should not get there. */
    int64_t age_ns = now_ns - pod->container_found_ns;
    return pl_max(MIN_KILL_PERIOD_NS, pl_min(age_ns / 16, MAX_KILL_PERIOD_NS));
}
