/* The agent's HTTP routes, which docs/metrics.md lists. */
#pragma once

#include "api/view.h"
#include "base/error.h"
#include "kube/client.h"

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

/* Where the routes get their answers. */
struct pl_server_source {
    /* What the view points to lasts until control returns to the loop. */
    int (*view)(struct pl_view *ret, void *context);
    /* Why, or NULL if all is well. */
    const char *(*not_ready)(void *context);
    const char *(*not_healthy)(void *context);
    /* Finds a pod's largest files; -ENOENT if it is not measured here. On success `done` runs
     * exactly once, later: with no files if the pod goes first. */
    int (*list_files)(const char *uid, pl_survey_done *done, void *done_context, void *context);
    /* Adds the files that grow outside pods, and the deleted ones, as the root object. */
    void (*list_node_files)(struct pl_json_builder *json, void *context);
    /* Someone has asked for the whole node's usage. It may be NULL. */
    void (*looked_at)(void *context);
    void *context;
};

int pl_server_new(struct pl_kube *kube, const struct pl_server_source *source,
                  const struct pl_server_settings *settings, struct pl_server **ret,
                  struct pl_error *error);
/* Free it before `kube`, and either before or after its source. */
void pl_server_free(struct pl_server *server);
PL_DEFINE_CLEANUP(struct pl_server *, pl_server_free)
