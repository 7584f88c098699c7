#include "controller/tainter.h"

#include <math.h>

#include "base/clock.h"
#include "base/log.h"
#include "kube/event.h"

#define NODES "/api/v1/nodes"
#define WRITE_TIMEOUT_NS (5 * PL_SECOND)
/* A Node changes between a read and a write only now and then. */
#define LIFT_PASSES 5

static void announce(const struct pl_taint_write *write, const pl_json *node)
{
    char note[160] = "Lifted the taint: the node has no fresh storage report.";
    if (!isinf(write->margin_percent))
        snprintf(note, sizeof(note),
                 "%s: the disk has a margin of %.1f%% above the kubelet's eviction threshold.",
                 write->tainted ? "Tainted" : "Lifted the taint", write->margin_percent);
    struct pl_kube_event event = {
        .kind = "Node",
        .name = pl_json_string_or(node, "metadata.name", ""),
        .uid = pl_json_string(node, "metadata.uid"),
        .warning = write->tainted,
        .reason = write->tainted ? "DiskTainted" : "DiskTaintLifted",
        .action = "Taint",
        .note = note,
        .instance = "controller",
    };
    pl_info("node %s: %s", event.name, note);
    pl_kube_post_event(write->tainter->kube, &event);
}

/* After a conflict the watch brings the Node's new version, and the next round tries again. */
static void on_written(const struct pl_kube_response *response, void *context)
{
    struct pl_taint_write *write = context;
    if (response->error == 0) {
        announce(write, response->json);
    } else if (response->error != -EEXIST && response->error != -ENOENT) {
        write->tainter->failures_total++;
        pl_warn("cannot change a node's taint: %s", response->message);
    }
}

static struct pl_kube_request patch_request(const char *path, const char *body)
{
    return (struct pl_kube_request){ .method = "PATCH",
                                     .path = path,
                                     .body = body,
                                     .content_type = PL_KUBE_MERGE_PATCH,
                                     .timeout_ns = WRITE_TIMEOUT_NS };
}

static void start_write(struct pl_tainter *tainter, struct pl_taint_write *write,
                        const struct pl_taint_verdict *verdict)
{
    PL_AUTO(pl_freep) char *path = pl_kube_path(NODES "/%s", verdict->node->name);
    PL_AUTO(pl_freep) char *body = NULL;
    if (pl_disk_taint_patch(verdict->node->taints, verdict->node->version, verdict->wants_taint,
                            &body) < 0)
        return;
    *write = (struct pl_taint_write){ .tainter = tainter,
                                      .tainted = verdict->wants_taint,
                                      .margin_percent = verdict->margin_percent };
    struct pl_kube_request request = patch_request(path, body);
    pl_kube_send(tainter->kube, &request, on_written, write, &write->call);
}

static bool is_writing(const struct pl_tainter *tainter)
{
    for (size_t i = 0; i < PL_TAINTER_WRITES; i++)
        if (tainter->writes[i].call)
            return true;
    return false;
}

size_t pl_tainter_round(struct pl_tainter *tainter, struct pl_node_cache *cache)
{
    struct pl_taint_plan plan;
    size_t started = 0;
    if (is_writing(tainter) || pl_taint_plan(cache, &tainter->policy, pl_realtime_ns(), &plan) < 0)
        return 0;

    tainter->short_nodes = tainter->tainted_nodes = 0;
    /* From the end, where the taints to lift are, so that a taint that is refused delays none. */
    for (size_t i = plan.count; i-- > 0;) {
        const struct pl_taint_verdict *verdict = &plan.verdicts[i];
        tainter->short_nodes += verdict->is_short;
        tainter->tainted_nodes += verdict->has_taint;
        if (verdict->wants_taint != verdict->has_taint && started < PL_TAINTER_WRITES)
            start_write(tainter, &tainter->writes[started++], verdict);
    }
    free(plan.verdicts);
    return started;
}

void pl_tainter_done(struct pl_tainter *tainter)
{
    for (size_t i = 0; i < PL_TAINTER_WRITES; i++)
        pl_kube_cancel(&tainter->writes[i].call);
}

/* ---- Lifting them all ---- */

static int lift(struct pl_kube *kube, const pl_json *node, struct pl_error *error)
{
    const char *name = pl_json_string_or(node, "metadata.name", "");
    const pl_json *taints = pl_json_at(node, "spec.taints");
    if (!pl_has_disk_taint(taints))
        return 0;

    PL_AUTO(pl_freep) char *path = pl_kube_path(NODES "/%s", name);
    PL_AUTO(pl_freep) char *body = NULL;
    if (pl_disk_taint_patch(taints, pl_json_string(node, "metadata.resourceVersion"), false,
                            &body) < 0)
        return pl_fail(error, -ENOMEM, "%m");
    struct pl_kube_request request = patch_request(path, body);
    int r = pl_kube_do(kube, &request, NULL, error);
    if (r == 0)
        pl_info("node %s: lifted the taint", name);
    return r == -ENOENT ? 0 : r;
}

/* One node's failure does not stop the others. */
static int lift_in_one_pass(struct pl_kube *kube, struct pl_error *error)
{
    PL_AUTO(pl_json_freep) pl_json *page = NULL;
    int r, failure = 0;
    while ((r = pl_kube_next_page(kube, NODES, &page, error)) > 0)
        PL_JSON_FOREACH (node, pl_json_at(page, "items"))
            failure = lift(kube, node, error) ?: failure;
    return r ?: failure;
}

int pl_lift_disk_taints(struct pl_kube *kube, struct pl_error *error)
{
    int r = -EEXIST;
    for (int pass = 0; r == -EEXIST && pass < LIFT_PASSES; pass++)
        r = lift_in_one_pass(kube, error);
    return r;
}
