#pragma once

#include "kube/config.h"

/* Merges files as kubectl does, the first to define a name winning, and fills in a zeroed `config`
 * from the context named, or from the current one if that is NULL. */
int pl_kubeconfig_read(const char *const *paths, size_t count, const char *context_name,
                       struct pl_kube_config *config, struct pl_error *error);
int pl_kubeconfig_context_names(const char *const *paths, size_t count, pl_json **ret);
