#include "fit/stuck.h"

#include "base/array.h"
#include "base/text.h"
#include "fit/reason.h"

bool pl_fit_waits_in_vain(struct pl_fit_catalog *catalog, const struct pl_fit_pod *pod,
                          const char *claim_key)
{
    const struct pl_fit_entry *claim = pl_fit_catalog_get(catalog, PL_FIT_CLAIMS, claim_key, 0);
    if (!*pl_json_string_or(pod->spec, "nodeName", "") || !claim || claim->volume_name ||
        claim->selected_node)
        return false;
    const struct pl_fit_entry *class =
        pl_fit_catalog_get(catalog, PL_FIT_CLASSES, claim->class_name, 0);
    return class && class->waits_for_pod &&
           !pl_fit_has_free_volume(catalog, claim_key, claim, true);
}

/* Takes the message, which is NULL if memory has run out. */
static int add(struct pl_fit_stuck_claims *stuck, const char *key, const char *cause, char *message)
{
    char *copy = message ? strdup(key) : NULL;
    struct pl_fit_stuck_claim *claim = copy ? PL_APPEND(stuck->items, stuck->count) : NULL;
    if (!claim) {
        free(copy);
        free(message);
        return -ENOMEM;
    }
    *claim = (struct pl_fit_stuck_claim){ copy, cause, message };
    return 0;
}

static char *describe_misfit(const char *node_name, const struct pl_fit_finding *finding)
{
    PL_AUTO(pl_freep) char *reason = pl_fit_reason(finding);
    return reason ? pl_text_format("it is pinned to node %s, where its pod no longer fits: %s. "
                                   "Make room there, or delete the claim and the pod",
                                   node_name, reason)
                  : NULL;
}

static int check_pin(struct pl_fit_cluster *cluster, const struct pl_fit_demand *demand,
                     const char *key, int64_t now_ns, struct pl_fit_stuck_claims *stuck)
{
    const struct pl_fit_entry *claim = pl_fit_catalog_get(&cluster->catalog, PL_FIT_CLAIMS, key, 0);
    if (!claim || claim->volume_name || !claim->selected_node || demand->refusal)
        return 0;
    const struct pl_fit_node *node = pl_fit_cluster_node(cluster, claim->selected_node);
    if (!node)
        return add(
            stuck, key, "nodeGone",
            pl_text_format("it is pinned to node %s, which is gone. Run `plimsoll claims --repair`",
                           claim->selected_node));

    struct pl_fit_findings findings;
    if (pl_fit_check(demand, node, now_ns, &findings).cause == PL_FIT_FITS)
        return 0;
    return add(stuck, key, "noFit", describe_misfit(node->name, &findings.items[0]));
}

int pl_fit_find_stuck_claims(struct pl_fit_cluster *cluster, const struct pl_fit_demand *demand,
                             int64_t now_ns, struct pl_fit_stuck_claims *stuck)
{
    const struct pl_fit_pod *pod = demand->pod;
    bool is_placed = *pl_json_string_or(pod->spec, "nodeName", "");
    int r = 0;
    for (size_t i = 0; r == 0 && i < pod->mount_count; i++) {
        const char *key = pod->mounts[i].claim;
        if (!is_placed)
            r = check_pin(cluster, demand, key, now_ns, stuck);
        else if (pl_fit_waits_in_vain(&cluster->catalog, pod, key))
            r = add(stuck, key, "nodeName",
                    strdup("it waits for a scheduler, which never sees a pod that has nodeName. "
                           "Use a nodeSelector on kubernetes.io/hostname instead"));
    }
    return r;
}

void pl_fit_add_stuck_claims(struct pl_json_builder *json, const struct pl_fit_stuck_claims *stuck)
{
    pl_json_open_array(json, "stuckClaims");
    for (size_t i = 0; i < stuck->count; i++) {
        pl_json_open_object(json, NULL);
        pl_json_add_string(json, "name", pl_fit_claim_name(stuck->items[i].key));
        pl_json_add_string(json, "cause", stuck->items[i].cause);
        pl_json_add_string(json, "message", stuck->items[i].message);
        pl_json_close(json);
    }
    pl_json_close(json);
}

void pl_fit_stuck_claims_done(struct pl_fit_stuck_claims *stuck)
{
    for (size_t i = 0; i < stuck->count; i++) {
        free(stuck->items[i].key);
        free(stuck->items[i].message);
    }
    free(stuck->items);
    *stuck = (struct pl_fit_stuck_claims){ 0 };
}
