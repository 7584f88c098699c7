#include "node/kubelet_config.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/yaml.h"

#define MAX_FILE_BYTES PL_MIB
#define LIVENESS_PERIOD_NS (3 * PL_SECOND)
#define DEFAULTS "kubelet defaults"

PL_DEFINE_CLEANUP(DIR *, closedir)

/* ---- Files ---- */

struct reading {
    int root_fd;
    struct pl_thresholds thresholds;
    struct pl_error *error;
};

static void reading_done(struct reading *reading)
{
    pl_closep(&reading->root_fd);
}

static int open_in_root(const struct reading *reading, const char *path)
{
    return pl_file_open(reading->root_fd, path, O_RDONLY | O_NONBLOCK, RESOLVE_IN_ROOT);
}

static int apply_file(struct reading *reading, const char *path, bool is_drop_in)
{
    PL_AUTO(pl_closep) int fd = open_in_root(reading, path);
    PL_AUTO(pl_freep) char *text = NULL;
    PL_AUTO(pl_json_freep) pl_json *documents = NULL;
    struct pl_error cause = { "out of memory" };
    size_t size;

    int r = fd < 0 ? fd : pl_file_read_fd(fd, MAX_FILE_BYTES, &text, &size);
    if (r < 0)
        return pl_fail(reading->error, r, "%s: %m", path);
    r = pl_yaml_parse_all(text, size, &documents, &cause)
            ?: pl_thresholds_apply_config(&reading->thresholds, pl_json_first(documents),
                                          is_drop_in, path, &cause);
    return r < 0 ? pl_fail(reading->error, r, "%s: %s", path, cause.text) : 0;
}

static int apply_directory(struct reading *reading, const char *path);

static int apply_entry(struct reading *reading, int directory_fd, const char *directory,
                       const char *name)
{
    PL_AUTO(pl_freep) char *path = pl_text_format("%s/%s", directory, name);
    struct stat status;

    if (!path)
        return pl_fail(reading->error, -ENOMEM, "%m");
    if (fstatat(directory_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode))
        return apply_directory(reading, path);
    return pl_text_ends_with(name, ".conf") ? apply_file(reading, path, true) : 0;
}

static int is_child(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int apply_directory(struct reading *reading, const char *path)
{
    PL_AUTO(pl_closep) int fd = open_in_root(reading, path);
    PL_AUTO(pl_freep) struct dirent **entries = NULL;
    int r = 0;

    int count = fd < 0 ? fd : scandirat(fd, ".", &entries, is_child, alphasort);
    if (count < 0)
        return pl_fail(reading->error, fd < 0 ? fd : -errno, "%s: %m", path);
    for (int i = 0; i < count; i++) {
        r = r ?: apply_entry(reading, fd, path, entries[i]->d_name);
        free(entries[i]);
    }
    return r;
}

static struct reading reading_under(int directory_fd, const char *root, struct pl_error *error)
{
    return (struct reading){ .root_fd = pl_file_open(directory_fd, root, O_PATH | O_DIRECTORY, 0),
                             .thresholds = pl_thresholds_defaults(DEFAULTS),
                             .error = error };
}

int pl_kubelet_thresholds_at(const char *root, const char *path, struct pl_thresholds *ret,
                             struct pl_error *error)
{
    PL_AUTO(reading_done) struct reading reading = reading_under(AT_FDCWD, root, error);
    PL_AUTO(pl_closep) int fd = open_in_root(&reading, path);
    struct stat status;

    bool is_directory = fd >= 0 && fstat(fd, &status) == 0 && S_ISDIR(status.st_mode);
    int r = is_directory ? apply_directory(&reading, path) : apply_file(&reading, path, false);
    if (r == 0)
        *ret = reading.thresholds;
    return r;
}

/* ---- The process ---- */

static int open_process(const char *proc_root, pid_t pid)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/%d", proc_root, pid);
    return pl_file_open(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0);
}

bool pl_kubelet_is(const char *proc_root, pid_t pid)
{
    PL_AUTO(pl_closep) int fd = open_process(proc_root, pid);
    PL_AUTO(pl_freep) char *name = NULL, *status = NULL;
    char only_pid[32];

    snprintf(only_pid, sizeof(only_pid), "\nNSpid:\t%d\n", pid);
    return pl_file_read(fd, "comm", PL_KIB, &name, NULL) == 0 && !strcmp(name, "kubelet\n") &&
           pl_file_read(fd, "status", MAX_FILE_BYTES, &status, NULL) == 0 &&
           strstr(status, only_pid) && strstr(status, "\nUid:\t0\t") &&
           !strstr(status, "\nState:\tZ");
}

pid_t pl_kubelet_find(const char *proc_root)
{
    PL_AUTO(closedirp) DIR *processes = opendir(proc_root);

    for (struct dirent *entry; processes && (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && pl_kubelet_is(proc_root, pid))
            return pid;
    }
    return -ESRCH;
}

struct command_line {
    char *text; /* each argument ends with a NUL */
    size_t size;
};

