/* The extender's dealings with the API server: the watches that feed it, binds and wake-up calls.
 */
#pragma once

#include "extender/extender.h"
#include "kube/client.h"

#define PL_WOKEN_ANNOTATION "plimsoll.dev/woken-at"

struct pl_link;

int pl_link_new(struct pl_kube *kube, struct pl_extender *extender, struct pl_link **ret);
/* From now on it binds only while this host's scheduler holds that Lease of our namespace. */
int pl_link_follow_lease(struct pl_link *link, const char *name);
/* Binds that are in flight get no callback. */
void pl_link_free(struct pl_link *link);

/* NULL once every kind has been listed; until then, one that has not. */
const char *pl_link_unsynced_kind(const struct pl_link *link);

/* `failure` is NULL if the pod was bound. */
typedef void pl_bind_done(const char *failure, void *context);
/* Reserves the pod's place and binds it. `done` runs once, at once or later. */
void pl_link_bind(struct pl_link *link, const struct pl_bind_request *request, pl_bind_done *done,
                  void *context);

struct pl_moment pl_moment_now(void);
