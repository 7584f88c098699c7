#include "kube/kubeconfig.h"

#include <fcntl.h>
#include <string.h>

#include <openssl/evp.h>

#include "base/array.h"
#include "base/file.h"
#include "base/json_builder.h"
#include "base/text.h"
#include "base/yaml.h"

#define MAX_FILE_BYTES (16 * PL_MIB)
#define MUST_BE_TEXT "must be text: put it in quotes"

struct files {
    const char *const *paths;
    pl_json **documents;
    size_t count;
};

/* A context, a cluster or a user, with the file that defines it. */
struct entry {
    const char *kind;
    const char *name;
    const char *path;
    const pl_json *fields;
    struct pl_error *error;
};

static void files_done(struct files *files)
{
    for (size_t i = 0; i < files->count; i++)
        pl_json_free(files->documents[i]);
    free(files->documents);
}

static bool is_other_than_text(const pl_json *object, const char *path)
{
    return pl_json_at(object, path) && !pl_json_string(object, path);
}

static int read_document(const char *path, pl_json **ret, struct pl_error *error)
{
    PL_AUTO(pl_freep) char *text = NULL;
    struct pl_error cause = { "out of memory" };
    struct pl_slips slips = { 0 };
    size_t size;

    int r = pl_file_read(AT_FDCWD, path, MAX_FILE_BYTES, &text, &size);
    if (r < 0)
        return pl_fail(error, r, "kubeconfig %s: %m", path);
    r = pl_yaml_parse(text, size, ret, &slips, &cause);
    pl_slips_warn(&slips, path);
    if (r < 0)
        return pl_fail(error, r, "kubeconfig %s: %s", path, cause.text);
    if (!pl_json_is_object(*ret) ||
        strcmp(pl_json_string_or(*ret, "kind", "Config"), "Config") != 0)
        return pl_fail(error, -EINVAL, "%s is not a kubeconfig: its kind is not Config", path);
    if (is_other_than_text(*ret, "current-context"))
        return pl_fail(error, -EINVAL, "kubeconfig %s: current-context " MUST_BE_TEXT, path);
    return 0;
}

static const char *filled(const char *text)
{
    return text && *text ? text : NULL;
}

static int find_entry(const struct files *files, const char *list, struct entry *entry)
{
    for (size_t i = 0; i < files->count && !entry->path; i++) {
        PL_JSON_FOREACH (item, pl_json_member(files->documents[i], list)) {
            if (is_other_than_text(item, "name"))
                return pl_fail(entry->error, -EINVAL, "kubeconfig %s: a %s's name " MUST_BE_TEXT,
                               files->paths[i], entry->kind);
            if (!pl_json_string_is(item, "name", entry->name))
                continue;
            if (entry->path)
                return pl_fail(entry->error, -EINVAL, "kubeconfig %s: two %s are named \"%s\"",
                               entry->path, list, entry->name);
            entry->path = files->paths[i];
            entry->fields = pl_json_member(item, entry->kind);
        }
    }
    if (entry->path)
        return 0;
    return pl_fail(entry->error, -EINVAL, "kubeconfig %s: there is no %s named \"%s\"",
                   files->paths[0], entry->kind, entry->name);
}

static int refuse(const struct entry *entry, const char *field, const char *problem)
{
    return pl_fail(entry->error, -EINVAL, "kubeconfig %s: %s \"%s\": %s %s", entry->path,
                   entry->kind, entry->name, field, problem);
}

static int take_text(const struct entry *entry, const char *field, char **slot)
{
    if (is_other_than_text(entry->fields, field))
        return refuse(entry, field, MUST_BE_TEXT);
    return pl_text_assign(slot, filled(pl_json_string(entry->fields, field)));
}

static int check_texts(const struct entry *entry, const char *field)
{
    const pl_json *list = pl_json_at(entry->fields, field);
    if (list && !pl_json_is_array(list))
        return refuse(entry, field, "must be a list");
    PL_JSON_FOREACH (item, list)
        if (!pl_json_string(item, ""))
            return refuse(entry, field, "must all be text: put them in quotes");
    return 0;
}

/* A relative path starts from the directory of the file that holds it. */
static int take_path(const struct entry *entry, const char *field, char **slot)
{
    const char *slash = strrchr(entry->path, '/');

    int r = take_text(entry, field, slot);
    if (r < 0 || !*slot || **slot == '/' || !slash)
        return r;
    PL_AUTO(pl_freep) char *relative = *slot;
    *slot = pl_text_format("%.*s/%s", (int)(slash - entry->path), entry->path, relative);
    return *slot ? 0 : -ENOMEM;
}

