#include "fit/totals.h"

#include <string.h>

#include "base/number.h"
#include "fit/ceiling.h"
#include "fit/slots.h"

#define BOTH_ROLES (PL_ROLE_NODEFS | PL_ROLE_IMAGEFS)

/* A report outlives its Node for a moment, and says nothing of a new Node of that name. */
const struct pl_report *pl_fit_own_report(const struct pl_fit_node *node)
{
    const struct pl_report *report = node->report;
    if (!report || !pl_report_filesystem(report, PL_ROLE_NODEFS))
        return NULL;
    if (report->node_uid && node->facts.uid && strcmp(report->node_uid, node->facts.uid) != 0)
        return NULL;
    return report;
}

/* The stated headroom wins where it is less than the other figures give. */
static struct pl_fit_disk measured_disk(const struct pl_report_filesystem *filesystem,
                                        unsigned roles)
{
    int64_t free_bytes = pl_report_free_bytes(filesystem) - pl_report_margin_bytes(filesystem);
    int64_t withheld_bytes = pl_amount_clamp((pl_amount)free_bytes - filesystem->headroom_bytes);
    return (struct pl_fit_disk){
        .roles = roles,
        .size_bytes = filesystem->capacity_bytes - pl_report_margin_bytes(filesystem),
        .free_bytes = free_bytes,
        .promised_bytes = pl_max(filesystem->promised_bytes, withheld_bytes),
        .inodes = filesystem->inodes,
        .headroom_inodes =
            pl_min(pl_report_free_inodes(filesystem) - pl_report_margin_inodes(filesystem),
                   filesystem->headroom_inodes),
    };
}

static struct pl_fit_disks measured_disks(const struct pl_report *report)
{
    const struct pl_report_filesystem *nodefs = pl_report_filesystem(report, PL_ROLE_NODEFS);
    const struct pl_report_filesystem *imagefs = pl_report_filesystem(report, PL_ROLE_IMAGEFS);
    if (!imagefs || imagefs == nodefs)
        return (struct pl_fit_disks){ 1, { measured_disk(nodefs, BOTH_ROLES) } };
    return (struct pl_fit_disks){
        2, { measured_disk(nodefs, PL_ROLE_NODEFS), measured_disk(imagefs, PL_ROLE_IMAGEFS) }
    };
}

static struct pl_fit_disk empty_disk(pl_amount size, unsigned roles)
{
    int64_t bytes = pl_amount_clamp(size);
    return (struct pl_fit_disk){ .roles = roles, .size_bytes = bytes, .free_bytes = bytes };
}

/* Only a node with an image disk ever published the old overlay resource. */
static struct pl_fit_disks allocatable_disks(const struct pl_fit_node_facts *facts,
                                             const struct pl_table *names)
{
    pl_amount overlay = pl_fit_scalar(&facts->allocatable, pl_table_get(names, PL_OLD_OVERLAY));
    pl_amount scratch = pl_fit_scalar(&facts->allocatable, pl_table_get(names, PL_OLD_SCRATCH));
    if (!facts->has_storage && !scratch)
        return (struct pl_fit_disks){ 0 };

    pl_amount size = facts->has_storage ? facts->allocatable.storage : scratch;
    if (!overlay)
        return (struct pl_fit_disks){ 1, { empty_disk(size, BOTH_ROLES) } };
    return (struct pl_fit_disks){
        2, { empty_disk(size, PL_ROLE_NODEFS), empty_disk(overlay, PL_ROLE_IMAGEFS) }
    };
}

static void promise(struct pl_fit_disks *disks, const struct pl_fit_pod *pod)
{
    for (struct pl_fit_disk *disk = disks->items; disk < disks->items + disks->count; disk++) {
        int64_t bytes = pl_fit_pod_need(pod, disk->roles) -
                        (disk->roles & PL_ROLE_NODEFS ? pod->ceiling_bytes : 0);
        disk->promised_bytes = pl_add_saturating(disk->promised_bytes, bytes);
        disk->headroom_inodes = pl_add_saturating(disk->headroom_inodes, -PL_FIT_POD_INODES);
    }
}

/* The first disk is the one that holds emptyDirs. */
static void charge_ceilings(struct pl_fit_disks *disks, const struct pl_fit_node *node,
                            const struct pl_report *report)
{
    if (disks->count > 0)
        disks->items[0].ceiling_bytes =
            pl_fit_ceilings_charge(node, report, pl_fit_headroom(&disks->items[0]));
}

static int add_requests(struct pl_fit_totals *totals, const struct pl_fit_pod *pod)
{
    totals->pod_count++;
    totals->requested.cpu += pod->requests.cpu;
    totals->requested.memory += pod->requests.memory;
    totals->requested.storage += pod->requests.storage;
    totals->scored_cpu += pod->scored.cpu;
    totals->scored_memory += pod->scored.memory;
    for (size_t i = 0; i < pod->requests.scalar_count; i++) {
        const struct pl_fit_scalar *scalar = &pod->requests.scalars[i];
        if (pl_fit_add_scalar(&totals->requested, scalar->name, scalar->amount) < 0)
            return -ENOMEM;
    }
    return 0;
}

int pl_fit_totals_refresh(struct pl_fit_node *node, struct pl_fit_catalog *catalog,
                          struct pl_table *names)
{
    struct pl_fit_totals *totals = &node->totals;
    const struct pl_report *report = pl_fit_own_report(node);

    pl_fit_totals_done(totals);
    totals->allocatable = allocatable_disks(&node->facts, names);
    if (report) {
        totals->measured = measured_disks(report);
        totals->observed_ns = report->observed_ns;
        totals->expires_ns = report->expires_ns;
    }
    for (const struct pl_fit_resident *it = node->residents; it; it = it->next) {
        promise(&totals->allocatable, &it->pod);
        if (report && !pl_report_includes_pod(report, it->uid))
            promise(&totals->measured, &it->pod);
        if (add_requests(totals, &it->pod) < 0)
            return -ENOMEM;
    }
    charge_ceilings(&totals->allocatable, node, NULL);
    charge_ceilings(&totals->measured, node, report);
    return pl_fit_count_slots(node, report, catalog, names);
}

void pl_fit_totals_done(struct pl_fit_totals *totals)
{
    free(totals->requested.scalars);
    free(totals->slots);
    free(totals->held);
    *totals = (struct pl_fit_totals){ 0 };
}
