/* Asks a live cluster about claims that hold pods back, for `claims` and `explain`. */
#pragma once

#include "fit/stuck.h"
#include "kube/client.h"

/* Among `claims`, for the pending pods of the array `pods`. It reads the classes only for a pod
 * that has nodeName, and the whole cluster only for a claim that is pinned. */
int pl_read_stuck_claims(struct pl_kube *kube, const pl_json *pods, const pl_json *claims,
                         struct pl_fit_stuck_claims *stuck, struct pl_error *error);
/* For one pod, which need not exist. */
int pl_read_stuck_claims_of(struct pl_kube *kube, const char *namespace, const char *pod_name,
                            struct pl_fit_stuck_claims *stuck, struct pl_error *error);
/* A line for each, on standard output. */
int pl_print_stuck_claims(const struct pl_fit_stuck_claims *stuck);