PL_DEFINE_CLEANUP(EVP_ENCODE_CTX *, EVP_ENCODE_CTX_free)

static int decode_base64(const char *text, char **ret)
{
    PL_AUTO(EVP_ENCODE_CTX_freep) EVP_ENCODE_CTX *decoder = EVP_ENCODE_CTX_new();
    PL_AUTO(pl_freep) unsigned char *bytes = calloc(strlen(text) + 1, 1);
    int size, rest;

    if (!decoder || !bytes)
        return -ENOMEM;
    EVP_DecodeInit(decoder);
    if (EVP_DecodeUpdate(decoder, bytes, &size, (const void *)text, (int)strlen(text)) < 0 ||
        EVP_DecodeFinal(decoder, bytes + size, &rest) < 0)
        return -EINVAL;
    bytes[size + rest] = '\0';
    *ret = (char *)PL_MOVE(bytes);
    return 0;
}

static int take_pem(const struct entry *entry, const char *field, const char *data_field,
                    struct pl_pem *pem)
{
    PL_AUTO(pl_freep) char *data = NULL;

    int r = take_text(entry, data_field, &data);
    if (r < 0)
        return r;
    if (data) {
        r = decode_base64(data, &pem->text);
        if (r == -EINVAL || (r == 0 && !strstr(pem->text, "-----BEGIN ")))
            return refuse(entry, data_field, "is not PEM text in base64");
        return r;
    }
    r = take_path(entry, field, &pem->file);
    if (r == 0 && pem->file && access(pem->file, R_OK) < 0)
        return pl_fail(entry->error, -errno, "kubeconfig %s: %s %s: %m", entry->path, field,
                       pem->file);
    return r;
}

static int take_server(const struct entry *cluster, struct pl_kube_config *config)
{
    const char *server = filled(pl_json_string(cluster->fields, "server"));
    if (!server)
        return refuse(cluster, "server", "is missing");
    bool has_scheme = strstr(server, "://");
    if (has_scheme && !pl_text_after(server, "https://") && !pl_text_after(server, "http://"))
        return refuse(cluster, "server", "must begin with https://");

    int size = (int)strlen(server) - pl_text_ends_with(server, "/");
    config->server = pl_text_format("%s%.*s", has_scheme ? "" : "https://", size, server);
    return config->server ? 0 : -ENOMEM;
}

static int take_cluster(const struct entry *cluster, struct pl_kube_config *config)
{
    int r = take_server(cluster, config)
                ?: take_text(cluster, "tls-server-name", &config->tls_server_name)
                ?: take_text(cluster, "proxy-url", &config->proxy_url)
                ?: take_pem(cluster, "certificate-authority", "certificate-authority-data",
                            &config->authority)
                ?: pl_json_copy_at(cluster->fields, "", &config->cluster);
    if (r < 0)
        return r;
    const pl_json *insecure = pl_json_member(cluster->fields, "insecure-skip-tls-verify");
    if (insecure && !pl_json_is_bool(insecure))
        return refuse(cluster, "insecure-skip-tls-verify", "must be true or false, without quotes");
    config->insecure_skip_verify = pl_json_is_true(insecure, "");
    if (config->insecure_skip_verify && pl_pem_is_set(&config->authority))
        return refuse(cluster, "insecure-skip-tls-verify", "contradicts certificate-authority");
    return 0;
}

static int take_plugin(const struct entry *user, struct pl_kube_config *config)
{
    if (!pl_json_member(user->fields, "exec"))
        return 0;
    const char *command = filled(pl_json_string(user->fields, "exec.command"));
    if (!command)
        return refuse(user, "exec.command", "is missing");
    if (!pl_json_string(user->fields, "exec.apiVersion"))
        return refuse(user, "exec.apiVersion", "is missing");
    PL_JSON_FOREACH (variable, pl_json_at(user->fields, "exec.env"))
        if (!pl_json_string(variable, "name") || !pl_json_string(variable, "value"))
            return refuse(user, "exec.env", "needs each name and value as text, in quotes");

    /* A bare name is looked up in PATH. */
    int r = (strchr(command, '/') ? take_path : take_text)(user, "exec.command",
                                                           &config->plugin_command);
    return r ?: check_texts(user, "exec.args") ?: pl_json_copy_at(user->fields, "exec", &config->plugin);
}

