/* Reads workloads' histories, which is all that someone with `view` in one namespace can do. */
#pragma once

#include "history/history.h"
#include "kube/client.h"

/* A workload as a person typed it, such as deploy/web. */
struct pl_workload_name {
    char kind[64];
    const char *name; /* NULL if none was given */
};

/* From "KIND/NAME", or from the two as separate words if `name` is given. It points into them. */
int pl_workload_name_parse(const char *text, const char *name, struct pl_workload_name *ret,
                           struct pl_error *error);
/* Whether a command's operands name a workload, and not a pod or a node. */
bool pl_names_a_workload(char **words);
bool pl_workload_name_is(const struct pl_workload_name *wanted, const char *kind, const char *name);

/* Zeroed, it is empty. */
struct pl_histories {
    struct pl_history **items;
    size_t count;
    struct pl_damaged_history {
        char *namespace;
        char *name;
        char *message; /* with the cause and the cure */
    } * damaged;
    size_t damaged_count;
};

/* Of one namespace, or with NULL of all. `wanted` may be NULL. It matches a workload, an owner
 * below it, or one of its pods. */
int pl_histories_read(struct pl_kube *kube, const char *namespace,
                      const struct pl_workload_name *wanted, struct pl_histories *histories,
                      struct pl_error *error);
/* Gives each its namespace's LimitRanges, for advice. It warns if they cannot be read. */
void pl_histories_read_limit_ranges(struct pl_kube *kube, const char *namespace,
                                    struct pl_histories *histories);
void pl_histories_done(struct pl_histories *histories);
/* Logs that none matched, and why that may be. */
void pl_warn_of_no_history(const char *namespace, const struct pl_workload_name *wanted);

/* Keeps those of an array of pods that belong to the workload. */
__attribute__((nonnull(3))) int pl_select_workloads_pods(struct pl_kube *kube,
                                                         const char *namespace,
                                                         const struct pl_workload_name *wanted,
                                                         pl_json **pods);

/* Adds to an open object a pod's name, times and peak. */
void pl_history_pod_add_json(struct pl_json_builder *json, const struct pl_history_pod *pod);
