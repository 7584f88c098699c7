/* Leader election on a Lease. Clocks are not compared: another's lease has run out once we have
 * seen it unchanged for its whole duration. */
#pragma once

#include "kube/client.h"

struct pl_lease;

/* Contends for the Lease of that name in the client's namespace, on the client's loop. The holder's
 * identity ends in `role`, so that its rivals can tell what it does. */
int pl_lease_new(struct pl_kube *kube, const char *name, const char *role, struct pl_lease **ret);
/* False well before a rival could take it over. */
bool pl_lease_is_held(const struct pl_lease *lease);
/* Another holds it, and has renewed it on time. */
bool pl_lease_has_live_rival(const struct pl_lease *lease);
/* Stops contending, and lets a rival take over at once. It blocks. */
void pl_lease_release(struct pl_lease *lease);
/* After a release: whether a rival of the same role takes over within some seconds. It blocks. */
bool pl_lease_await_successor(const struct pl_lease *lease);
void pl_lease_free(struct pl_lease *lease);
