/* Leader election on a Lease. Clocks are not compared: another's lease has run out once we have
 * seen it unchanged for its whole duration. */
#pragma once

#include "kube/client.h"

struct pl_lease;

/* Contends for the Lease of that name in the client's namespace, on the client's loop. */
int pl_lease_new(struct pl_kube *kube, const char *name, struct pl_lease **ret);
/* False well before a rival could take it over. */
bool pl_lease_is_held(const struct pl_lease *lease);
/* Another holds it, and has renewed it on time. */
bool pl_lease_has_live_rival(const struct pl_lease *lease);
/* Stops contending. It keeps the Lease until that runs out, or is released. */
void pl_lease_stop(struct pl_lease *lease);
/* Lets a rival take over at once. It blocks. */
void pl_lease_release(struct pl_lease *lease);
void pl_lease_free(struct pl_lease *lease);
