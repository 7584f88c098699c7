#include "fit/demand.h"

#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "fit/capacity.h"
#include "fit/stuck.h"

#define RESOURCE_GROUP_MAX 253

const char *const pl_fit_on_stale_names[] = { "allocatable", "refuse", NULL };

static bool is_ignored(const struct pl_fit_policy *policy, const char *name)
{
    if (policy->layers != PL_FIT_UPSTREAM_ONLY && pl_resource_is_old_storage(name))
        return true; /* the measured layer counts them as disk */
    if (!pl_resource_is_extended(name))
        return false;
    char group[RESOURCE_GROUP_MAX + 1];
    snprintf(group, sizeof(group), "%.*s", (int)strcspn(name, "/"), name);
    return pl_table_get(&policy->ignored_resources, name) ||
           pl_table_get(&policy->ignored_groups, group);
}

static int gather_scalars(struct pl_fit_demand *demand)
{
    const struct pl_fit_resources *requests = &demand->pod->requests;
    for (size_t i = 0; i < requests->scalar_count; i++) {
        if (is_ignored(demand->policy, requests->scalars[i].name->text))
            continue;
        struct pl_fit_scalar *scalar = PL_APPEND(demand->scalars, demand->scalar_count);
        if (!scalar)
            return -ENOMEM;
        *scalar = requests->scalars[i];
    }
    return 0;
}

static int group_by_driver(struct pl_fit_demand *demand)
{
    struct pl_fit_volume *volumes = demand->volumes;
    struct pl_fit_driver_demand *group = NULL;
    size_t kept = 0;

    qsort(volumes, demand->volume_count, sizeof(*volumes), pl_fit_volume_compare);
    for (size_t i = 0; i < demand->volume_count; i++) {
        if (kept > 0 && pl_fit_volume_compare(&volumes[kept - 1], &volumes[i]) == 0) {
            volumes[kept - 1].opt_in &= volumes[i].opt_in;
            continue;
        }
        volumes[kept] = volumes[i];
        if (!group || group->driver != volumes[kept].driver) {
            group = PL_APPEND(demand->drivers, demand->driver_count);
            if (!group)
                return -ENOMEM;
            *group = (struct pl_fit_driver_demand){ volumes[kept].driver, &volumes[kept], 0 };
        }
        group->count++;
        kept++;
    }
    demand->volume_count = kept;
    return 0;
}

static int gather_volumes(struct pl_fit_demand *demand, struct pl_fit_catalog *catalog)
{
    for (size_t i = 0; i < demand->pod->mount_count; i++) {
        struct pl_fit_volume volume = pl_fit_catalog_resolve(catalog, &demand->pod->mounts[i], 0);
        if (!volume.driver)
            continue;
        struct pl_fit_volume *slot = PL_APPEND(demand->volumes, demand->volume_count);
        if (!slot)
            return -ENOMEM;
        *slot = volume;
    }
    return demand->volume_count > 0 ? group_by_driver(demand) : 0;
}

/* Each check gives 0, or 1 having set the refusal, in the scheduler's own words. */
struct screening {
    struct pl_fit_demand *demand;
    struct pl_fit_catalog *catalog;
    const char *uid;
    const struct pl_fit_mount *mount;
    const struct pl_fit_entry *claim;
    const char *claim_name;
};

static int refuse(struct pl_fit_demand *demand, char *reason)
{
    demand->refusal = reason;
    return reason ? 1 : -ENOMEM;
}

static int screen_exists(const struct screening *it)
{
    if (it->claim || it->mount->ephemeral)
        return 0;
    return refuse(it->demand,
                  pl_text_format("persistentvolumeclaim \"%s\" not found", it->claim_name));
}

static int screen_usable(const struct screening *it)
{
    const struct pl_fit_entry *claim = it->claim;
    if (!claim)
        return refuse(it->demand, pl_text_format("waiting for ephemeral volume controller to "
                                                 "create the persistentvolumeclaim \"%s\"",
                                                 it->claim_name));
    if (claim->lost)
        return refuse(it->demand, pl_text_format("persistentvolumeclaim \"%s\" bound to "
                                                 "non-existent persistentvolume \"%s\"",
                                                 it->claim_name, claim->volume_name ?: ""));
    if (claim->deleting)
        return refuse(it->demand, pl_text_format("persistentvolumeclaim \"%s\" is being deleted",
                                                 it->claim_name));
    if (it->mount->ephemeral && !claim->planned && it->uid &&
        !pl_text_equal(claim->owner_uid, it->uid))
        return refuse(it->demand,
                      pl_text_format("PVC %s was not created for pod %.*s (pod is not owner)",
                                     it->mount->claim, it->mount->pod_key_length,
                                     it->mount->claim));
    return 0;
}

