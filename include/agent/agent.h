/* The process that runs on each node: it starts the parts, wires them together, and stops them. */
#pragma once

#include "agent/summaries.h"
#include "agent/taint_expiry.h"
#include "disk/monitor.h"
#include "evict/evictor.h"
#include "node/kubelet.h"
#include "pods/tracker.h"
#include "report/reporter.h"
#include "serve/server.h"

struct pl_agent_options {
    struct pl_node_view_options node;
    struct pl_kubelet_settings kubelet;
    struct pl_tracker_options pods;
    struct pl_evictor_options eviction;
    struct pl_reporter_settings reporter;
    struct pl_server_settings server;
    struct pl_writes *writes; /* NULL if growth outside pods is not to be named */
};

struct pl_agent {
    struct pl_node_view node;
    struct pl_kubelet *kubelet;
    struct pl_summaries summaries;
    struct pl_reporter *reporter;
    struct pl_taint_expiry *taint_expiry;
    struct pl_evictor evictor;
    struct pl_tracker *tracker;
    struct pl_disk_monitor disks;
    struct pl_server *server;
    struct event *meter_event;
    struct event *discovery_event;
    struct event *tick;
};

/* Runs on the client's loop. The arguments must outlive it. */
int pl_agent_new(const struct pl_agent_options *options, struct pl_kube *kube,
                 struct pl_meter *meter, struct pl_agent **ret, struct pl_error *error);
/* Begins no further eviction, and runs the loop until those that are committed have reached the API
 * server with their records. Returns false if time ran out first. */
bool pl_agent_drain(struct pl_agent *agent, int64_t timeout_ns);
void pl_agent_free(struct pl_agent *agent);
PL_DEFINE_CLEANUP(struct pl_agent *, pl_agent_free)
