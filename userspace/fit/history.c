#include "fit/history.h"

#include "base/array.h"
#include "base/text.h"
#include "history/history.h"

/* Pods that completed have shown all that they need, however briefly they ran. */
#define COMPLETED_PODS_TO_KNOW 3

/* A peak that an eviction cut short is charged, but says nothing of what would have followed. */
static struct pl_fit_evidence evidence_of(const struct pl_history *history)
{
    struct pl_fit_evidence evidence = { 0 };
    bool has_empty_dir = false, is_cut_short = false;
    for (size_t i = 0; i < history->scope_count; i++) {
        const struct pl_history_scope *scope = &history->scopes[i];
        if (scope->allowance.kind != PL_SCOPE_EMPTY_DIR)
            continue;
        has_empty_dir = true;
        is_cut_short |= scope->highest.bound == PL_BOUND_CUT_SHORT;
        evidence.peak_bytes += scope->highest.bytes;
    }
    /* The volumes may have peaked at different times, or in different pods. */
    evidence.peak_bytes = pl_min(evidence.peak_bytes, history->total.highest.bytes);
    if (!has_empty_dir || is_cut_short)
        return evidence;

    int64_t completed = 0;
    for (size_t i = 0; i < history->pod_count; i++) {
        const struct pl_history_pod *pod = &history->pods[i];
        completed += pod->completed;
        if (pod->started_ns > 0)
            evidence.observed_ns = pl_max(evidence.observed_ns, pod->observed_ns - pod->started_ns);
    }
    if (completed >= COMPLETED_PODS_TO_KNOW)
        evidence.observed_ns = PL_FIT_KNOWN_AFTER_NS;
    return evidence;
}

void pl_fit_history_free(void *history)
{
    struct pl_fit_history *it = history;
    for (size_t i = 0; it && i < it->workload_count; i++)
        free(it->workloads[i]);
    free(it ? it->workloads : NULL);
    free(it);
}
PL_DEFINE_CLEANUP(struct pl_fit_history *, pl_fit_history_free)

/* Takes the name, which is NULL if memory ran out. */
static int add_workload(struct pl_fit_history *kept, char *name)
{
    char **slot = name ? PL_APPEND(kept->workloads, kept->workload_count) : NULL;
    if (!slot) {
        free(name);
        return -ENOMEM;
    }
    *slot = name;
    return 0;
}

void pl_fit_history_remove(struct pl_fit_cluster *cluster, const struct pl_fit_key *key)
{
    pl_fit_history_free(pl_table_remove(&cluster->histories, key->uid));
}

int pl_fit_history_put(struct pl_fit_cluster *cluster, const struct pl_fit_key *key,
                       const pl_json *object, struct pl_error *error)
{
    PL_AUTO(pl_history_freep) struct pl_history *history = NULL;
    pl_fit_history_remove(cluster, key);
    int r = pl_history_from_json(object, &history, error);
    if (r < 0)
        return r;
    struct pl_fit_evidence evidence = evidence_of(history);
    if (evidence.peak_bytes == 0 && evidence.observed_ns == 0)
        return 0;

    PL_AUTO(pl_fit_history_freep) struct pl_fit_history *kept = calloc(1, sizeof(*kept));
    if (!kept)
        return -ENOMEM;
    kept->evidence = evidence;
    r = add_workload(kept, pl_text_format("%s/%s/%s", key->namespace, history->workload.kind,
                                          history->workload.name));
    for (size_t i = 0; r == 0 && i < history->owner_count; i++)
        r = add_workload(kept, pl_text_format("%s/%s", key->namespace, history->owners[i].key));
    if (r < 0 || !pl_table_add(&cluster->histories, key->uid, kept))
        return -ENOMEM;
    (void)PL_MOVE(kept);
    return 0;
}
