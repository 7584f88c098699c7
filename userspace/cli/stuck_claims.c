#include "cli/stuck_claims.h"

#include "base/clock.h"
#include "base/text.h"
#include "cli/fit_input.h"

struct search {
    struct pl_kube *kube;
    struct pl_fit_cluster cluster;
    bool has_classes;
    bool has_everything;
    struct pl_error *error;
};

static void search_done(struct search *search)
{
    pl_fit_cluster_done(&search->cluster);
}

/* Of the pod's claims that have no volume. */
static bool has_claim(struct search *search, const struct pl_fit_pod *pod, bool pinned)
{
    for (size_t i = 0; i < pod->mount_count; i++) {
        const struct pl_fit_entry *claim =
            pl_fit_catalog_get(&search->cluster.catalog, PL_FIT_CLAIMS, pod->mounts[i].claim, 0);
        if (claim && !claim->volume_name && !!claim->selected_node == pinned)
            return true;
    }
    return false;
}

static int read_enough(struct search *search, bool everything)
{
    if (search->has_everything || (search->has_classes && !everything))
        return 0;
    search->has_classes = true;
    search->has_everything = everything;
    if (!everything)
        return pl_fit_read_kind(search->kube, pl_fit_kind_named("StorageClass"), &search->cluster,
                                search->error);
    return pl_fit_read_live(search->kube, ~0U, &search->cluster, search->error);
}

static int examine(struct search *search, const pl_json *object, struct pl_fit_stuck_claims *stuck)
{
    PL_AUTO(pl_fit_pod_done) struct pl_fit_pod pod = { 0 };
    PL_AUTO(pl_fit_demand_done) struct pl_fit_demand demand = { 0 };
    struct pl_fit_cluster *cluster = &search->cluster;
    bool is_placed = *pl_json_string_or(object, "spec.nodeName", "");
    bool is_measured = !pl_json_string_is(object, "spec.schedulerName", "default-scheduler");
    struct pl_fit_policy policy = { .layers =
                                        is_measured ? PL_FIT_BOTH_LAYERS : PL_FIT_UPSTREAM_ONLY };

    int r = pl_fit_pod_from_json(&cluster->names, object, PL_FIT_INCOMING, &pod, search->error);
    if (r < 0 || !has_claim(search, &pod, !is_placed))
        return r;
    return read_enough(search, !is_placed) ?: pl_fit_cluster_review(cluster, pl_realtime_ns()) ?: pl_fit_cluster_settle(cluster)
        ?: pl_fit_demand_init(cluster, &pod, pl_json_string(object, "metadata.uid"), &policy, &demand)
        ?: pl_fit_find_stuck_claims(cluster, &demand, pl_realtime_ns(), stuck);
}

static bool is_waiting(const pl_json *pod)
{
    return pl_json_string_is(pod, "status.phase", "Pending") &&
           !pl_json_at(pod, "metadata.deletionTimestamp");
}

int pl_read_stuck_claims(struct pl_kube *kube, const pl_json *pods, const pl_json *claims,
                         struct pl_fit_stuck_claims *stuck, struct pl_error *error)
{
    PL_AUTO(search_done) struct search search = { .kube = kube, .error = error };
    int r = 0;
    PL_JSON_FOREACH (claim, claims)
        r = r
                ?: pl_fit_cluster_put(&search.cluster, pl_fit_kind_named("PersistentVolumeClaim"),
                                      claim, error);
    PL_JSON_FOREACH (pod, pods)
        if (r == 0 && is_waiting(pod))
            r = examine(&search, pod, stuck);
    return r == -ENOMEM ? pl_fail(error, r, "%m") : r;
}

static bool waits_with_claims(const pl_json *pod)
{
    PL_JSON_FOREACH (volume, pl_json_at(pod, "spec.volumes"))
        if (pl_json_at(volume, "persistentVolumeClaim") || pl_json_at(volume, "ephemeral"))
            return is_waiting(pod);
    return false;
}

int pl_read_stuck_claims_of(struct pl_kube *kube, const char *namespace, const char *pod_name,
                            struct pl_fit_stuck_claims *stuck, struct pl_error *error)
{
    PL_AUTO(pl_json_freep) pl_json *pods = NULL, *claims = NULL;
    PL_AUTO(pl_freep)
    char *pod_path = pl_kube_path("/api/v1/namespaces/%s/pods?fieldSelector=metadata.name=%s",
                                  namespace, pod_name);
    PL_AUTO(pl_freep)
    char *claims_path = pl_kube_path("/api/v1/namespaces/%s/persistentvolumeclaims", namespace);

    int r = pl_kube_list(kube, pod_path, &pods, error);
    if (r < 0 || !waits_with_claims(pl_json_first(pods)))
        return r;
    return pl_kube_list(kube, claims_path, &claims, error)
               ?: pl_read_stuck_claims(kube, pods, claims, stuck, error);
}

int pl_print_stuck_claims(const struct pl_fit_stuck_claims *stuck)
{
    for (size_t i = 0; i < stuck->count; i++) {
        PL_AUTO(pl_freep) char *name = pl_text_printable(pl_fit_claim_name(stuck->items[i].key));
        PL_AUTO(pl_freep) char *message = pl_text_printable(stuck->items[i].message);
        if (!name || !message)
            return -ENOMEM;
        printf("Claim \"%s\" holds the pod back: %s.\n", name, message);
    }
    return 0;
}
