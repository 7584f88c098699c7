#include "node/host_process.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/number.h"
#include "base/text.h"
#include "node/container.h"

struct proc_path {
    char text[48];
};

static struct proc_path proc_path(pid_t pid, const char *name)
{
    struct proc_path path;
    snprintf(path.text, sizeof(path.text), "/proc/%d/%s", pid, name);
    return path;
}

/* 0 if it cannot be read, here and below. */
static ino_t mount_namespace_of(pid_t pid)
{
    struct stat status;
    return stat(proc_path(pid, "ns/mnt").text, &status) == 0 ? status.st_ino : 0;
}

static pid_t parent_of(pid_t pid)
{
    PL_AUTO(pl_freep) char *status = NULL;

    if (pl_file_read(AT_FDCWD, proc_path(pid, "status").text, PL_MIB, &status, NULL) < 0)
        return 0;
    const char *parent = pl_text_after(strstr(status, "\nPPid:"), "\nPPid:");
    return parent ? (pid_t)strtol(parent, NULL, 10) : 0;
}

static bool sees_containers(pid_t pid)
{
    PL_AUTO(pl_mounts_done) struct pl_mounts mounts = { 0 };

    if (pl_mounts_read(proc_path(pid, "mountinfo").text, &mounts) < 0)
        return false;
    for (size_t i = 0; i < mounts.count; i++)
        if (pl_mount_is_container_root(&mounts.items[i]))
            return true;
    return false;
}

/* Only ancestors are asked. Any pod could make mounts that look like a runtime's. */
pid_t pl_host_process(void)
{
    ino_t own = mount_namespace_of(getpid());
    pid_t monitor = getppid();

    while (monitor > 1 && mount_namespace_of(monitor) == own)
        monitor = parent_of(monitor);
    bool is_apart = monitor > 1 && mount_namespace_of(monitor) != mount_namespace_of(1);
    return is_apart && sees_containers(monitor) ? monitor : 1;
}
