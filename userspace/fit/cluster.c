#include "fit/cluster.h"

#include <utlist.h>

#include "base/array.h"
#include "fit/capacity.h"
#include "fit/ceiling.h"
#include "fit/history.h"
#include "fit/slots.h"
#include "fit/totals.h"

/* A review walks every pod, and evidence moves slowly. */
#define REVIEW_INTERVAL_NS (5 * PL_SECOND)

static void node_free(void *value)
{
    struct pl_fit_node *node = value;
    pl_fit_node_facts_done(&node->facts);
    pl_fit_totals_done(&node->totals);
    pl_report_free(node->report);
    free(node->csi.limits);
    free(node->capacities);
    free(node->refusals);
    free(node);
}

static void resident_free(void *value)
{
    struct pl_fit_resident *resident = value;
    pl_fit_pod_done(&resident->pod);
    free(resident->nominated_node);
    free(resident);
}

void pl_fit_attachment_free(void *attachment)
{
    struct pl_fit_attachment *it = attachment;
    free(it->volume_name);
    free(it->volume.handle);
    free(it);
}

void pl_fit_cluster_done(struct pl_fit_cluster *cluster)
{
    pl_table_clear(&cluster->ledger, NULL);
    pl_table_clear(&cluster->residents, resident_free);
    pl_table_clear(&cluster->attachments, pl_fit_attachment_free);
    pl_table_clear(&cluster->nodes, node_free);
    pl_table_clear(&cluster->histories, pl_fit_history_free);
    pl_fit_capacity_done(cluster);
    pl_fit_catalog_done(&cluster->catalog);
    pl_table_clear(&cluster->names, free);
    free(cluster->places);
    *cluster = (struct pl_fit_cluster){ 0 };
}

void pl_fit_cluster_touch(struct pl_fit_cluster *cluster, const struct pl_fit_node *node)
{
    if (!node)
        return;
    cluster->places[node->index].changed_at = cluster->version + 1;
    cluster->unsettled = true;
}

static struct pl_fit_place *vacant_place(struct pl_fit_cluster *cluster)
{
    if (pl_table_count(&cluster->nodes) == cluster->place_count)
        return PL_APPEND(cluster->places, cluster->place_count);
    struct pl_fit_place *place = cluster->places;
    while (place->node)
        place++;
    return place;
}

static struct pl_fit_node *add_node(struct pl_fit_cluster *cluster, const char *name)
{
    struct pl_fit_place *place = vacant_place(cluster);
    PL_AUTO(pl_freep) struct pl_fit_node *node = place ? calloc(1, sizeof(*node)) : NULL;
    if (!node)
        return NULL;
    node->name = pl_table_add(&cluster->nodes, name, node);
    if (!node->name)
        return NULL;
    node->index = (size_t)(place - cluster->places);
    place->node = node;
    return PL_MOVE(node);
}

struct pl_fit_node *pl_fit_cluster_edit_node(struct pl_fit_cluster *cluster, const char *name)
{
    struct pl_fit_node *node = pl_table_get(&cluster->nodes, name) ?: add_node(cluster, name);
    pl_fit_cluster_touch(cluster, node);
    return node;
}

struct pl_fit_node *pl_fit_cluster_node(const struct pl_fit_cluster *cluster, const char *name)
{
    struct pl_fit_node *node = pl_table_get(&cluster->nodes, name);
    return node && node->exists ? node : NULL;
}

const char *pl_fit_cluster_absent_node(const struct pl_fit_cluster *cluster)
{
    for (size_t i = 0; i < cluster->place_count; i++) {
        const struct pl_fit_node *node = cluster->places[i].node;
        if (node && !node->exists && node->residents)
            return node->name;
    }
    return NULL;
}

struct pl_fit_resident *pl_fit_cluster_resident(struct pl_fit_cluster *cluster, const char *uid)
{
    struct pl_fit_resident *known = pl_table_get(&cluster->residents, uid);
    if (known)
        return known;

    PL_AUTO(pl_freep) struct pl_fit_resident *resident = calloc(1, sizeof(*resident));
    if (!resident)
        return NULL;
    resident->uid = pl_table_add(&cluster->residents, uid, resident);
    return resident->uid ? PL_MOVE(resident) : NULL;
}

void pl_fit_cluster_move(struct pl_fit_cluster *cluster, struct pl_fit_resident *resident,
                         struct pl_fit_node *node)
{
    pl_fit_cluster_touch(cluster, resident->node);
    pl_fit_cluster_touch(cluster, node);
    if (resident->node)
        DL_DELETE(resident->node->residents, resident);
    if (node)
        DL_APPEND(node->residents, resident);
    resident->node = node;
}

void pl_fit_cluster_forget(struct pl_fit_cluster *cluster, const char *uid)
{
    pl_table_remove(&cluster->ledger, uid);
    struct pl_fit_resident *resident = pl_table_remove(&cluster->residents, uid);
    if (!resident)
        return;
    pl_fit_cluster_move(cluster, resident, NULL);
    resident_free(resident);
}

int pl_fit_cluster_review(struct pl_fit_cluster *cluster, int64_t now_ns)
{
    if (now_ns < cluster->next_review_ns && now_ns >= cluster->next_review_ns - REVIEW_INTERVAL_NS)
        return 0;
    cluster->next_review_ns = now_ns + REVIEW_INTERVAL_NS;
    for (size_t i = 0; i < cluster->place_count; i++) {
        struct pl_fit_node *node = cluster->places[i].node;
        if (node && pl_fit_expire_attach_refusals(node, now_ns))
            pl_fit_cluster_touch(cluster, node);
    }
    return pl_fit_ceilings_review(cluster, now_ns);
}

static int settle_place(struct pl_fit_cluster *cluster, struct pl_fit_place *place)
{
    struct pl_fit_node *node = place->node;
    if (node->exists || node->report || node->csi.limits || node->csi.opted_in || node->residents ||
        node->attachments)
        return pl_fit_totals_refresh(node, &cluster->catalog, &cluster->names);
    node_free(pl_table_remove(&cluster->nodes, node->name));
    place->node = NULL;
    return 0;
}

int pl_fit_cluster_settle(struct pl_fit_cluster *cluster)
{
    if (!cluster->unsettled && !cluster->catalog.outdated)
        return 0;
    for (size_t i = 0; i < cluster->place_count; i++) {
        struct pl_fit_place *place = &cluster->places[i];
        if (cluster->catalog.outdated & pl_fit_reader(i))
            place->changed_at = cluster->version + 1;
        if (place->node && place->changed_at > cluster->version && settle_place(cluster, place) < 0)
            return -ENOMEM;
    }
    if (cluster->capacity_changed_at > cluster->version)
        pl_fit_capacity_settle(cluster);
    cluster->version++;
    cluster->unsettled = false;
    cluster->catalog.outdated = 0;
    return 0;
}
