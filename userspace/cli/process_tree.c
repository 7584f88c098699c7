/* We are the tree's subreaper, so every process in it is our descendant for as long as it lives.
 * That is enough to stop it. The cgroup is what lets the fence know its tasks, and makes the kill
 * atomic. */
#include "cli/process_tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/own_cgroup.h"

#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNALLED 128
/* A process may be deep in a flush, or may have become a user that we cannot signal. */
#define STOP_PATIENCE_NS (30 * PL_SECOND)
#define STOP_POLL_MICROSECONDS 1000

static bool is_child(int proc_fd, const char *pid)
{
    PL_AUTO(pl_freep) char *path = pl_text_format("%s/stat", pid), *status = NULL;
    if (!path || pl_file_read(proc_fd, path, BUFSIZ, &status, NULL) < 0)
        return false;
    /* PID (NAME) STATE PARENT ..., where NAME may hold anything. */
    const char *name_end = strrchr(status, ')');
    return name_end && strtol(name_end + strlen(") S"), NULL, 10) == getpid();
}

static int list_children(pid_t **ret, size_t *ret_count)
{
    siginfo_t ignored;
    if (waitid(P_ALL, 0, &ignored, WEXITED | WNOHANG | WNOWAIT) < 0)
        return 0;
    DIR *proc = opendir("/proc");
    if (!proc)
        return -errno;

    int r = 0;
    for (const struct dirent *entry; r == 0 && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid <= 0 || !is_child(dirfd(proc), entry->d_name))
            continue;
        pid_t *place = PL_APPEND(*ret, *ret_count);
        if (place)
            *place = pid;
        else
            r = -ENOMEM;
    }
    closedir(proc);
    return r;
}

int pl_process_tree_prepare(struct pl_process_tree *tree)
{
    /* With SIGCHLD ignored, as a parent may have left it, the command's status would be lost. */
    if (signal(SIGCHLD, SIG_DFL) == SIG_ERR || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return -errno;
    int r = pl_cgroup_make_child("plimsoll-run", &tree->cgroup);
    if (r < 0)
        pl_log(PL_LOG_DEBUG, r, "cannot make a cgroup");
    return pl_watchdog_start(tree->cgroup, &tree->watchdog)
               ?: list_children(&tree->bystanders, &tree->bystander_count);
}

static int write_control(const struct pl_process_tree *tree, const char *name, const char *text)
{
    PL_AUTO(pl_closep) int fd = tree->cgroup ? open(tree->cgroup, O_PATH | O_CLOEXEC) : -1;
    return fd < 0 ? -ENOENT : pl_file_write(fd, name, text);
}

int pl_process_tree_start(struct pl_process_tree *tree, char **command, const sigset_t *signal_mask)
{
    pid_t pid = fork();
    if (pid < 0)
        return -errno;
    if (pid > 0) {
        tree->first = pid;
        return 0;
    }

    /* Outside the cgroup there is no fence, but the limit is still enforced from here. */
    write_control(tree, "cgroup.procs", "0");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_SETMASK, signal_mask, NULL);
    execvp(command[0], command);
    int r = pl_error_errno(-errno, "cannot run %s", command[0]);
    _exit(r == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE);
}

void pl_process_tree_reap(struct pl_process_tree *tree)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (pid != tree->first || tree->first_ended)
            continue;
        tree->first_ended = true;
        tree->fatal_signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
        tree->status = WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNALLED + WTERMSIG(status);
    }
}

void pl_process_tree_signal_first(const struct pl_process_tree *tree, int signal_number)
{
    if (tree->first > 0 && !tree->first_ended)
        kill(tree->first, signal_number);
}

static bool is_bystander(const struct pl_process_tree *tree, pid_t pid)
{
    for (size_t i = 0; i < tree->bystander_count; i++)
        if (tree->bystanders[i] == pid)
            return true;
    return false;
}

/* A child's number cannot be reused before we reap it, and its own children then become ours.
 * Returns how many were signalled. */
static size_t kill_children(const struct pl_process_tree *tree)
{
    PL_AUTO(pl_freep) pid_t *children = NULL;
    size_t count = 0, killed = 0;
    list_children(&children, &count);
    for (size_t i = 0; i < count; i++)
        killed += !is_bystander(tree, children[i]) && kill(children[i], SIGKILL) == 0;
    return killed;
}

void pl_process_tree_done(struct pl_process_tree *tree)
{
    int64_t deadline_ns = pl_monotonic_ns() + STOP_PATIENCE_NS;
    write_control(tree, "cgroup.kill", "1");

    for (;; usleep(STOP_POLL_MICROSECONDS)) {
        pl_process_tree_reap(tree);
        if ((!tree->first || kill_children(tree) == 0) &&
            (!tree->cgroup || pl_cgroup_remove(tree->cgroup) != -EBUSY))
            break;
        if (pl_monotonic_ns() > deadline_ns) {
            pl_warn("some of the command's processes have not ended");
            break;
        }
    }
    pl_watchdog_dismiss(&tree->watchdog);
    free(PL_MOVE(tree->cgroup));
    free(PL_MOVE(tree->bystanders));
    tree->bystander_count = 0;
    tree->first = 0;
}
