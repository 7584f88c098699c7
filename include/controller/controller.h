/* The cluster's one controller: its watches, its Lease, and the duties that the leader carries out
 * each second. A duty reads the cache, and has a module of its own, as the taint does. */
#pragma once

#include "controller/taint.h"
#include "kube/client.h"

#define PL_CONTROLLER_LEASE "plimsoll-controller"

struct pl_controller_settings {
    const char *listen;
    struct pl_taint_policy taint;
};

struct pl_controller;

/* It runs on the client's loop. */
int pl_controller_new(struct pl_kube *kube, const struct pl_controller_settings *settings,
                      struct pl_controller **ret, struct pl_error *error);
/* Ends its work. A leader lifts every taint, since no other may follow it. It blocks. */
int pl_controller_resign(struct pl_controller *controller, struct pl_error *error);
void pl_controller_free(struct pl_controller *controller);
PL_DEFINE_CLEANUP(struct pl_controller *, pl_controller_free)
