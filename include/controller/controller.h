/* The cluster's one controller: its watches, its Lease, and the duties that the leader carries out
 * each second. Each has a module of its own: the tainter and the historian. */
#pragma once

#include "controller/taint.h"
#include "kube/client.h"

#define PL_CONTROLLER_LEASE "plimsoll-controller"

struct pl_controller_settings {
    const char *listen;
    int64_t keep_history_ns; /* 0 to keep none */
    bool taints;
    struct pl_taint_policy taint;
};

struct pl_controller;

/* It runs on the client's loop. */
int pl_controller_new(struct pl_kube *kube, const struct pl_controller_settings *settings,
                      struct pl_controller **ret, struct pl_error *error);
/* Ends its work. A leader writes what is left of the histories, and lifts every taint unless
 * another takes them over. It blocks. */
int pl_controller_resign(struct pl_controller *controller, struct pl_error *error);
void pl_controller_free(struct pl_controller *controller);
PL_DEFINE_CLEANUP(struct pl_controller *, pl_controller_free)
