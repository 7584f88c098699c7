/* The process that runs on each node. */
#pragma once

#include "agent/reporter.h"
#include "agent/server.h"
#include "enforce/eviction.h"
#include "enforce/part.h"
#include "enforce/policy.h"
#include "meter/meter.h"

struct pl_agent;

struct pl_relief_options {
    bool enabled;
    int64_t validation_ns; /* from choosing a pod to deciding again */
    int64_t horizon_ns;
    int64_t interval_ns; /* the shortest time between two evictions */
};

struct pl_agent_options {
    const char *node_name;
    const char *own_pod_uid;  /* or NULL */
    int64_t host_pid;         /* the process whose view of the filesystem is the node's */
    const char *kubelet_root; /* NULL to find it */
    const char *pod_logs_root;

    enum pl_mode mode;
    bool enforce_without_isolation;
    enum pl_method method;
    int64_t slack_bytes;
    int64_t warn_percent;
    struct pl_counting counting;
    struct pl_limit_defaults defaults;
    struct pl_relief_options relief;

    struct pl_reporter_settings reporter;
    struct pl_server_settings server;
};

/* Runs on the client's loop. The arguments must outlive it. */
int pl_agent_new(const struct pl_agent_options *options, struct pl_kube *kube,
                 struct pl_meter *meter, struct pl_agent **ret, struct pl_error *error);
void pl_agent_free(struct pl_agent *agent);
PL_DEFINE_CLEANUP(struct pl_agent *, pl_agent_free)
