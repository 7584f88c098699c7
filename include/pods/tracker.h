/* Follows the pods of this node, in the API and on its disks. It evicts nothing: a listener hears
 * of each review. Everything runs on the client's loop. */
#pragma once

#include "api/view.h"
#include "node/discovery.h"
#include "pods/namespaces.h"
#include "pods/node_view.h"
#include "pods/tracked_pod.h"

#define PL_OWN_NODE_PATH "/api/v1/nodes?fieldSelector=metadata.name=%s"

struct pl_tracker_options {
    const char *node_name;
    const char *own_pod_uid; /* or NULL */
    enum pl_mode mode;
    bool refuses;
    bool enforce_without_isolation;
    int64_t slack_bytes;
    int64_t warn_percent;
    struct pl_counting counting;
    struct pl_limit_defaults defaults;
};

struct pl_tracker_listener {
    void (*reviewed)(struct pl_tracked_pod *pod, const struct pl_facts *facts,
                     const struct pl_judgement *judgement, void *context);
    void (*removed)(const char *uid, void *context);
    /* Each version of the Node, and NULL when it is deleted. */
    int (*node_changed)(const pl_json *node, void *context);
    /* Lowers the input's node_room figures to what the disks can take. */
    void (*measure_room)(struct pl_judge_input *input, void *context);
    void *context;
};

struct pl_tracker {
    const struct pl_tracker_options *options;
    struct pl_tracker_listener listener;
    struct pl_kube *kube;
    struct pl_meter *meter;
    struct pl_node_view *view;
    struct pl_discovery *discovery; /* NULL if the node cannot be read */

    struct pl_node_policy node;
    struct pl_watch *node_watch;
    struct pl_watch *pod_watch;
    struct pl_namespaces *namespaces;
    struct pl_tracked_pod *pods; /* by UID */
    uint64_t ticks;
};

/* All but `listener` must outlive it. */
int pl_tracker_new(const struct pl_tracker_options *options, struct pl_kube *kube,
                   struct pl_meter *meter, struct pl_node_view *view,
                   const struct pl_tracker_listener *listener, struct pl_tracker **ret);
void pl_tracker_free(struct pl_tracker *tracker);
PL_DEFINE_CLEANUP(struct pl_tracker *, pl_tracker_free)

/* Call these when discovery's descriptor is readable, when the meter's is, and each second. */
void pl_tracker_discover(struct pl_tracker *tracker);
void pl_tracker_read_meter(struct pl_tracker *tracker);
void pl_tracker_tick(struct pl_tracker *tracker, int64_t now_ns);

/* As the kubelet has it. Nothing is enforced before the first call. */
void pl_tracker_set_isolation(struct pl_tracker *tracker, bool isolation);
void pl_tracker_review_all(struct pl_tracker *tracker);
/* Takes a version of a pod, as from the watch. */
int pl_tracker_put(struct pl_tracker *tracker, const pl_json *object);
struct pl_tracked_pod *pl_tracker_find(const struct pl_tracker *tracker, const char *uid);

/* Why, or NULL if it is ready. */
const char *pl_tracker_not_ready(const struct pl_tracker *tracker);
/* Fills in a zeroed view, but for the counters and the report. Call pl_view_done() in any case. */
int pl_tracker_view(struct pl_tracker *tracker, struct pl_view *view);