static int refuse_unbound(const struct screening *it, const struct pl_fit_entry *class)
{
    const char *class_name = it->claim->class_name ?: "";
    char **cause = &it->demand->refusal_cause;
    if (!*class_name)
        *cause = pl_text_format("claim %s has no storage class, and no volume", it->claim_name);
    else if (!class)
        *cause = pl_text_format("claim %s: there is no storage class \"%s\"", it->claim_name,
                                class_name);
    else
        *cause = pl_text_format("claim %s has no volume", it->claim_name);
    return refuse(it->demand,
                  *cause ? strdup("pod has unbound immediate PersistentVolumeClaims") : NULL);
}

/* A claim that is only planned is taken to be bound in time, if anything can bind it. */
static int screen_binding(const struct screening *it)
{
    const struct pl_fit_entry *claim = it->claim;
    if (claim->bound)
        return 0;
    const struct pl_fit_entry *class =
        pl_fit_catalog_get(it->catalog, PL_FIT_CLASSES, claim->class_name, 0);
    bool waits_for_pod = class && class->waits_for_pod && !claim->volume_name;
    bool binds_itself =
        claim->planned && ((class && class->provisions) ||
                           pl_fit_has_free_volume(it->catalog, it->mount->claim, claim, false));
    if (!waits_for_pod && !binds_itself)
        return refuse_unbound(it, class);
    if (pl_fit_waits_in_vain(it->catalog, it->demand->pod, it->mount->claim))
        return refuse(it->demand,
                      strdup("pod has nodeName, so its WaitForFirstConsumer claims never bind"));

    const char **selected = &it->demand->selected_node;
    if (claim->selected_node)
        *selected = !*selected || pl_text_equal(*selected, claim->selected_node)
                        ? claim->selected_node
                        : "";
    return 0;
}

static int screen_volume(const struct screening *it)
{
    const char *name = it->claim->volume_name;
    if (!it->claim->bound || pl_fit_catalog_get(it->catalog, PL_FIT_VOLUMES, name, 0))
        return 0;
    it->demand->volume_is_gone = true;
    if (it->mount->ephemeral)
        return 0;
    return refuse(it->demand, pl_text_format("persistentvolume \"%s\" not found", name));
}

/* The scheduler's PreFilter plugins, in their order. Each sees every claim before the next runs. */
static int screen(struct pl_fit_demand *demand, struct pl_fit_catalog *catalog, const char *uid)
{
    static int (*const checks[])(const struct screening *) = { screen_exists, screen_usable,
                                                               screen_binding, screen_volume };
    if (pl_fit_placement_conflicts(&demand->placement))
        return refuse(demand, strdup("pod affinity terms conflict"));
    if (demand->pod->has_sidecar && demand->policy->no_sidecars)
        return refuse(demand, strdup("Pod has a restartable init container and the "
                                     "SidecarContainers feature is disabled"));

    struct screening it = { .demand = demand, .catalog = catalog, .uid = uid };
    for (size_t check = 0; check < PL_COUNT(checks); check++) {
        for (size_t i = 0; i < demand->pod->mount_count; i++) {
            it.mount = &demand->pod->mounts[i];
            if (!it.mount->claim)
                continue;
            it.claim = pl_fit_catalog_get(catalog, PL_FIT_CLAIMS, it.mount->claim, 0);
            it.claim_name = pl_fit_claim_name(it.mount->claim);
            int r = checks[check](&it);
            if (r != 0)
                return r;
        }
    }
    return 0;
}

int pl_fit_demand_init(struct pl_fit_cluster *cluster, const struct pl_fit_pod *pod,
                       const char *uid, const struct pl_fit_policy *policy,
                       struct pl_fit_demand *ret)
{
    struct pl_fit_demand demand = { .pod = pod,
                                    .policy = policy,
                                    .placement = pl_fit_placement_of(pod->spec, uid != NULL) };
    for (unsigned roles = 0; roles < PL_COUNT(demand.need_bytes); roles++)
        demand.need_bytes[roles] = pl_fit_pod_need(pod, roles);

    if (gather_scalars(&demand) < 0 || gather_volumes(&demand, &cluster->catalog) < 0 ||
        pl_fit_claims_gather(&cluster->catalog, pod, &demand.claims) < 0 ||
        (policy->layers != PL_FIT_MEASURED_ONLY && screen(&demand, &cluster->catalog, uid) < 0)) {
        pl_fit_demand_done(&demand);
        return -ENOMEM;
    }
    pl_fit_capacity_describe(cluster, &demand.claims);
    *ret = demand;
    return 0;
}

void pl_fit_demand_done(struct pl_fit_demand *demand)
{
    free(demand->refusal);
    free(demand->refusal_cause);
    pl_fit_claims_done(&demand->claims);
    free(demand->scalars);
    free(demand->volumes);
    free(demand->drivers);
    *demand = (struct pl_fit_demand){ 0 };
}