/* Of the old providers kubectl keeps only this one, and a token of the user's own beats it. */
static int take_auth_provider(const struct entry *user, struct pl_kube_config *config)
{
    if (!pl_json_first(pl_json_member(user->fields, "auth-provider")))
        return 0;
    if (!pl_json_string_is(user->fields, "auth-provider.name", "oidc"))
        return refuse(user, "auth-provider",
                      "is not supported unless it is oidc: use an exec plugin");
    if (config->token || config->token_file)
        return 0;
    int r = take_text(user, "auth-provider.config.id-token", &config->token);
    if (r == 0 && !config->token)
        return refuse(user, "auth-provider", "has no id-token: run any kubectl command to get one");
    config->has_id_token = true;
    return r;
}

static int take_user(const struct entry *user, struct pl_kube_config *config)
{
    static const char *const unsupported[] = { "password", "as-uid", "as-user-extra" };

    for (size_t i = 0; i < PL_COUNT(unsupported); i++) {
        const pl_json *value = pl_json_member(user->fields, unsupported[i]);
        if (filled(pl_json_string(value, "")) || pl_json_first(value))
            return refuse(user, unsupported[i],
                          "is not supported: use a certificate, a token or an exec plugin");
    }
    int r = take_pem(user, "client-certificate", "client-certificate-data", &config->certificate)
                ?: take_pem(user, "client-key", "client-key-data", &config->key)
                ?: take_text(user, "token", &config->token)
                ?: take_path(user, "tokenFile", &config->token_file)
                ?: take_auth_provider(user, config)
                ?: take_text(user, "as", &config->impersonated_user)
                ?: check_texts(user, "as-groups")
                ?: pl_json_copy_at(user->fields, "as-groups", &config->impersonated_groups)
                ?: take_plugin(user, config);
    if (r == 0 && pl_pem_is_set(&config->certificate) && !pl_pem_is_set(&config->key))
        return refuse(user, "client-key", "is missing");
    return r;
}

static int take_context(const struct files *files, const struct entry *context,
                        struct pl_kube_config *config)
{
    struct entry cluster = { .kind = "cluster", .error = context->error };
    struct entry user = { .kind = "user", .error = context->error };
    PL_AUTO(pl_freep) char *cluster_name = NULL, *user_name = NULL;

    int r = take_text(context, "cluster", &cluster_name)
                ?: take_text(context, "user", &user_name)
                ?: take_text(context, "namespace", &config->namespace);
    if (r < 0)
        return r;
    if (!cluster_name)
        return refuse(context, "cluster", "is missing");
    cluster.name = cluster_name;
    user.name = user_name;

    r = find_entry(files, "clusters", &cluster) ?: take_cluster(&cluster, config);
    /* Like kubectl, send no credentials in the clear. */
    if (r < 0 || !user_name || !pl_text_after(config->server, "https://"))
        return r;
    return find_entry(files, "users", &user) ?: take_user(&user, config);
}

int pl_kubeconfig_read(const char *const *paths, size_t count, const char *context_name,
                       struct pl_kube_config *config, struct pl_error *error)
{
    PL_AUTO(files_done) struct files files = { .paths = paths };
    struct entry context = { .kind = "context", .name = filled(context_name), .error = error };
    bool has_contexts = false;

    for (size_t i = 0; i < count; i++) {
        pl_json **document = PL_APPEND(files.documents, files.count);
        int r = document ? read_document(paths[i], document, error) : -ENOMEM;
        if (r < 0)
            return r;
        has_contexts |= pl_json_first(pl_json_member(*document, "contexts")) != NULL;
        if (!context.name)
            context.name = filled(pl_json_string(*document, "current-context"));
    }
    if (!context.name && !has_contexts)
        return pl_fail(error, -EINVAL, "kubeconfig %s defines no context", paths[0]);
    if (!context.name)
        return pl_fail(error, -EINVAL, "kubeconfig %s names no current-context: pass --context",
                       paths[0]);
    return find_entry(&files, "contexts", &context) ?: take_context(&files, &context, config);
}

int pl_kubeconfig_context_names(const char *const *paths, size_t count, pl_json **ret)
{
    PL_AUTO(pl_json_discard) struct pl_json_builder names = { 0 };
    pl_json_open_array(&names, NULL);
    for (size_t i = 0; i < count; i++) {
        PL_AUTO(pl_json_freep) pl_json *document = NULL;
        int r = read_document(paths[i], &document, NULL);
        if (r < 0)
            return r;
        PL_JSON_FOREACH (context, pl_json_member(document, "contexts"))
            pl_json_add_string(&names, NULL, pl_json_string(context, "name"));
    }
    return pl_json_finish(&names, ret);
}
