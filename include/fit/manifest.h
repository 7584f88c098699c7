/* The pod that a manifest would create. */
#pragma once

#include "base/slips.h"
#include "fit/documents.h"

struct pl_fit_manifest {
    char *label;     /* "Deployment/web" */
    pl_json *object; /* a Pod; for a StatefulSet, a new replica with claims of its own */
    const char *uid; /* NULL unless it is a Pod that was saved from a cluster */
    struct pl_fit_pod pod;
    struct pl_slips slips;
};

struct pl_fit_manifest_choice {
    const char *name;      /* NAME or KIND/NAME; may be NULL if the file holds one workload */
    const char *namespace; /* for objects that name none; may be NULL */
};

int pl_fit_manifest_read(const pl_json *documents, const struct pl_fit_manifest_choice *choice,
                         struct pl_table *names, struct pl_fit_manifest *ret,
                         struct pl_error *error);
/* Makes the cluster as it will be when the pod is scheduled: with the claims, volumes and classes
 * that the file brings or the pod's templates make, and without an earlier copy of the pod. */
int pl_fit_manifest_apply(const struct pl_fit_manifest *manifest, const pl_json *documents,
                          struct pl_fit_cluster *cluster, struct pl_error *error);
void pl_fit_manifest_done(struct pl_fit_manifest *manifest);

/* The scheduler's rules that may bear on the pod and that the engine does not apply. Ends with
 * NULL. */
struct pl_fit_unchecked {
    const char *items[16];
};

struct pl_fit_unchecked pl_fit_manifest_unchecked(const struct pl_fit_manifest *manifest,
                                                  const struct pl_fit_cluster *cluster);
