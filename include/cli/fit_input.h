#pragma once

#include "fit/cluster.h"
#include "kube/client.h"

/* "-" is standard input. Errors begin with the file's name. */
int pl_fit_read_file(const char *path, int64_t max_bytes, pl_json **ret_documents,
                     struct pl_error *error);
const char *pl_fit_file_name(const char *path);
int pl_fit_file_fail(const char *path, int code, struct pl_error *error);

int pl_fit_read_kind(struct pl_kube *kube, const struct pl_fit_kind *kind,
                     struct pl_fit_cluster *cluster, struct pl_error *error);
/* Lists the kinds whose topic has its bit set in `topics`. */
int pl_fit_read_live(struct pl_kube *kube, unsigned topics, struct pl_fit_cluster *cluster,
                     struct pl_error *error);
