#include "evict/recheck.h"

#include "base/clock.h"
#include "base/text.h"
#include "pods/tracker.h"

#define TIMEOUT_NS (5 * PL_SECOND)

void pl_recheck_cancel(struct pl_recheck *recheck)
{
    for (size_t i = 0; i < PL_RECHECK_COUNT; i++) {
        pl_kube_cancel(&recheck->reads[i].call);
        pl_json_free(recheck->reads[i].object);
    }
    free(recheck->uid);
    *recheck = (struct pl_recheck){ 0 };
}

static int decode_budgets(const struct pl_recheck_read *read, struct pl_budgets *budgets)
{
    int r = read->error;
    PL_JSON_FOREACH (item, pl_json_at(read->object, "items"))
        r = r ?: pl_budgets_put(budgets, item);
    return r;
}

static int decode_pod(const struct pl_recheck *recheck, struct pl_pod **ret)
{
    const struct pl_recheck_read *reads = recheck->reads;

    if (reads[PL_RECHECK_POD].error < 0)
        return reads[PL_RECHECK_POD].error;
    if (!pl_json_string_is(reads[PL_RECHECK_POD].object, "metadata.uid", recheck->uid))
        return -ENOENT;
    if (reads[PL_RECHECK_NAMESPACE].error < 0 || reads[PL_RECHECK_NODE].error < 0)
        return -EAGAIN;
    return pl_pod_from_json(reads[PL_RECHECK_POD].object, ret);
}

/* Budgets that cannot be read stay unknown, which holds back only the evictions they bear on. */
static void conclude(struct pl_recheck *under_way)
{
    PL_AUTO(pl_recheck_cancel) struct pl_recheck recheck = *under_way;
    PL_AUTO(pl_pod_freep) struct pl_pod *pod = NULL;
    PL_AUTO(pl_budgets_done) struct pl_budgets budgets = { 0 };
    const struct pl_recheck_read *reads = recheck.reads;
    *under_way = (struct pl_recheck){ 0 };

    int r = decode_pod(&recheck, &pod);
    if (r < 0) {
        recheck.done(r, NULL, recheck.context);
        return;
    }
    struct pl_labels labels = pl_labels_of(reads[PL_RECHECK_NAMESPACE].object);
    pl_node_policy_update(&recheck.node,
                          pl_json_first(pl_json_at(reads[PL_RECHECK_NODE].object, "items")));
    struct pl_facts facts = {
        .pod = pod,
        .namespace = &labels,
        .budgets = decode_budgets(&reads[PL_RECHECK_BUDGETS], &budgets) == 0 ? &budgets : NULL,
        .node = &recheck.node,
        .now_ns = pl_realtime_ns(),
    };
    recheck.done(0, &facts, recheck.context);
}

static void answered(const struct pl_kube_response *response, void *context)
{
    struct pl_recheck_read *read = context;

    read->error = response->error;
    if (read->error == 0 && !(read->object = pl_json_copy(response->json)))
        read->error = -EBADMSG;
    for (size_t i = 0; i < PL_RECHECK_COUNT; i++)
        if (read->recheck->reads[i].call)
            return;
    conclude(read->recheck);
}

int pl_recheck_start(struct pl_recheck *recheck, struct pl_kube *kube, const struct pl_pod *pod,
                     const char *node_name, const struct pl_node_policy *node,
                     pl_recheck_done *done, void *context)
{
    char *paths[PL_RECHECK_COUNT] = {
        [PL_RECHECK_POD] = pl_kube_path("/api/v1/namespaces/%s/pods/%s", pod->namespace, pod->name),
        [PL_RECHECK_NAMESPACE] = pl_kube_path("/api/v1/namespaces/%s", pod->namespace),
        [PL_RECHECK_BUDGETS] = pl_kube_path(PL_BUDGETS_PATH, pod->namespace),
        [PL_RECHECK_NODE] = pl_kube_path(PL_OWN_NODE_PATH, node_name),
    };
    *recheck = (struct pl_recheck){ .node = *node, .done = done, .context = context };
    int r = pl_text_assign(&recheck->uid, pod->uid);

    for (size_t i = 0; i < PL_RECHECK_COUNT; i++) {
        struct pl_recheck_read *read = &recheck->reads[i];
        struct pl_kube_request request = { .path = paths[i], .timeout_ns = TIMEOUT_NS };
        read->recheck = recheck;
        r = r ?: pl_kube_send(kube, &request, answered, read, &read->call);
        free(paths[i]);
    }
    if (r < 0)
        pl_recheck_cancel(recheck);
    return r;
}
