/* Claims, volumes and classes: the way from a pod's claim to a driver and a handle. */
#pragma once

#include <stdint.h>

#include "fit/pod.h"

/* The nodes fall into 64 groups, one for each bit. Each entry remembers which groups have read it,
 * so that a change unsettles those and not the whole cluster. */
typedef uint64_t pl_fit_readers;

/* A claim, a volume or a class. */
struct pl_fit_entry {
    pl_fit_readers readers;
    struct pl_fit_volume volume; /* a class's has no handle; a claim's is only a made-up one */
    char *class_name;
    int64_t bytes;     /* a claim's request, or a volume's capacity */
    pl_json *object;   /* only while a claim is unbound, or a volume free */
    pl_json *topology; /* a volume's required node affinity, or a class's allowedTopologies */
    struct pl_fit_entry *prev, *next; /* among the free volumes */

    /* Of a claim. */
    char *volume_name;
    char *selected_node;
    char *owner_uid;
    bool bound;
    bool lost;
    bool deleting;
    bool planned; /* not created yet */

    /* Of a class. */
    bool waits_for_pod;
    bool provisions;
};

enum pl_fit_shelf {
    PL_FIT_CLAIMS,  /* by pl_fit_claim_key() */
    PL_FIT_VOLUMES, /* by name */
    PL_FIT_CLASSES,
    PL_FIT_SHELF_COUNT,
};

struct pl_fit_catalog {
    struct pl_table shelves[PL_FIT_SHELF_COUNT];
    struct pl_fit_entry *free_volumes;
    bool storage_only;       /* keep only what the measured layer reads */
    pl_fit_readers missed;   /* they looked for something that was not there */
    pl_fit_readers outdated; /* what they read has changed, and may have been freed */
    char *default_class;
    int64_t default_class_created_ns;
};

int pl_fit_catalog_put(struct pl_fit_catalog *catalog, struct pl_table *names,
                       enum pl_fit_shelf shelf, const char *key, const pl_json *object,
                       struct pl_error *error);
void pl_fit_catalog_remove(struct pl_fit_catalog *catalog, enum pl_fit_shelf shelf,
                           const char *key);
/* Adds the claim that will be made from a manifest or a template, unless there is one already. */
int pl_fit_catalog_plan_claim(struct pl_fit_catalog *catalog, const char *key,
                              const pl_json *template, struct pl_error *error);
void pl_fit_catalog_done(struct pl_fit_catalog *catalog);

/* NULL if absent. `reader` is 0 for one that keeps nothing. */
const struct pl_fit_entry *pl_fit_catalog_get(struct pl_fit_catalog *catalog,
                                              enum pl_fit_shelf shelf, const char *key,
                                              pl_fit_readers reader);
/* The slot that a mount takes; its driver is NULL if there is none. The handle is borrowed. */
struct pl_fit_volume pl_fit_catalog_resolve(struct pl_fit_catalog *catalog,
                                            const struct pl_fit_mount *mount,
                                            pl_fit_readers reader);
