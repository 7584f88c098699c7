#include "kube/exec_plugin.h"

#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#include "base/array.h"
#include "base/file.h"
#include "base/json_builder.h"
#include "base/number.h"
#include "base/text.h"

#define MAX_OUTPUT_BYTES PL_MIB

/* An argv or an envp. A failed allocation is remembered until the end. */
struct words {
    char **items;
    size_t count;
    bool failed;
};

static void words_done(struct words *words)
{
    for (size_t i = 0; i < words->count; i++)
        free(words->items[i]);
    free(words->items);
}

static void words_take(struct words *words, char *word)
{
    char **slot = word ? PL_APPEND(words->items, words->count) : NULL;
    if (slot) {
        *slot = word;
        return;
    }
    free(word);
    words->failed = true;
}

static int words_end(struct words *words)
{
    return !words->failed && PL_APPEND(words->items, words->count) ? 0 : -ENOMEM;
}

static void set_variable(struct words *environment, const char *name, size_t name_size,
                         const char *value)
{
    for (size_t i = 0; i < environment->count; i++)
        if (!strncmp(environment->items[i], name, name_size) &&
            environment->items[i][name_size] == '=')
            return;
    words_take(environment, pl_text_format("%.*s=%s", (int)name_size, name, value));
}

static void add_cluster(struct pl_json_builder *json, const pl_json *cluster)
{
    static const char *const passed[] = { "server", "tls-server-name", "insecure-skip-tls-verify",
                                          "certificate-authority-data", "proxy-url" };

    pl_json_open_object(json, "cluster");
    for (size_t i = 0; i < PL_COUNT(passed); i++)
        pl_json_add_copy(json, passed[i], pl_json_member(cluster, passed[i]));
    PL_JSON_FOREACH (extension, pl_json_member(cluster, "extensions"))
        if (pl_json_string_is(extension, "name", "client.authentication.k8s.io/exec"))
            pl_json_add_copy(json, "config", pl_json_member(extension, "extension"));
    pl_json_close(json);
}

/* The first setting of a name wins: ours, then the kubeconfig's, then the inherited one. */
static int build_environment(const struct pl_kube_config *config, bool interactive,
                             struct words *environment)
{
    struct pl_json_builder json = { 0 };
    PL_AUTO(pl_freep) char *request = NULL;

    pl_json_open_object(&json, NULL);
    pl_json_add_string(&json, "apiVersion", pl_json_string(config->plugin, "apiVersion"));
    pl_json_add_string(&json, "kind", "ExecCredential");
    pl_json_open_object(&json, "spec");
    pl_json_add_bool(&json, "interactive", interactive);
    if (pl_json_is_true(config->plugin, "provideClusterInfo"))
        add_cluster(&json, config->cluster);
    int r = pl_json_finish_text(&json, &request);
    if (r < 0)
        return r;

    words_take(environment, pl_text_format("KUBERNETES_EXEC_INFO=%s", request));
    PL_JSON_FOREACH (variable, pl_json_member(config->plugin, "env")) {
        const char *name = pl_json_string(variable, "name");
        set_variable(environment, name, strlen(name), pl_json_string(variable, "value"));
    }
    for (char **inherited = environ; *inherited; inherited++) {
        const char *equals = strchr(*inherited, '=');
        if (equals)
            set_variable(environment, *inherited, (size_t)(equals - *inherited), equals + 1);
    }
    return words_end(environment);
}

static int spawn(const struct pl_kube_config *config, bool interactive, int output_fd, pid_t *ret)
{
    PL_AUTO(words_done) struct words arguments = { 0 }, environment = { 0 };
    posix_spawn_file_actions_t actions;

    words_take(&arguments, strdup(config->plugin_command));
    PL_JSON_FOREACH (argument, pl_json_member(config->plugin, "args"))
        words_take(&arguments, strdup(pl_json_string(argument, "")));
    int r = words_end(&arguments) ?: build_environment(config, interactive, &environment);
    if (r < 0)
        return r;

    posix_spawn_file_actions_init(&actions);
    r = posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO);
    if (r == 0 && !interactive)
        r = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (r == 0)
        r = posix_spawnp(ret, config->plugin_command, &actions, NULL, arguments.items,
                         environment.items);
    posix_spawn_file_actions_destroy(&actions);
    return -r;
}

static int capture(const struct pl_kube_config *config, bool interactive, char **ret,
                   size_t *ret_size, struct pl_error *error)
{
    const char *command = config->plugin_command;
    int ends[2], status = 0;
    pid_t pid = 0;

    if (pipe2(ends, O_CLOEXEC) < 0)
        return pl_fail(error, -errno, "credential plugin %s: %m", command);
    PL_AUTO(pl_closep) int read_fd = ends[0];
    int r = spawn(config, interactive, ends[1], &pid);
    close(ends[1]);
    if (r < 0)
        return pl_fail(error, r, "credential plugin %s: %m. %s", command,
                       pl_json_string_or(config->plugin, "installHint", ""));

    r = pl_file_read_fd(read_fd, MAX_OUTPUT_BYTES, ret, ret_size);
    pl_closep(&read_fd);
    (void)TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    if (r < 0)
        return pl_fail(error, r, "the output of credential plugin %s: %m", command);
    if (status != 0)
        return pl_fail(error, -EACCES, "credential plugin %s failed with status %d", command,
                       WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    return 0;
}

int pl_exec_plugin_run(const struct pl_kube_config *config, pl_json **ret, struct pl_error *error)
{
    const char *version = pl_json_string(config->plugin, "apiVersion");
    const char *mode = pl_json_string_or(config->plugin, "interactiveMode", "IfAvailable");
    bool interactive = !pl_text_equal(mode, "Never") && isatty(STDIN_FILENO);
    PL_AUTO(pl_freep) char *output = NULL;
    PL_AUTO(pl_json_freep) pl_json *answer = NULL;
    size_t size = 0;

    if (pl_text_equal(mode, "Always") && !interactive)
        return pl_fail(error, -EACCES, "credential plugin %s needs a terminal",
                       config->plugin_command);
    int r = capture(config, interactive, &output, &size, error);
    if (r < 0)
        return r;
    if (pl_json_parse(output, size, &answer, NULL) < 0 ||
        !pl_json_string_is(answer, "apiVersion", version) ||
        !(pl_json_string(answer, "status.token") ||
          pl_json_string(answer, "status.clientCertificateData")))
        return pl_fail(error, -EACCES, "credential plugin %s printed no ExecCredential of %s",
                       config->plugin_command, version);
    *ret = PL_MOVE(answer);
    return 0;
}
