/* Follows the node's containers. A runtime mounts a container's root some tens of milliseconds
 * before its first instruction, and tells the API up to a second after; so this watches mounts. */
#pragma once

#include "node/container.h"

struct pl_discovery;

/* A container is valid from `started` until `exited` returns. */
struct pl_discovery_callbacks {
    void (*started)(const struct pl_container *container, void *context);
    void (*exited)(const struct pl_container *container, void *context);
    void *context;
};

int pl_discovery_new(const struct pl_host *host, const struct pl_discovery_callbacks *callbacks,
                     struct pl_discovery **ret);
/* Calls nothing. */
void pl_discovery_free(struct pl_discovery *discovery);
PL_DEFINE_CLEANUP(struct pl_discovery *, pl_discovery_free)

/* Call pl_discovery_update() when this is readable, and also about once a second. It reports exits
 * before starts, so that a container is never counted together with one that it follows. */
int pl_discovery_fd(const struct pl_discovery *discovery);
int pl_discovery_update(struct pl_discovery *discovery);

/* Calls `started` again for each running container of a pod. */
void pl_discovery_replay(struct pl_discovery *discovery, const char *pod_uid);
