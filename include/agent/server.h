/* The agent's HTTP routes, which docs/metrics.md lists. */
#pragma once

#include "agent/view.h"
#include "base/error.h"
#include "kube/client.h"

/* In the agent's own container, where only the node's root can reach it. */
#define PL_SERVER_SOCKET "/dev/shm/plimsoll.sock"

struct pl_server;

/* Zeroed, it gives the defaults. */
struct pl_server_settings {
    const char *listen;
};

/* An entry for the agent's table of struct pl_flag. */
// clang-format off
#define PL_SERVER_FLAGS(settings)                                                                  \
    { .name = "listen", .value_name = "ADDRESS", .text = &(settings)->listen,                      \
      .help = "Where to serve metrics, health checks and usage (default: :9745)" }
// clang-format on

int pl_server_new(struct pl_kube *kube, struct pl_agent *agent,
                  const struct pl_server_settings *settings, struct pl_server **ret,
                  struct pl_error *error);
/* Free it before `kube`, and either before or after `agent`. */
void pl_server_free(struct pl_server *server);
PL_DEFINE_CLEANUP(struct pl_server *, pl_server_free)
