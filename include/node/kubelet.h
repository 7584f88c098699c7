/* Follows the configuration that the node's kubelet runs with, by asking its /configz. That works
 * wherever the kubelet's code runs, and needs only `get` on nodes/configz. */
#pragma once

#include "kube/client.h"
#include "node/kubelet_config.h"

struct pl_kubelet;

/* What an operator can set. Each may be NULL. */
struct pl_kubelet_settings {
    const char *config_path;         /* stands in while the kubelet does not answer */
    const char *eviction_thresholds; /* replace the signals that they name */
};

/* Entries for the agent's table of struct pl_flag. */
// clang-format off
#define PL_KUBELET_FLAGS(settings)                                                                 \
    { .name = "kubelet-config", .value_name = "PATH", .text = &(settings)->config_path,            \
      .help = "The kubelet's configuration file or directory, for a kubelet that cannot be asked" }, \
    { .name = "eviction-thresholds", .value_name = "LIST",                                         \
      .text = &(settings)->eviction_thresholds,                                                    \
      .help = "Thresholds in place of the kubelet's, such as nodefs.available<10%" }
// clang-format on

struct pl_kubelet_state {
    bool asked; /* the first attempt is over */
    /* A threshold that is not known has the source PL_THRESHOLD_UNKNOWN. The isolation is the last
     * that was known, and true before that. */
    struct pl_kubelet_config config;
    struct pl_error problem; /* why the configuration is not known, or empty */
};

struct pl_kubelet_options {
    struct pl_kubelet_settings settings;
    const struct pl_host *host;
    int64_t period_ns;               /* between questions; 0 for the usual */
    void (*answered)(void *context); /* after each attempt, whatever came of it */
    void *context;
};

/* -EINVAL, with the cause, for a bad setting. What `options` points to must outlive it. */
int pl_kubelet_new(struct pl_kube *kube, const struct pl_kubelet_options *options,
                   struct pl_kubelet **ret, struct pl_error *error);
void pl_kubelet_free(struct pl_kubelet *kubelet);
PL_DEFINE_CLEANUP(struct pl_kubelet *, pl_kubelet_free)

/* Pass on each version of the agent's own Node, which says where the kubelet listens. */
int pl_kubelet_set_node(struct pl_kubelet *kubelet, const pl_json *node);
/* Its address stays the same. */
const struct pl_kubelet_state *pl_kubelet_state(const struct pl_kubelet *kubelet);
