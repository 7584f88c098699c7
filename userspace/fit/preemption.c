#include "fit/preemption.h"

#include "base/number.h"
#include "fit/ceiling.h"
#include "fit/totals.h"

/* A pod in the report gives back what it holds, and the rest of its request. With an image disk the
 * report does not say on which disk that rest lies. */
static void give_back(struct pl_fit_disks *disks, const struct pl_fit_resident *victim,
                      const struct pl_report *report)
{
    if (!report || !pl_report_includes_pod(report, victim->uid))
        return;
    struct pl_fit_disk *disk = &disks->items[0];
    const struct pl_report_peak *peak = pl_report_peak(report, victim->uid);
    int64_t held_bytes = peak ? peak->used_bytes : 0;
    int64_t request_bytes = pl_fit_pod_need(&victim->pod, disk->roles) - victim->pod.ceiling_bytes;

    disk->free_bytes = pl_add_saturating(disk->free_bytes, held_bytes);
    if (disks->count == 1)
        disk->promised_bytes =
            pl_add_saturating(disk->promised_bytes, -pl_max(0, request_bytes - held_bytes));
}

static bool fits_after(const struct pl_fit_demand *demand, const struct pl_fit_node *node,
                       struct pl_fit_resident *const *victims, size_t count, int64_t now_ns)
{
    const struct pl_report *report = pl_fit_own_report(node);
    struct pl_fit_node after = *node;
    struct pl_fit_disk *disk = &after.totals.measured.items[0];
    for (size_t i = 0; i < count; i++)
        give_back(&after.totals.measured, victims[i], report);
    disk->ceiling_bytes = 0;
    disk->ceiling_bytes = pl_fit_ceilings_charge(node, report, pl_fit_headroom(disk));
    return pl_fit_check(demand, &after, now_ns, NULL).cause == PL_FIT_FITS;
}

int pl_fit_check_without(struct pl_fit_cluster *cluster, const struct pl_fit_demand *demand,
                         struct pl_fit_node *node, const char *const *victim_uids,
                         size_t victim_count, int64_t now_ns)
{
    PL_AUTO(pl_freep) struct pl_fit_resident **victims = calloc(victim_count + 1, sizeof(void *));
    size_t count = 0;
    if (!victims)
        return -ENOMEM;
    for (size_t i = 0; i < victim_count; i++) {
        struct pl_fit_resident *victim = pl_table_get(&cluster->residents, victim_uids[i]);
        if (victim && victim->node == node) {
            pl_fit_cluster_move(cluster, victim, NULL);
            victims[count++] = victim;
        }
    }
    int r = pl_fit_cluster_settle(cluster) ?: fits_after(demand, node, victims, count, now_ns);
    for (size_t i = 0; i < count; i++)
        pl_fit_cluster_move(cluster, victims[i], node);
    return r;
}
