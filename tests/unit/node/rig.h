/* The whole agent, between a mock API server and a laid-out node. It walks, so no fence is armed,
 * and the only process that its cgroup file lists is the test's child. */
#pragma once

#include "agent/agent.h"
#include "fixture.h"
#include "support/mock_api.h"

#define OTHER_UID "0a1b2c3d-1111-2222-3333-777788889999"
#define ROOTFS "run/io.containerd.runtime.v2.task/k8s.io/c1/rootfs"
#define NAMESPACE "{'metadata':{'name':'shop','uid':'s'}}"
#define RUNNING "'phase':'Running'"
#define LIMITED "'sizeLimit':'1Mi'"

struct rig {
    struct fixture *node;
    struct mock_api *mock;
    struct pl_kube *kube;
    struct pl_meter *meter;
    struct pl_agent_options options;
    struct pl_agent *agent;
    char kubelet_root[96], cgroup_root[96];
    pid_t container; /* 0 once it has been killed */

    const char *resources;            /* further members of a pod's container, after a comma */
    char pods[2][1024];               /* what a read of POD_UID and of OTHER_UID gives, or "" */
    const struct mock_reply *answers; /* to eviction requests; the last one repeats */
    size_t answer_count;
    /* A letter for each request about a pod: a read (r), a patch of its status (s) or of its spec
     * (p), an eviction (e) and a deletion (d). */
    char story[64];
    size_t requests;
    int event_refusals;                    /* still to give */
    char record_event[4096], report[8192]; /* the last that were accepted */
};

#define ANSWERS(rig, ...)                                                                          \
    (rig)->answers = (const struct mock_reply[]){ __VA_ARGS__ },                                   \
    (rig)->answer_count = PL_COUNT(((const struct mock_reply[]){ __VA_ARGS__ }))

int rig_setup(void **state);
int rig_teardown(void **state);
#define RIGGED(test) cmocka_unit_test_setup_teardown(test, rig_setup, rig_teardown)

/* `mount_disk` is a command that mounts the kubelet's root at k. */
void lay_out_node(struct rig *rig, const char *mount_disk);
void start_on(struct rig *rig, const char *mount_disk);
void start(struct rig *rig);

/* Changes what a read gives, but tells the watch nothing. A pod is named after its UID. */
char *store_pod(struct rig *rig, const char *uid, const char *metadata, const char *volume,
                const char *status);
void tell_watch(struct rig *rig, const char *type, const char *pod);
void hold_mebibytes(struct rig *rig, const char *uid, int64_t count);
void hold_log_mebibytes(struct rig *rig, int64_t count);
void add_pod_holding(struct rig *rig, int64_t mebibytes);

struct pl_tracked_pod *tracked(struct rig *rig); /* POD_UID */
int64_t evictions(struct rig *rig, enum pl_outcome outcome);
bool is_killed(struct rig *rig);
void await_eviction(struct rig *rig, enum pl_outcome outcome);
void await_tick(struct rig *rig);
void assert_untouched(struct rig *rig);
