#include "cli/watchdog.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/number.h"
#include "base/text.h"
#include "cli/own_cgroup.h"
#include "node/cgroup.h"

#define PATIENCE_NS (30 * PL_SECOND)
#define POLL_MICROSECONDS 1000
#define ENVIRONMENT_BYTES_MAX (8 * PL_MIB)

static bool has_variable(int proc_fd, const char *pid, const char *variable)
{
    PL_AUTO(pl_freep) char *path = pl_text_format("%s/environ", pid);
    PL_AUTO(pl_freep) char *environment = NULL;
    size_t size;
    return path && pl_file_read(proc_fd, path, ENVIRONMENT_BYTES_MAX, &environment, &size) >= 0 &&
           memmem(environment, size, variable, strlen(variable));
}

/* Returns whether there were any. */
static bool kill_those_with(const char *variable)
{
    DIR *proc = opendir("/proc");
    bool any = false;
    for (const struct dirent *entry; proc && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && has_variable(dirfd(proc), entry->d_name, variable))
            any |= kill(pid, SIGKILL) == 0;
    }
    if (proc)
        closedir(proc);
    return any;
}

static bool kill_cgroup(const char *cgroup)
{
    pl_cgroup_kill(cgroup);
    return pl_cgroup_remove(cgroup) == -EBUSY;
}

/* A session and a name of its own keep it out of the way of what kills us. */
_Noreturn static void keep_watch(int lifeline_fd, const char *cgroup, const char *variable)
{
    char nothing;
    setsid();
    prctl(PR_SET_NAME, "run-watchdog");
    if (dup2(lifeline_fd, STDIN_FILENO) < 0 || chdir("/") < 0)
        _exit(EXIT_FAILURE);
    closefrom(STDOUT_FILENO);
    while (read(STDIN_FILENO, &nothing, 1) != 0)
        continue;

    int64_t deadline_ns = pl_monotonic_ns() + PATIENCE_NS;
    while ((cgroup ? kill_cgroup(cgroup) : kill_those_with(variable)) &&
           pl_monotonic_ns() < deadline_ns)
        usleep(POLL_MICROSECONDS);
    _exit(EXIT_SUCCESS);
}

int pl_watchdog_start(const char *cgroup, struct pl_watchdog *ret)
{
    char variable[64];
    int ends[2];
    snprintf(variable, sizeof(variable), "PLIMSOLL_RUN_%d_%" PRId64, getpid(), pl_monotonic_ns());
    if ((!cgroup && setenv(variable, "1", true) < 0) || pipe2(ends, O_CLOEXEC) < 0)
        return -errno;

    PL_AUTO(pl_closep) int its_end = ends[0];
    PL_AUTO(pl_closep) int our_end = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return -errno;
    if (pid == 0) {
        pl_closep(&our_end);
        keep_watch(its_end, cgroup, variable);
    }
    *ret = (struct pl_watchdog){ pid, pl_move_fd(&our_end) };
    return 0;
}

void pl_watchdog_dismiss(struct pl_watchdog *watchdog)
{
    if (!watchdog->pid)
        return;
    /* If it has been reaped already, its number may be another's. */
    if (waitpid(watchdog->pid, NULL, WNOHANG) == 0 && kill(watchdog->pid, SIGKILL) == 0)
        waitpid(watchdog->pid, NULL, 0);
    pl_closep(&watchdog->lifeline_fd);
    watchdog->pid = 0;
}
