#include "kube/config.h"

#include <fcntl.h>
#include <string.h>

#include "base/array.h"
#include "base/file.h"
#include "base/number.h"
#include "base/text.h"
#include "kube/kubeconfig.h"

#define SERVICE_ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount"

static void pem_done(struct pl_pem *pem)
{
    free(pem->file);
    free(pem->text);
}

void pl_kube_config_free(struct pl_kube_config *config)
{
    if (!config)
        return;
    free(config->server);
    free(config->namespace);
    free(config->tls_server_name);
    free(config->proxy_url);
    pem_done(&config->authority);
    free(config->pinned_keys);
    pem_done(&config->certificate);
    pem_done(&config->key);
    free(config->token);
    free(config->token_file);
    free(config->impersonated_user);
    pl_json_free(config->impersonated_groups);
    free(config->plugin_command);
    pl_json_free(config->plugin);
    pl_json_free(config->cluster);
    free(config);
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

int pl_kube_config_in_cluster(const char *directory, struct pl_kube_config **ret,
                              struct pl_error *error)
{
    const char *host = variable("KUBERNETES_SERVICE_HOST");
    const char *port = variable("KUBERNETES_SERVICE_PORT");
    if (!host || !port)
        return pl_fail(error, -ENOENT,
                       "no cluster to talk to: pass --kubeconfig, set KUBECONFIG or create "
                       "~/.kube/config");

    PL_AUTO(pl_kube_config_freep) struct pl_kube_config *config = calloc(1, sizeof(*config));
    PL_AUTO(pl_freep) char *namespace_file = pl_text_format("%s/namespace", directory);
    if (!config || !namespace_file)
        return pl_fail(error, -ENOMEM, "%m");
    config->server =
        pl_text_format(strchr(host, ':') ? "https://[%s]:%s" : "https://%s:%s", host, port);
    config->authority.file = pl_text_format("%s/ca.crt", directory);
    config->token_file = pl_text_format("%s/token", directory);
    if (!config->server || !config->authority.file || !config->token_file)
        return pl_fail(error, -ENOMEM, "%m");
    if (access(config->token_file, R_OK) < 0)
        return pl_fail(error, -errno, "the service account's token %s: %m", config->token_file);

    int r = pl_file_read(AT_FDCWD, namespace_file, PL_KIB, &config->namespace, NULL);
    if (r == -ENOENT)
        r = pl_text_assign(&config->namespace, "default");
    if (r < 0)
        return pl_fail(error, r, "%s: %m", namespace_file);
    config->namespace[strcspn(config->namespace, "\r\n")] = '\0';
    *ret = PL_MOVE(config);
    return 0;
}

static int from_files(const char *const *paths, size_t count, const char *context,
                      struct pl_kube_config **ret, struct pl_error *error)
{
    PL_AUTO(pl_kube_config_freep) struct pl_kube_config *config = calloc(1, sizeof(*config));
    int r = config ? pl_kubeconfig_read(paths, count, context, config, error) : -ENOMEM;
    if (r == 0 && !config->namespace)
        r = pl_text_assign(&config->namespace, "default");
    if (r < 0)
        return r == -ENOMEM ? pl_fail(error, r, "%m") : r;
    *ret = PL_MOVE(config);
    return 0;
}

struct search {
    char *list;
    const char **paths; /* the kubeconfig files that apply */
    size_t count;
};

static void search_done(struct search *search)
{
    free(search->list);
    free(search->paths);
}

static int find_files(const struct pl_kube_choice *choice, struct search *search)
{
    bool named = choice->kubeconfig && *choice->kubeconfig;
    const char *listed = named ? choice->kubeconfig : variable("KUBECONFIG");
    search->list =
        listed ? strdup(listed) : pl_text_format("%s/.kube/config", variable("HOME") ?: "");
    if (!search->list)
        return -ENOMEM;

    for (char *rest = search->list, *path; (path = strsep(&rest, listed && !named ? ":" : ""));) {
        if (!named && access(path, F_OK) < 0)
            continue;
        const char **slot = PL_APPEND(search->paths, search->count);
        if (!slot)
            return -ENOMEM;
        *slot = path;
    }
    return 0;
}

int pl_kube_config_load(const struct pl_kube_choice *choice, struct pl_kube_config **ret,
                        struct pl_error *error)
{
    PL_AUTO(search_done) struct search search = { 0 };
    if (find_files(choice, &search) < 0)
        return pl_fail(error, -ENOMEM, "%m");
    if (search.count > 0)
        return from_files(search.paths, search.count, choice->context, ret, error);
    if (variable("KUBECONFIG"))
        return pl_fail(error, -ENOENT, "KUBECONFIG names no file that exists: %s",
                       variable("KUBECONFIG"));
    if (choice->context && *choice->context)
        return pl_fail(error, -ENOENT, "--context needs a kubeconfig, and there is no %s",
                       search.list);
    return pl_kube_config_in_cluster(SERVICE_ACCOUNT, ret, error);
}

int pl_kube_context_names(const struct pl_kube_choice *choice, pl_json **ret)
{
    PL_AUTO(search_done) struct search search = { 0 };
    return find_files(choice, &search)
               ?: pl_kubeconfig_context_names(search.paths, search.count, ret);
}
