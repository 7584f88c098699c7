#include "fit/slots.h"

#include "base/array.h"
#include "base/number.h"

static int hold(struct pl_fit_node *node, struct pl_fit_volume volume, unsigned witnesses)
{
    if (!pl_fit_takes_slot(node, &volume))
        return 0;
    struct pl_fit_held *held = PL_APPEND(node->totals.held, node->totals.held_count);
    if (!held)
        return -ENOMEM;
    *held = (struct pl_fit_held){ volume, witnesses };
    return 0;
}

static int hold_mounts(struct pl_fit_node *node, struct pl_fit_catalog *catalog)
{
    pl_fit_readers reader = pl_fit_reader(node->index);
    for (const struct pl_fit_resident *it = node->residents; it; it = it->next) {
        for (size_t i = 0; i < it->pod.mount_count; i++) {
            struct pl_fit_volume volume =
                pl_fit_catalog_resolve(catalog, &it->pod.mounts[i], reader);
            if (hold(node, volume, PL_FIT_BY_POD) < 0)
                return -ENOMEM;
        }
    }
    return 0;
}

/* Whatever its state: a volume that is still detaching has not given its slot back. */
static int hold_attachments(struct pl_fit_node *node, struct pl_fit_catalog *catalog)
{
    for (const struct pl_fit_attachment *it = node->attachments; it; it = it->next) {
        const struct pl_fit_entry *entry = pl_fit_catalog_get(
            catalog, PL_FIT_VOLUMES, it->volume_name, pl_fit_reader(node->index));
        struct pl_fit_volume volume = entry ? entry->volume : it->volume;
        if (!volume.driver)
            continue;
        volume.driver = it->attacher;
        bool seen_upstream = entry && !volume.in_tree;
        unsigned witness = seen_upstream ? PL_FIT_BY_ATTACHMENT : PL_FIT_BY_IN_TREE_ATTACHMENT;
        if (hold(node, volume, witness | (it->attached ? PL_FIT_AS_ATTACHED : 0)) < 0)
            return -ENOMEM;
    }
    return 0;
}

static struct pl_fit_slots *find_slots(const struct pl_fit_totals *totals,
                                       const struct pl_fit_name *driver)
{
    for (size_t i = 0; i < totals->slots_count; i++)
        if (totals->slots[i].driver == driver)
            return &totals->slots[i];
    return NULL;
}

static struct pl_fit_slots *add_slots(struct pl_fit_totals *totals,
                                      const struct pl_fit_name *driver, int64_t limit)
{
    struct pl_fit_slots *slots = PL_APPEND(totals->slots, totals->slots_count);
    if (slots) {
        slots->driver = driver;
        slots->upstream.limit = limit == PL_REPORT_UNKNOWN ? PL_UNLIMITED : limit;
        slots->api.limit = slots->measured.limit = limit;
    }
    return slots;
}

/* A driver that is restarting keeps the limit that it had, if that was a number. */
static int64_t reported_limit(const struct pl_report_driver *driver)
{
    return !driver->registered && driver->limit == PL_UNLIMITED ? PL_REPORT_UNKNOWN : driver->limit;
}

static int64_t lower_known_limit(int64_t a, int64_t b)
{
    return a == PL_REPORT_UNKNOWN || b == PL_REPORT_UNKNOWN ? pl_max(a, b) : pl_min(a, b);
}

static int add_reported_driver(struct pl_fit_node *node, const struct pl_report_driver *reported,
                               const struct pl_fit_name *driver)
{
    if (!driver)
        return -ENOMEM;
    struct pl_fit_slots *slots =
        find_slots(&node->totals, driver) ?: add_slots(&node->totals, driver, PL_REPORT_UNKNOWN);
    if (!slots)
        return -ENOMEM;

    int64_t unlisted = pl_max(0, reported->used_slots - (int64_t)reported->volume_count);
    slots->measured.used = pl_min(pl_add_saturating(unlisted, reported->reserved_slots), INT32_MAX);
    slots->measured.limit = lower_known_limit(slots->api.limit, reported_limit(reported));
    slots->limit_seen_ns = slots->api.limit == PL_REPORT_UNKNOWN ? reported->limit_last_seen_ns : 0;
    slots->refused_ns = reported->attach_refused_ns;
    for (size_t i = 0; i < reported->volume_count; i++) {
        struct pl_fit_volume volume = { .driver = driver, .handle = reported->volumes[i].handle };
        bool attached = reported->volumes[i].state != PL_VOLUME_ATTACHING;
        if (volume.handle &&
            hold(node, volume, PL_FIT_BY_REPORT | (attached ? PL_FIT_AS_ATTACHED : 0)) < 0)
            return -ENOMEM;
    }
    return 0;
}

