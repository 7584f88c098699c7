#include "fit/capacity.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/number.h"
#include "base/text.h"
#include "kube/selector.h"

/* The scheduler pins a claim within moments of the filter, unless it has given the pod up. */
#define ASSUMED_TTL_NS (30 * PL_SECOND)
/* Provisioners publish once a minute at the least. A thin pool's figure never falls. */
#define BOUND_TTL_NS (90 * PL_SECOND)

static void capacity_free(void *value)
{
    struct pl_fit_capacity *capacity = value;
    if (!capacity)
        return;
    free(capacity->class_name);
    pl_json_free(capacity->topology);
    free(capacity);
}
PL_DEFINE_CLEANUP(struct pl_fit_capacity *, capacity_free)

static void provision_free(void *value)
{
    struct pl_fit_provision *provision = value;
    if (!provision)
        return;
    free(provision->class_name);
    free(provision->node_name);
    free(provision);
}
PL_DEFINE_CLEANUP(struct pl_fit_provision *, provision_free)

void pl_fit_capacity_done(struct pl_fit_cluster *cluster)
{
    pl_table_clear(&cluster->capacities, capacity_free);
    pl_table_clear(&cluster->provisions, provision_free);
}

static void touch(struct pl_fit_cluster *cluster)
{
    cluster->capacity_changed_at = cluster->version + 1;
    cluster->unsettled = true;
}

/* ---- Which capacities reach which nodes ---- */

static int connect_if_reached(struct pl_fit_node *node, struct pl_fit_capacity *capacity)
{
    if (!node || !node->exists ||
        !pl_label_filter_covers(&node->facts.label_filter, &capacity->topology_filter) ||
        !pl_selector_matches(capacity->topology, node->facts.labels))
        return 0;
    struct pl_fit_capacity **slot = PL_APPEND(node->capacities, node->capacity_count);
    if (!slot)
        return -ENOMEM;
    *slot = capacity;
    return 0;
}

static void disconnect(struct pl_fit_node *node, const struct pl_fit_capacity *capacity)
{
    for (size_t i = 0; node && i < node->capacity_count; i++)
        if (node->capacities[i] == capacity)
            node->capacities[i] = node->capacities[--node->capacity_count];
}

struct match {
    struct pl_fit_node *node;
    int result;
};

static void match_one(void *capacity, void *context)
{
    struct match *match = context;
    match->result = match->result ?: connect_if_reached(match->node, capacity);
}

int pl_fit_capacity_match(struct pl_fit_cluster *cluster, struct pl_fit_node *node)
{
    struct match match = { .node = node };
    node->capacity_count = 0;
    pl_table_visit(&cluster->capacities, match_one, &match);
    touch(cluster);
    return match.result;
}

/* ---- Charging provisions ---- */

static struct pl_fit_capacity *roomiest(const struct pl_fit_node *node, const char *class_name)
{
    struct pl_fit_capacity *best = NULL;
    for (size_t i = 0; node && i < node->capacity_count; i++) {
        struct pl_fit_capacity *it = node->capacities[i];
        if (pl_text_equal(it->class_name, class_name) &&
            (!best || it->bytes - it->reserved_bytes > best->bytes - best->reserved_bytes))
            best = it;
    }
    return best;
}

static void clear_reserved(void *capacity, void *context)
{
    (void)context;
    ((struct pl_fit_capacity *)capacity)->reserved_bytes = 0;
}

static void charge(void *value, void *cluster)
{
    struct pl_fit_provision *provision = value;
    const struct pl_fit_node *node = pl_fit_cluster_node(cluster, provision->node_name);
    struct pl_fit_capacity *capacity =
        provision->published ? NULL : roomiest(node, provision->class_name);
    provision->capacity = capacity;
    if (capacity)
        capacity->reserved_bytes = pl_add_saturating(capacity->reserved_bytes, provision->bytes);
}

void pl_fit_capacity_settle(struct pl_fit_cluster *cluster)
{
    pl_table_visit(&cluster->capacities, clear_reserved, NULL);
    pl_table_visit(&cluster->provisions, charge, cluster);
}

