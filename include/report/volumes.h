/* The node's CSI volumes: the union of its mounts, its Node's status, and their VolumeAttachments.
 * Those are fetched one by one, by name, as they cannot be listed by node. */
#pragma once

#include "kube/client.h"
#include "node/csi_mounts.h"
#include "report/report.h"

struct pl_volumes;

/* `node_name` must outlive it. */
int pl_volumes_new(struct pl_kube *kube, const char *node_name, int64_t stuck_after_ns,
                   struct pl_volumes **ret);
void pl_volumes_free(struct pl_volumes *volumes);

/* Each replaces what was known from that source. On failure nothing is forgotten. */
int pl_volumes_set_mounts(struct pl_volumes *volumes, const struct pl_csi_mounts *mounts);
int pl_volumes_set_node(struct pl_volumes *volumes, const pl_json *node);
/* Takes over an earlier agent's volumes: one that is detaching shows nowhere else. */
int pl_volumes_recall(struct pl_volumes *volumes, const struct pl_report *stored);

/* Starts the look-ups that are due. */
void pl_volumes_poll(struct pl_volumes *volumes);

/* Adds each volume to its driver in the report, adding the driver if need be. */
int pl_volumes_describe(struct pl_volumes *volumes, struct pl_report *report);