static void merge_witnesses(struct pl_fit_totals *totals)
{
    if (totals->held_count == 0)
        return;
    qsort(totals->held, totals->held_count, sizeof(*totals->held), pl_fit_volume_compare);
    struct pl_fit_held *last = totals->held;
    for (size_t i = 1; i < totals->held_count; i++) {
        if (pl_fit_volume_compare(last, &totals->held[i]) == 0)
            last->witnesses |= totals->held[i].witnesses;
        else
            *++last = totals->held[i];
    }
    totals->held_count = (size_t)(last - totals->held) + 1;
}

static void count_held(struct pl_fit_totals *totals)
{
    for (size_t i = 0; i < totals->held_count; i++) {
        const struct pl_fit_held *held = &totals->held[i];
        struct pl_fit_slots *slots = find_slots(totals, held->volume.driver);
        if (!slots)
            continue;
        slots->upstream.used += (held->witnesses & (PL_FIT_BY_POD | PL_FIT_BY_ATTACHMENT)) != 0;
        slots->api.used += (held->witnesses & PL_FIT_BY_API) != 0;
        slots->measured.used++;
    }
}

int pl_fit_count_slots(struct pl_fit_node *node, const struct pl_report *report,
                       struct pl_fit_catalog *catalog, struct pl_table *names)
{
    for (size_t i = 0; i < node->csi.limit_count; i++)
        if (!add_slots(&node->totals, node->csi.limits[i].driver, node->csi.limits[i].count))
            return -ENOMEM;
    for (size_t i = 0; report && i < report->driver_count; i++) {
        const struct pl_report_driver *driver = &report->drivers[i];
        if (add_reported_driver(node, driver, pl_fit_driver_name(names, driver->name)) < 0)
            return -ENOMEM;
    }
    for (size_t i = 0; i < node->refusal_count; i++) {
        struct pl_fit_slots *slots = find_slots(&node->totals, node->refusals[i].driver);
        if (slots)
            slots->refused_ns = pl_max(slots->refused_ns, node->refusals[i].refused_ns);
    }
    if (hold_mounts(node, catalog) < 0 || hold_attachments(node, catalog) < 0)
        return -ENOMEM;
    merge_witnesses(&node->totals);
    count_held(&node->totals);
    return 0;
}

int pl_fit_note_attach_refusal(struct pl_fit_node *node, const struct pl_fit_name *driver,
                               int64_t refused_ns)
{
    for (size_t i = 0; i < node->refusal_count; i++) {
        struct pl_fit_attach_refusal *known = &node->refusals[i];
        if (known->driver == driver) {
            known->refused_ns = refused_ns ? pl_max(known->refused_ns, refused_ns) : 0;
            return 0;
        }
    }
    if (!refused_ns)
        return 0;
    struct pl_fit_attach_refusal *refusal = PL_APPEND(node->refusals, node->refusal_count);
    if (!refusal)
        return -ENOMEM;
    *refusal = (struct pl_fit_attach_refusal){ driver, refused_ns };
    return 0;
}

bool pl_fit_expire_attach_refusals(struct pl_fit_node *node, int64_t now_ns)
{
    bool expired = false;
    for (size_t i = 0; i < node->refusal_count; i++) {
        int64_t *refused_ns = &node->refusals[i].refused_ns;
        if (*refused_ns && !pl_attach_refusal_holds(*refused_ns, now_ns)) {
            *refused_ns = 0;
            expired = true;
        }
    }
    return expired;
}

const struct pl_fit_slots *pl_fit_slots_of(const struct pl_fit_node *node,
                                           const struct pl_fit_name *driver)
{
    return find_slots(&node->totals, driver);
}

unsigned pl_fit_witnesses(const struct pl_fit_node *node, const struct pl_fit_volume *volume)
{
    const struct pl_fit_totals *totals = &node->totals;
    if (totals->held_count == 0)
        return 0;
    const struct pl_fit_held *held =
        bsearch(volume, totals->held, totals->held_count, sizeof(*held), pl_fit_volume_compare);
    return held ? held->witnesses : 0;
}
