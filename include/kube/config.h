/* Where the API server is, and who we are to it. */
#pragma once

#include <stdbool.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/json.h"

/* What the user asked for. Zeroed, it means: $KUBECONFIG, else ~/.kube/config, else the pod's
 * service account. */
struct pl_kube_choice {
    const char *kubeconfig;
    const char *context;
};

/* Two entries for a command's table of struct pl_flag. */
// clang-format off
#define PL_KUBE_FLAGS(choice)                                                                      \
    { .name = "kubeconfig", .value_name = "FILE", .text = &(choice)->kubeconfig,                   \
      .help = "The kubeconfig to use, in place of $KUBECONFIG or ~/.kube/config" },                \
    { .name = "context", .value_name = "NAME", .text = &(choice)->context,                         \
      .help = "The kubeconfig context to use, in place of the current one" }
// clang-format on

/* A certificate or a key. Files are read at each use, so that they can be rotated. */
struct pl_pem {
    char *file;
    char *text; /* wins over `file` */
};

static inline bool pl_pem_is_set(const struct pl_pem *pem)
{
    return pem->file || pem->text;
}

struct pl_kube_config {
    char *server;    /* with no slash at the end */
    char *namespace; /* the context's or the pod's, else "default" */
    char *tls_server_name;
    char *proxy_url;
    bool insecure_skip_verify;
    struct pl_pem authority;
    char *pinned_keys; /* "sha256//BASE64;...": the server holds one, and no authority is asked */

    struct pl_pem certificate;
    struct pl_pem key;
    char *token;
    char *token_file;  /* wins over `token` */
    bool has_id_token; /* `token` is an OIDC provider's, which only kubectl renews */
    char *impersonated_user;
    pl_json *impersonated_groups;

    char *plugin_command; /* of an exec plugin, or NULL */
    pl_json *plugin;      /* its whole `exec` entry */
    pl_json *cluster;     /* the `cluster` entry, which a plugin may ask for */
};

int pl_kube_config_load(const struct pl_kube_choice *choice, struct pl_kube_config **ret,
                        struct pl_error *error);
/* An array of the contexts that `choice` could name. */
int pl_kube_context_names(const struct pl_kube_choice *choice, pl_json **ret);
/* From a service account's directory and KUBERNETES_SERVICE_HOST and _PORT. */
int pl_kube_config_in_cluster(const char *directory, struct pl_kube_config **ret,
                              struct pl_error *error);
void pl_kube_config_free(struct pl_kube_config *config);
PL_DEFINE_CLEANUP(struct pl_kube_config *, pl_kube_config_free)
