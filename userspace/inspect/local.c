#include "inspect/local.h"

#include <curl/curl.h>
#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <sys/stat.h>

#include "api/access.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/number.h"
#include "base/text.h"

#define MAX_COMMAND_LINE (64 * PL_KIB)

PL_DEFINE_CLEANUP(CURL *, curl_easy_cleanup)

static bool runs_the_agent(int process_fd)
{
    PL_AUTO(pl_freep) char *words = NULL;
    size_t size;
    return pl_file_read(process_fd, "cmdline", MAX_COMMAND_LINE, &words, &size) == 0 &&
           pl_text_ends_with(words, "plimsoll") && strlen(words) < size &&
           pl_text_equal(words + strlen(words) + 1, "agent");
}

/* Any pod can give a process the agent's name. Only a privileged one shares the node's PIDs. */
static bool shares_our_pids(int process_fd)
{
    struct stat ours, theirs;
    return stat("/proc/self/ns/pid", &ours) == 0 &&
           fstatat(process_fd, "ns/pid", &theirs, 0) == 0 && ours.st_ino == theirs.st_ino;
}

static bool has_roots_socket(int process_fd)
{
    struct stat status;
    return fstatat(process_fd, "root" PL_SERVER_SOCKET, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISSOCK(status.st_mode) && status.st_uid == 0;
}

static int find_socket(char **ret_socket, struct pl_error *error)
{
    if (geteuid() != 0)
        return pl_fail(error, -EACCES, "only root may ask this node's agent");

    PL_AUTO(globfree) glob_t processes = { 0 };
    if (glob("/proc/[0-9]*", GLOB_NOSORT, NULL, &processes) == GLOB_NOSPACE)
        return pl_fail(error, -ENOMEM, "%m");
    for (size_t i = 0; i < processes.gl_pathc; i++) {
        PL_AUTO(pl_closep) int fd = pl_file_open(AT_FDCWD, processes.gl_pathv[i], O_PATH, 0);
        if (fd < 0 || !runs_the_agent(fd) || !shares_our_pids(fd) || !has_roots_socket(fd))
            continue;
        *ret_socket = pl_text_format("%s/root" PL_SERVER_SOCKET, processes.gl_pathv[i]);
        return *ret_socket ? 0 : pl_fail(error, -ENOMEM, "%m");
    }
    return pl_fail(error, -ENOENT, "no Plimsoll agent runs on this machine");
}

int pl_local_check(struct pl_error *error)
{
    PL_AUTO(pl_freep) char *socket = NULL;
    return find_socket(&socket, error);
}

/* Returns the HTTP status. */
static int transfer(const char *socket, const char *url, int64_t timeout_ns, FILE *body,
                    struct pl_error *error)
{
    PL_AUTO(curl_easy_cleanupp) CURL *easy = curl_easy_init();
    long status = 0;
    if (!easy || curl_easy_setopt(easy, CURLOPT_UNIX_SOCKET_PATH, socket) != CURLE_OK ||
        curl_easy_setopt(easy, CURLOPT_URL, url) != CURLE_OK ||
        curl_easy_setopt(easy, CURLOPT_PROXY, "") != CURLE_OK)
        return pl_fail(error, -ENOMEM, "%m");
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)(timeout_ns / PL_MILLISECOND));
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, body);

    CURLcode result = curl_easy_perform(easy);
    if (result != CURLE_OK)
        return pl_fail(error, -EIO, "cannot ask this node's agent: %s", curl_easy_strerror(result));
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    return fflush(body) == 0 ? (int)status : pl_fail(error, -ENOMEM, "%m");
}

int pl_local_get(const char *path, int64_t timeout_ns, pl_json **ret, struct pl_error *error)
{
    PL_AUTO(pl_freep) char *url = path ? pl_text_format("http://agent%s", path) : NULL;
    PL_AUTO(pl_freep) char *text = NULL;
    size_t size;
    PL_AUTO(pl_fclosep) FILE *body = url ? open_memstream(&text, &size) : NULL;
    if (!body)
        return pl_fail(error, -ENOMEM, "%m");

    PL_AUTO(pl_freep) char *socket = NULL;
    int status = find_socket(&socket, error) ?: transfer(socket, url, timeout_ns, body, error);
    if (status < 0)
        return status;
    if (status != 200)
        return pl_fail(error, -EREMOTEIO, "%.*s (HTTP %d)", (int)strcspn(text, "\n"), text, status);
    int r = pl_json_parse(text, size, ret, NULL);
    return r < 0 ? pl_fail(error, r, "cannot read the agent's answer: %m") : 0;
}