struct fall {
    const struct pl_fit_capacity *capacity;
    int64_t bytes;
    bool bound;
};

static void publish(void *value, void *context)
{
    struct pl_fit_provision *provision = value;
    struct fall *fall = context;
    if (provision->capacity != fall->capacity || provision->bound != fall->bound ||
        provision->bytes > fall->bytes)
        return;
    provision->published = true;
    fall->bytes -= provision->bytes;
}

/* The fall is put down to bound claims first, and then to the oldest. */
static void account_for_fall(struct pl_fit_cluster *cluster, const struct pl_fit_capacity *capacity,
                             int64_t bytes)
{
    struct fall fall = { capacity, bytes, true };
    if (bytes <= 0 || pl_table_count(&cluster->provisions) == 0)
        return;
    pl_fit_capacity_settle(cluster);
    pl_table_visit(&cluster->provisions, publish, &fall);
    fall.bound = false;
    pl_table_visit(&cluster->provisions, publish, &fall);
}

/* ---- CSIStorageCapacity objects ---- */

static int read_bytes(const pl_json *object, const char *field, int64_t *bytes,
                      struct pl_error *error)
{
    pl_amount milli;
    int r = pl_resource_read(object, field, &milli, error);
    if (r > 0)
        *bytes = pl_amount_clamp(pl_resource_round(field, milli));
    return r < 0 ? pl_fail(error, r, "%s", error->text + strlen(".")) : 0;
}

static int read_capacity(const pl_json *object, struct pl_fit_capacity *capacity,
                         struct pl_error *error)
{
    capacity->topology_filter = pl_label_filter_of(pl_json_at(object, "nodeTopology.matchLabels"));
    capacity->bytes = PL_UNLIMITED;
    int r = read_bytes(object, "capacity", &capacity->bytes, error);
    capacity->max_volume_bytes = pl_json_at(object, "capacity") ? capacity->bytes : -1;
    return r ?: read_bytes(object, "maximumVolumeSize", &capacity->max_volume_bytes, error)
             ?: pl_text_assign(&capacity->class_name, pl_json_string_or(object, "storageClassName", ""))
             ?: pl_json_copy_at(object, "nodeTopology", &capacity->topology);
}

void pl_fit_capacity_remove(struct pl_fit_cluster *cluster, const struct pl_fit_key *key)
{
    struct pl_fit_capacity *capacity = pl_table_remove(&cluster->capacities, key->uid);
    for (size_t i = 0; capacity && i < cluster->place_count; i++)
        disconnect(cluster->places[i].node, capacity);
    capacity_free(capacity);
    touch(cluster);
}

static int add_capacity(struct pl_fit_cluster *cluster, const struct pl_fit_key *key,
                        struct pl_fit_capacity *capacity)
{
    if (!pl_table_add(&cluster->capacities, key->uid, capacity)) {
        capacity_free(capacity);
        return -ENOMEM;
    }
    for (size_t i = 0; i < cluster->place_count; i++) {
        if (connect_if_reached(cluster->places[i].node, capacity) < 0) {
            pl_fit_capacity_remove(cluster, key);
            return -ENOMEM;
        }
    }
    return 0;
}

/* The API server lets only the figures change. */
int pl_fit_capacity_put(struct pl_fit_cluster *cluster, const struct pl_fit_key *key,
                        const pl_json *object, struct pl_error *error)
{
    struct pl_fit_capacity *known = pl_table_get(&cluster->capacities, key->uid);
    PL_AUTO(capacity_freep) struct pl_fit_capacity *capacity = calloc(1, sizeof(*capacity));
    int r = capacity ? read_capacity(object, capacity, error) : -ENOMEM;
    if (r < 0)
        return r;
    touch(cluster);
    if (!known)
        return add_capacity(cluster, key, PL_MOVE(capacity));
    account_for_fall(cluster, known, known->bytes - capacity->bytes);
    known->bytes = capacity->bytes;
    known->max_volume_bytes = capacity->max_volume_bytes;
    return 0;
}