static void command_line_done(struct command_line *line)
{
    free(line->text);
}

/* The next value of "--name=VALUE" or "--name VALUE" after `previous`, or NULL. */
static const char *next_value(const struct command_line *line, const char *name,
                              const char *previous)
{
    const char *end = line->text + line->size;
    const char *word = previous ?: line->text;

    while ((word += strlen(word) + 1) < end) {
        const char *rest = pl_text_after(word, name);
        if (rest && (*rest == '=' || (*rest == '\0' && rest + 1 < end)))
            return rest + 1;
    }
    return NULL;
}

/* The flag's last value as an absolute path. Leaves `path` empty without one. */
static void path_flag(const struct command_line *line, const char *name, int process_fd,
                      char path[static PATH_MAX])
{
    const char *last = "";
    ssize_t used = 0;

    for (const char *value = NULL; (value = next_value(line, name, value));)
        last = value;
    if (*last && *last != '/')
        used = pl_max(0, readlinkat(process_fd, "cwd", path, PATH_MAX - 1));
    snprintf(path + used, PATH_MAX - (size_t)used, "%s%s", used ? "/" : "", last);
}

/* A flag replaces all that the files said. Given again, it adds to itself. */
static int apply_flag(const struct command_line *line, const char *name, const char *source,
                      struct pl_threshold set[PL_SIGNAL_COUNT], struct pl_error *error)
{
    int r = 0;

    if (next_value(line, name, NULL))
        pl_thresholds_clear(set, source);
    for (const char *list = NULL; r == 0 && (list = next_value(line, name, list));)
        r = pl_thresholds_apply_list(set, list, false, source, error);
    return r;
}

int pl_kubelet_thresholds_of_process(const char *proc_root, pid_t pid, struct pl_thresholds *ret,
                                     struct pl_error *error)
{
    PL_AUTO(pl_closep) int fd = open_process(proc_root, pid);
    PL_AUTO(reading_done) struct reading reading = reading_under(fd, "root", error);
    PL_AUTO(command_line_done) struct command_line line = { 0 };
    char file[PATH_MAX], directory[PATH_MAX];

    int r = reading.root_fd < 0
                ? reading.root_fd
                : pl_file_read(fd, "cmdline", MAX_FILE_BYTES, &line.text, &line.size);
    if (r < 0 || line.size == 0)
        return pl_fail(error, r ?: -ESRCH, "the kubelet's process %d: %m", pid);
    path_flag(&line, "--config", fd, file);
    path_flag(&line, "--config-dir", fd, directory);

    struct pl_thresholds *found = &reading.thresholds;
    r = (*file ? apply_file(&reading, file, false) : 0)
            ?: (*directory ? apply_directory(&reading, directory) : 0)
            ?: apply_flag(&line, "--eviction-hard", "kubelet --eviction-hard", found->hard, error)
            ?: apply_flag(&line, "--eviction-soft", "kubelet --eviction-soft", found->soft, error);
    if (r == 0)
        *ret = *found;
    return r;
}

/* ---- Following ---- */

static int read_named_path(struct pl_kubelet_follower *follower, struct pl_error *error)
{
    return pl_kubelet_thresholds_at(*follower->host_root ? follower->host_root : "/",
                                    follower->path, &follower->thresholds, error);
}

static int read_running_kubelet(struct pl_kubelet_follower *follower, struct pl_error *error)
{
    pid_t pid = pl_kubelet_find(follower->proc_root);
    if (pid < 0)
        return pl_fail(error, pid, "no process is named kubelet");
    int r =
        pl_kubelet_thresholds_of_process(follower->proc_root, pid, &follower->thresholds, error);
    follower->pid = r == 0 ? pid : 0;
    return r;
}

int pl_kubelet_follower_init(struct pl_kubelet_follower *follower, const char *proc_root,
                             const char *host_root, const char *path, struct pl_error *error)
{
    *follower = (struct pl_kubelet_follower){
        .thresholds = pl_thresholds_defaults("assumed: " DEFAULTS),
        .proc_root = proc_root,
        .host_root = host_root,
        .path = path && *path ? path : NULL,
    };
    return follower->path ? read_named_path(follower, error) : 0;
}

void pl_kubelet_follow(struct pl_kubelet_follower *follower, int64_t now_ns)
{
    struct pl_error error;

    if (now_ns < follower->next_look_ns)
        return;
    if (follower->pid > 0 && pl_kubelet_is(follower->proc_root, follower->pid)) {
        follower->backoff = (struct pl_backoff){ 0 };
        follower->next_look_ns = now_ns + LIVENESS_PERIOD_NS;
        return;
    }
    int r =
        follower->path ? read_named_path(follower, &error) : read_running_kubelet(follower, &error);
    if (r < 0 && r != follower->failure)
        pl_warn("cannot read the kubelet's eviction thresholds: %s. If this lasts, set "
                "--kubelet-config or --eviction-thresholds",
                error.text);
    follower->failure = r;
    follower->next_look_ns = now_ns + pl_backoff_next(&follower->backoff, 0);
}
