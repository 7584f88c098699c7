#include "cli/run_report.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/json_builder.h"

/* Opened anew, a file that holds the command's output would be overwritten. */
static FILE *open_report(const char *path)
{
    struct stat named, inherited;

    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (stat(path, &named) == 0 && fstat(fd, &inherited) == 0 &&
            named.st_dev == inherited.st_dev && named.st_ino == inherited.st_ino)
            return fdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "w");
    return fopen(path, "we");
}

int pl_run_report_write(const char *path, const struct pl_usage *usage, bool exceeded,
                        int64_t refusals)
{
    struct pl_json_builder json = { 0 };
    pl_json_open_object(&json, NULL);
    pl_json_add_integer(&json, "usedBytes", usage->bytes);
    pl_json_add_integer(&json, "peakBytes", usage->peak_bytes);
    pl_json_add_integer(&json, "unlinkedBytes", usage->unlinked_bytes);
    pl_json_add_integer(&json, "inodes", usage->inodes);
    pl_json_add_bool(&json, "exceeded", exceeded);
    pl_json_add_bool(&json, "refused", refusals > 0);
    pl_json_add_integer(&json, "refusals", refusals);
    pl_json_add_string(&json, "meter", usage->state == PL_SCOPE_WALKED ? "walk" : "bpf");

    PL_AUTO(pl_freep) char *text = NULL;
    int r = pl_json_finish_text(&json, &text);
    if (r < 0)
        return r;
    FILE *file = open_report(path);
    if (!file)
        return -errno;
    fprintf(file, "%s\n", text);
    return fclose(file) == 0 ? 0 : -errno;
}

int pl_run_report_check(const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0)
        return S_ISDIR(status.st_mode) ? -EISDIR : (access(path, W_OK) < 0 ? -errno : 0);
    PL_AUTO(pl_closep) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return errno == EEXIST ? 0 : -errno;
    return unlink(path) < 0 ? -errno : 0;
}