/* ---- Provisions ---- */

static void drop(struct pl_fit_cluster *cluster, const char *key)
{
    provision_free(pl_table_remove(&cluster->provisions, key));
    touch(cluster);
}

static int begin(struct pl_fit_cluster *cluster, const char *key, const struct pl_fit_entry *claim,
                 int64_t until_ns)
{
    PL_AUTO(provision_freep) struct pl_fit_provision *provision = calloc(1, sizeof(*provision));
    if (!provision || pl_text_assign(&provision->class_name, claim->class_name) < 0 ||
        pl_text_assign(&provision->node_name, claim->selected_node) < 0)
        return -ENOMEM;
    provision->bytes = claim->bytes;
    provision->until_ns = until_ns;
    drop(cluster, key);
    provision->key = pl_table_add(&cluster->provisions, key, provision);
    if (!provision->key)
        return -ENOMEM;
    provision = NULL;
    return 0;
}

int pl_fit_capacity_follow(struct pl_fit_cluster *cluster, const char *claim_key)
{
    const struct pl_fit_entry *claim =
        pl_fit_catalog_get(&cluster->catalog, PL_FIT_CLAIMS, claim_key, 0);
    struct pl_fit_provision *provision = pl_table_get(&cluster->provisions, claim_key);
    bool was_pinned = provision && provision->node_name;

    if (claim && !claim->volume_name && claim->selected_node)
        return was_pinned && pl_text_equal(provision->node_name, claim->selected_node)
                   ? 0
                   : begin(cluster, claim_key, claim, 0);
    if (claim && claim->volume_name && was_pinned)
        provision->bound = true;
    else if (provision && (was_pinned || !claim || claim->volume_name))
        drop(cluster, claim_key);
    return 0;
}

int pl_fit_capacity_assume(struct pl_fit_cluster *cluster, const struct pl_fit_claims *claims,
                           int64_t now_ns)
{
    for (size_t i = 0; i < claims->count; i++) {
        const struct pl_fit_claim *it = &claims->items[i];
        if (it->needs_capacity && !it->claim->selected_node &&
            begin(cluster, it->key, it->claim, now_ns + ASSUMED_TTL_NS) < 0)
            return -ENOMEM;
    }
    return 0;
}

struct sweep {
    struct pl_fit_cluster *cluster;
    int64_t now_ns;
};

static void expire(void *value, void *context)
{
    struct pl_fit_provision *provision = value;
    const struct sweep *sweep = context;
    if (provision->bound && !provision->until_ns)
        provision->until_ns = sweep->now_ns + BOUND_TTL_NS;
    if (provision->until_ns && provision->until_ns <= sweep->now_ns)
        drop(sweep->cluster, provision->key);
}

void pl_fit_capacity_expire(struct pl_fit_cluster *cluster, int64_t now_ns)
{
    pl_table_visit(&cluster->provisions, expire, &(struct sweep){ cluster, now_ns });
}

static void add_if_rival(void *value, void *context)
{
    const struct pl_fit_provision *provision = value;
    struct pl_fit_claims *claims = context;
    if (provision->node_name)
        return;
    for (size_t i = 0; i < claims->count; i++)
        if (claims->items[i].provision == provision)
            return;
    for (struct pl_fit_claim *it = claims->items; it < claims->items + claims->count; it++)
        if (pl_text_equal(it->claim->class_name, provision->class_name))
            it->assumed_bytes = pl_add_saturating(it->assumed_bytes, provision->bytes);
}

void pl_fit_capacity_describe(struct pl_fit_cluster *cluster, struct pl_fit_claims *claims)
{
    if (claims->count == 0)
        return;
    for (struct pl_fit_claim *it = claims->items; it < claims->items + claims->count; it++) {
        it->provision = pl_table_get(&cluster->provisions, it->key);
        it->needs_capacity &= !cluster->capacity_is_unknown;
    }
    pl_table_visit(&cluster->provisions, add_if_rival, claims);
}
