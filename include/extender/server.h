/* The extender as a service: its routes, and who may call them. */
#pragma once

#include "fit/demand.h"
#include "kube/client.h"

struct pl_extender_settings {
    const char *listen;
    const char *metrics_listen; /* a second address, plain and without the verbs; or NULL */
    const char *certificate_file;
    const char *key_file;
    const char *client_ca_file;
    const char *client_name;     /* the only common name to accept, or NULL for any */
    const char *scheduler_lease; /* or NULL */
    int64_t shortlist;
    int64_t max_body_bytes;
    int64_t timeout_ns;
    struct pl_fit_policy policy;
};

struct pl_extender_server;

/* It runs on the client's loop. The settings' strings are not copied. */
int pl_extender_server_new(struct pl_kube *kube, const struct pl_extender_settings *settings,
                           struct pl_extender_server **ret, struct pl_error *error);
void pl_extender_server_free(struct pl_extender_server *server);
PL_DEFINE_CLEANUP(struct pl_extender_server *, pl_extender_server_free)
