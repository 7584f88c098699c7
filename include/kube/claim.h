/* PersistentVolumeClaims, and the node that the scheduler pinned them to. */
#pragma once

#include "base/json_builder.h"

#define PL_SELECTED_NODE "volume.kubernetes.io/selected-node"

/* NULL if the claim is not pinned. An empty pin keeps its pod off every node. */
const char *pl_claim_selected_node(const pl_json *claim);
/* Once it has one, the pin holds no pod back. */
bool pl_claim_has_volume(const pl_json *claim);
bool pl_claim_is_deleting(const pl_json *claim);

/* A merge patch that removes the pin, and fails with 409 if the claim has changed at all. */
int pl_claim_unpin_patch(const pl_json *claim, char **ret);

/* False for a claim that is being deleted, or that a pod made for itself: a copy of that one would
 * keep the pod from starting. */
bool pl_claim_is_portable(const pl_json *claim);
/* Adds the claim to an open array, without what belongs to this cluster. */
void pl_claim_add_portable(struct pl_json_builder *json, const pl_json *claim);
