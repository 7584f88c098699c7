/* What the fit engine keeps of a pod. */
#pragma once

#include "fit/volume.h"
#include "kube/resources.h"

/* For one pod. Real ones name a handful. */
#define PL_FIT_MAX_SCALARS 256

struct pl_fit_scalar {
    const struct pl_fit_name *name;
    pl_amount amount;
};

/* In the units of pl_resource_round(). */
struct pl_fit_resources {
    pl_amount cpu;
    pl_amount memory;
    pl_amount storage;
    struct pl_fit_scalar *scalars; /* none is zero */
    size_t scalar_count;
};

pl_amount pl_fit_scalar(const struct pl_fit_resources *resources, const struct pl_fit_name *name);
int pl_fit_add_scalar(struct pl_fit_resources *resources, const struct pl_fit_name *name,
                      pl_amount amount);

/* Either a claim or a volume written out in the pod. */
struct pl_fit_mount {
    char *claim;        /* a key from pl_fit_claim_key(), or NULL */
    bool ephemeral;     /* the claim is made for this pod, from a template */
    int pod_key_length; /* then its key begins with the pod's own "namespace/name" */
    struct pl_fit_volume volume;
};

struct pl_fit_pod {
    struct pl_fit_resources requests;
    struct pl_fit_resources scored; /* as NodeResourcesFit scores them, with its defaults */
    int64_t scratch_bytes; /* its disk emptyDirs' sizeLimits, or the old resource of that name */
    int64_t overlay_bytes;
    int64_t ceiling_bytes; /* the part of its sizeLimits that it does not request */
    char *workload;        /* of a pod with a ceiling: "namespace/Kind/name" */
    int64_t started_ns;    /* of a pod with a ceiling: when it came to its node, or 0 */
    struct pl_fit_mount *mounts;
    size_t mount_count;
    const pl_json *spec; /* borrowed; NULL unless the view is PL_FIT_INCOMING */
    bool has_sidecar;
    bool critical;
};

enum pl_fit_view {
    PL_FIT_INCOMING, /* by its spec */
    PL_FIT_PLACED,   /* by what it holds on its node */
    PL_FIT_STORAGE,  /* disk and volumes alone: enough for the measured layer */
};

/* From a Pod or a pod template. */
int pl_fit_pod_from_json(struct pl_table *names, const pl_json *object, enum pl_fit_view view,
                         struct pl_fit_pod *ret, struct pl_error *error);
void pl_fit_pod_done(struct pl_fit_pod *pod);

/* The bytes that the pod needs on a filesystem with these roles (enum pl_role). */
int64_t pl_fit_pod_need(const struct pl_fit_pod *pod, unsigned roles);

const char *pl_fit_namespace(const pl_json *object);
/* "namespace/name", or NULL when memory runs out. */
char *pl_fit_claim_key(const char *namespace, const char *name);
/* Whether it is the key of what has this `namespace` and `name`. */
bool pl_fit_claim_key_is(const char *key, const pl_json *reference);
char *pl_fit_ephemeral_claim_key(const pl_json *pod, const pl_json *volume);
