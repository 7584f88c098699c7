/* Kubernetes' taints do not expire, and a controller that is dead lifts none. So while its own node
 * has the disk taint, the agent reads the controller's Lease, and lifts the taint once nobody
 * renews that. The chart's admission policy lets it do nothing else to a Node. */
#pragma once

#include "base/clock.h"
#include "kube/client.h"

/* Three times as long as a standby controller waits before it takes over. */
#define PL_TAINT_EXPIRY_NS (45 * PL_SECOND)

/* For how long a Lease has been seen unchanged. No clocks are compared. Zeroed, it has not been. */
struct pl_lease_silence {
    char version[64];
    int64_t since_ns;
};

/* Takes the answer to a read of the Lease, and returns whether the controller is gone. A failed
 * read starts the count again, since the controller may have been cut off in the same way. */
bool pl_lease_silence_observe(struct pl_lease_silence *silence,
                              const struct pl_kube_response *response, int64_t now_ns);

struct pl_taint_expiry;

int pl_taint_expiry_new(struct pl_kube *kube, struct pl_taint_expiry **ret);
/* Pass on each version of the agent's own Node, and NULL when it is deleted. */
int pl_taint_expiry_set_node(struct pl_taint_expiry *expiry, const pl_json *node);
void pl_taint_expiry_free(struct pl_taint_expiry *expiry);
