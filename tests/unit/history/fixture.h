/* Histories of the Deployment shop/web, built from short descriptions of its pods. */
#pragma once

#include "history/history.h"
#include "support/quoted_json.h"

#define DAY (24 * PL_HOUR)
#define KEEP (8 * DAY)
#define NOW (20000 * DAY)
#define WEB (&(struct pl_workload){ "apps/v1", "Deployment", "web" })
#define HISTORY(name)                                                                              \
    PL_AUTO(pl_history_freep) struct pl_history *name = NULL;                                      \
    assert_ok(pl_history_new("shop", WEB, &name))

/* A pod with the container "app" and the emptyDir "data". Sizes are in MiB, and a limit of 0 is
 * none. */
struct pod {
    int number;
    int64_t started_ns, layer, logs, data, limit, size_limit;
    bool ended, completed, growing, cut_short;
};

static inline int try_report(struct pl_history *history, struct pod pod, int64_t now_ns)
{
    char uid[16];
    int64_t limit = pod.limit * PL_MIB ?: PL_UNLIMITED;
    struct pl_summary_scope scopes[] = {
        { { "app", PL_SCOPE_LAYER, .limit_bytes = limit }, .peak_bytes = pod.layer * PL_MIB },
        { { "data", PL_SCOPE_EMPTY_DIR, .limit_bytes = pod.size_limit * PL_MIB ?: PL_UNLIMITED },
          .peak_bytes = pod.data * PL_MIB,
          .is_growing = pod.growing },
        { { "app", PL_SCOPE_LOGS, .limit_bytes = PL_UNLIMITED }, .peak_bytes = pod.logs * PL_MIB },
    };
    struct pl_summary summary = {
        .uid = uid,
        .namespace = "shop",
        .name = uid,
        .workload = *WEB,
        .started_ns = pod.started_ns ?: NOW,
        .since_ns = pod.started_ns ?: NOW,
        .ended_ns = pod.ended || pod.completed ? now_ns : 0,
        .completed = pod.completed,
        .cut_short = pod.cut_short,
        .peak_bytes = (pod.layer + pod.logs + pod.data) * PL_MIB,
        .limit_bytes = limit,
        .scopes = scopes,
        .scope_count = pod.logs ? 3 : 2,
    };
    snprintf(uid, sizeof(uid), "pod-%d", pod.number);
    return pl_history_add(history, &summary, &(struct pl_sighting){ now_ns, 50 * PL_MIB, KEEP })
               ?: pl_history_settle(history, now_ns, KEEP);
}

#define report(history, now_ns, ...)                                                               \
    assert_ok(try_report(history, (struct pod){ __VA_ARGS__ }, now_ns))

static inline int store(const struct pl_history *history, pl_json **ret)
{
    struct pl_json_builder json = { 0 };
    pl_json_open_object(&json, NULL);
    pl_json_open_object(&json, "metadata");
    pl_json_add_string(&json, "namespace", "shop");
    pl_json_add_string(&json, "name", "deployment-web");
    pl_json_close(&json);
    pl_json_open_object(&json, "status");
    pl_history_add_status(&json, history);
    return pl_json_finish(&json, ret);
}

static inline int restart(struct pl_history **history)
{
    PL_AUTO(pl_json_freep) pl_json *object = NULL;
    int r = store(*history, &object);
    struct pl_history *stored = NULL;
    r = r ?: pl_history_from_json(object, &stored, NULL);
    if (!stored)
        return r;
    pl_history_free(*history);
    *history = stored;
    return 0;
}
