/* Keeps this node's NodeStorageReport. No call waits for the API server. */
#pragma once

#include "base/error.h"
#include "kube/client.h"
#include "node/kubelet.h"
#include "report/publisher.h"
#include "report/report.h"
#include "report/sample.h"

struct pl_reporter;

/* What an operator can set. Zeroed, it gives the defaults. */
struct pl_reporter_settings {
    const char *reserved_slots;
    int64_t stuck_after_ns;
};

/* Entries for the agent's table of struct pl_flag. */
// clang-format off
#define PL_REPORTER_FLAGS(settings)                                                                \
    { .name = "reserved-slots", .value_name = "LIST", .text = &(settings)->reserved_slots,         \
      .help = "Attach slots to keep from pods, such as ebs.csi.aws.com=2" },                       \
    { .name = "stuck-attachment-after", .value_name = "DURATION",                                  \
      .duration_ns = &(settings)->stuck_after_ns,                                                  \
      .help = "Flag a volume that stays attached without a pod for this long (2m if not set)" }
// clang-format on

/* What it points to must outlive the reporter. */
struct pl_reporter_options {
    const char *node_name;
    const char *host_root;      /* what precedes the node's paths here: "/proc/1/root", or NULL */
    const char *kubelet_root;   /* as this process sees it */
    const char *pod_logs_root;  /* the same */
    const char *mountinfo_path; /* one that shows the mounts below the kubelet's root */
    const struct pl_kubelet_state *kubelet;
    struct pl_summaries *summaries; /* or NULL. Those that an earlier agent stored are added */
    struct pl_reporter_settings settings;

    /* Called twice a second. Fills in a zeroed sample, whose strings must last until control
     * returns to the loop. -EAGAIN while the node's pods are not yet known. */
    int (*sample)(struct pl_sample *sample, void *context);
    void *context;
};

/* -EINVAL, with the cause, for a bad setting. */
int pl_reporter_new(struct pl_kube *kube, const struct pl_reporter_options *options,
                    struct pl_reporter **ret, struct pl_error *error);
void pl_reporter_free(struct pl_reporter *reporter);
PL_DEFINE_CLEANUP(struct pl_reporter *, pl_reporter_free)

/* Pass on each version of the agent's own Node, and NULL when it is deleted. */
int pl_reporter_set_node(struct pl_reporter *reporter, const pl_json *node);

/* Copies a record to the head of the report's evictions, as pl_evictions_prepend() does. The
 * records that an earlier agent stored are kept. */
int pl_reporter_add_eviction(struct pl_reporter *reporter, const pl_json *record, bool is_new);
/* Has the next sample written, however little it differs. */
void pl_reporter_flush(struct pl_reporter *reporter);
/* Whether that, or a record, has yet to reach the API server. */
bool pl_reporter_is_behind(const struct pl_reporter *reporter);

/* The latest figures, published or not, or NULL before the first sample. They include thresholds
 * and growth rates. Valid until control returns to the loop. */
const struct pl_report *pl_reporter_current(const struct pl_reporter *reporter);

struct pl_reporter_counters pl_reporter_counters(const struct pl_reporter *reporter);
