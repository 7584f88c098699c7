#include "fit/ledger.h"

static int enter(struct pl_fit_cluster *cluster, struct pl_fit_resident *resident)
{
    if (pl_table_get(&cluster->ledger, resident->uid))
        return 0;
    return pl_table_add(&cluster->ledger, resident->uid, resident) ? 0 : -ENOMEM;
}

static int add_unwatched(struct pl_fit_cluster *cluster, const char *uid, const pl_json *pod,
                         struct pl_error *error)
{
    struct pl_fit_resident *resident = pl_fit_cluster_resident(cluster, uid);
    int r = resident && enter(cluster, resident) == 0
                ? pl_fit_pod_from_json(&cluster->names, pod, PL_FIT_STORAGE, &resident->pod, error)
                : pl_fail(error, -ENOMEM, "%m");
    if (r < 0)
        pl_fit_cluster_forget(cluster, uid);
    return r;
}

int pl_fit_ledger_admit(struct pl_fit_cluster *cluster, const pl_json *pod, int64_t now_ns,
                        struct pl_fit_resident **ret, struct pl_error *error)
{
    const char *uid = pl_json_string_or(pod, "metadata.uid", "");
    if (!*uid)
        return pl_fail(error, -EINVAL, "metadata.uid: is missing");

    bool is_new = !pl_table_get(&cluster->residents, uid);
    int r = is_new ? add_unwatched(cluster, uid, pod, error) : 0;
    if (r < 0)
        return r;
    struct pl_fit_resident *resident = pl_table_get(&cluster->residents, uid);
    if (is_new || resident->known_until_ns)
        resident->known_until_ns = now_ns + PL_FIT_UNWATCHED_POD_TTL_NS;
    *ret = resident;
    return 0;
}

int pl_fit_ledger_reserve(struct pl_fit_cluster *cluster, struct pl_fit_resident *resident,
                          struct pl_fit_node *node, int64_t until_ns)
{
    if (pl_fit_is_bound(resident))
        return -EEXIST;
    int r = enter(cluster, resident);
    if (r < 0)
        return r;
    resident->reserved_until_ns = until_ns;
    pl_fit_cluster_move(cluster, resident, node);
    return 0;
}

void pl_fit_ledger_release(struct pl_fit_cluster *cluster, struct pl_fit_resident *resident)
{
    if (!resident->reserved_until_ns)
        return;
    resident->reserved_until_ns = 0;
    resident->is_binding = false;
    pl_fit_cluster_move(cluster, resident, NULL);
}

struct sweep {
    struct pl_fit_cluster *cluster;
    int64_t now_ns;
};

static void expire(void *value, void *context)
{
    struct pl_fit_resident *resident = value;
    const struct sweep *sweep = context;
    if (resident->reserved_until_ns <= sweep->now_ns)
        pl_fit_ledger_release(sweep->cluster, resident);
    if (resident->reserved_until_ns)
        return;
    if (!resident->known_until_ns)
        pl_table_remove(&sweep->cluster->ledger, resident->uid);
    else if (resident->known_until_ns <= sweep->now_ns)
        pl_fit_cluster_forget(sweep->cluster, resident->uid);
}

void pl_fit_ledger_expire(struct pl_fit_cluster *cluster, int64_t now_ns)
{
    pl_table_visit(&cluster->ledger, expire, &(struct sweep){ cluster, now_ns });
}

static void count_reservation(void *value, void *context)
{
    const struct pl_fit_resident *resident = value;
    *(size_t *)context += resident->reserved_until_ns != 0;
}

size_t pl_fit_ledger_count(struct pl_fit_cluster *cluster)
{
    size_t count = 0;
    pl_table_visit(&cluster->ledger, count_reservation, &count);
    return count;
}
