/* The fit engine's view of a cluster. Feed it objects in any order, settle it, then ask:
 *
 *     pl_fit_cluster_put(&cluster, pl_fit_kind_named("Node"), object, &error);
 *     pl_fit_cluster_settle(&cluster);
 *     pl_fit_demand_init(&cluster, &pod, uid, &policy, &demand);
 *     verdict = pl_fit_check(&demand, pl_fit_cluster_node(&cluster, name), now_ns, NULL);
 *
 * Nothing in fit/ does I/O or reads a clock. A zeroed cluster is empty. */
#pragma once

#include "fit/node.h"

struct pl_fit_place {
    struct pl_fit_node *node; /* NULL if vacant */
    uint64_t changed_at;      /* the cluster's version in which the node's totals last changed */
};

struct pl_fit_cluster {
    struct pl_table names;
    struct pl_fit_catalog catalog;
    struct pl_table nodes;        /* by name */
    struct pl_table attachments;  /* by name */
    struct pl_table residents;    /* by UID */
    struct pl_table ledger;       /* the residents that have a deadline: see fit/ledger.h */
    struct pl_table histories;    /* by UID: see fit/history.h */
    struct pl_table capacities;   /* by UID: see fit/capacity.h */
    struct pl_table provisions;   /* by claim */
    uint64_t capacity_changed_at; /* the version in which either last changed */
    bool capacity_is_unknown;     /* it could not be read, so no claim is refused for it */
    struct pl_fit_place *places;  /* by node index */
    size_t place_count;
    uint64_t version;    /* rises with each settling that has work to do */
    uint64_t departures; /* rises whenever a Node is removed */
    int64_t next_review_ns;
    bool unsettled;
};

void pl_fit_cluster_done(struct pl_fit_cluster *cluster);

struct pl_fit_key {
    const char *namespace;
    const char *name;
    const char *uid;
};

enum pl_fit_topic {
    PL_FIT_ABOUT_RESOURCES,
    PL_FIT_ABOUT_VOLUMES,
    PL_FIT_ABOUT_CAPACITY,
    PL_FIT_ABOUT_REPORTS, /* which the API may not serve */
    PL_FIT_ABOUT_HISTORY, /* which it may not serve, or not show us */
};

struct pl_fit_kind {
    const char *name;
    const char *path; /* of its collection in the API */
    enum pl_fit_topic topic;
    int (*put)(struct pl_fit_cluster *cluster, const struct pl_fit_key *key, const pl_json *object,
               struct pl_error *error);
    void (*remove)(struct pl_fit_cluster *cluster, const struct pl_fit_key *key);
};

#define PL_FIT_KIND_COUNT 11
extern const struct pl_fit_kind pl_fit_kinds[PL_FIT_KIND_COUNT];

/* NULL for a kind that has no bearing on fit. */
const struct pl_fit_kind *pl_fit_kind_named(const char *name);
/* Adds an object, or replaces it. */
int pl_fit_cluster_put(struct pl_fit_cluster *cluster, const struct pl_fit_kind *kind,
                       const pl_json *object, struct pl_error *error);

/* Brings up to date the totals of the nodes that have changed. Totals and demands borrow from the
 * objects, so after any change they must not be read until this has succeeded. */
int pl_fit_cluster_settle(struct pl_fit_cluster *cluster);
/* Applies what changes with the wall clock. Call it before the first settling, and now and then. */
int pl_fit_cluster_review(struct pl_fit_cluster *cluster, int64_t now_ns);
/* NULL if there is no such Node. */
struct pl_fit_node *pl_fit_cluster_node(const struct pl_fit_cluster *cluster, const char *name);
/* A name that some pod gives as its node and that no Node has, or NULL. */
const char *pl_fit_cluster_absent_node(const struct pl_fit_cluster *cluster);

/* ---- Within fit/ ---- */

/* Finds or adds a node's record, and marks it as changed. NULL when memory runs out. */
struct pl_fit_node *pl_fit_cluster_edit_node(struct pl_fit_cluster *cluster, const char *name);
void pl_fit_cluster_touch(struct pl_fit_cluster *cluster, const struct pl_fit_node *node);
/* Finds or adds a pod's record. NULL when memory runs out. */
struct pl_fit_resident *pl_fit_cluster_resident(struct pl_fit_cluster *cluster, const char *uid);
/* To a node, or with NULL to none. */
void pl_fit_cluster_move(struct pl_fit_cluster *cluster, struct pl_fit_resident *resident,
                         struct pl_fit_node *node);
void pl_fit_cluster_forget(struct pl_fit_cluster *cluster, const char *uid);
void pl_fit_attachment_free(void *attachment);
