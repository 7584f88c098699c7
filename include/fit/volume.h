/* A volume as its CSI driver knows it, in-tree volumes being translated. */
#pragma once

#include "base/json.h"
#include "fit/name.h"

struct pl_fit_volume {
    const struct pl_fit_name *driver; /* NULL for a volume that takes no slot */
    char *handle;
    bool in_tree;
    bool opt_in; /* counts only where the CSINode says that Portworx has been migrated */
};

#define PL_FIT_OPT_IN_PLUGIN "kubernetes.io/portworx-volume"

/* From a PersistentVolume's spec, with its labels. The caller frees the handle. */
int pl_fit_volume_from_spec(struct pl_table *names, const pl_json *spec, const pl_json *labels,
                            struct pl_fit_volume *ret);
/* From an entry of a pod's volumes. Inline CSI volumes take no slot. */
int pl_fit_volume_from_pod(struct pl_table *names, const pl_json *entry, struct pl_fit_volume *ret);
/* What a StorageClass would provision. It has no handle yet. */
int pl_fit_volume_from_provisioner(struct pl_table *names, const char *provisioner,
                                   struct pl_fit_volume *ret);

/* A total order, for qsort(), in which each driver's volumes lie together. */
int pl_fit_volume_compare(const void *a, const void *b);
