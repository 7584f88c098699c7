#include "meter/trimmer.h"

#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/cleanup.h"

/* The kernel's struct xfs_fs_eofblocks, which is not among its exported headers. */
struct trim_request {
    uint32_t version;
    uint32_t flags;
    uint32_t filters[4];
    uint64_t min_file_size;
    uint64_t padding[12];
};

#define XFS_IOC_FREE_EOFBLOCKS _IOR('X', 58, struct trim_request)
/* Without it, a file that is being written is passed over. */
#define XFS_EOF_FLAGS_SYNC 1

__attribute__((noreturn)) static void serve(void)
{
    char path[PATH_MAX];
    ssize_t length;

    while ((length = recv(STDIN_FILENO, path, sizeof(path) - 1, 0)) > 0) {
        path[length] = '\0';
        PL_AUTO(pl_closep) int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (fd >= 0)
            ioctl(fd, XFS_IOC_FREE_EOFBLOCKS,
                  &(struct trim_request){ .version = 1, .flags = XFS_EOF_FLAGS_SYNC });
    }
    _exit(EXIT_SUCCESS);
}

int pl_trimmer_start(struct pl_trimmer *trimmer)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    PL_AUTO(pl_closep) int theirs = ends[1];

    pid_t pid = fork();
    if (pid < 0) {
        pl_closep(&ends[0]);
        return -EAGAIN;
    }
    if (pid == 0) {
        prctl(PR_SET_NAME, "plimsoll-trim");
        dup2(theirs, STDIN_FILENO);
        closefrom(STDOUT_FILENO);
        serve();
    }
    *trimmer = (struct pl_trimmer){ pid, ends[0] };
    return 0;
}

void pl_trimmer_stop(struct pl_trimmer *trimmer)
{
    if (!trimmer->pid)
        return;
    shutdown(trimmer->fd, SHUT_RDWR);
    close(trimmer->fd);
    waitpid(trimmer->pid, NULL, 0);
    trimmer->pid = 0;
}

int pl_trimmer_ask(const struct pl_trimmer *trimmer, const char *directory)
{
    if (!trimmer->pid)
        return -ESRCH;
    return send(trimmer->fd, directory, strlen(directory), MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno
                                                                                            : 0;
}
