#include "fit/binding.h"

#include "base/array.h"
#include "base/number.h"
#include "base/text.h"
#include "fit/capacity.h"
#include "fit/trial.h"
#include "kube/selector.h"

/* ---- Free volumes ---- */

static bool would_do(const struct pl_fit_entry *volume, const char *key,
                     const struct pl_fit_entry *claim)
{
    const pl_json *offered = pl_json_at(volume->object, "spec");
    const pl_json *wanted = pl_json_at(claim->object, "spec");
    const pl_json *reference = pl_json_at(offered, "claimRef");
    const pl_json *selector = pl_json_at(wanted, "selector");

    if (volume->bytes < claim->bytes ||
        !pl_text_equal(pl_json_string_or(offered, "volumeMode", "Filesystem"),
                       pl_json_string_or(wanted, "volumeMode", "Filesystem")))
        return false;
    if (reference)
        return pl_fit_claim_key_is(key, reference);
    PL_JSON_FOREACH (mode, pl_json_at(wanted, "accessModes"))
        if (!pl_values_include(pl_json_at(offered, "accessModes"), pl_json_string(mode, "")))
            return false;
    return pl_text_equal(volume->class_name ?: "", claim->class_name ?: "") &&
           (!selector ||
            pl_selector_matches(selector, pl_json_at(volume->object, "metadata.labels")));
}

static int smaller_volume_first(const void *a, const void *b)
{
    const struct pl_fit_entry *const *left = a, *const *right = b;
    return ((*left)->bytes > (*right)->bytes) - ((*left)->bytes < (*right)->bytes);
}

static int find_candidates(const struct pl_fit_catalog *catalog, struct pl_fit_claim *claim)
{
    for (const struct pl_fit_entry *volume = catalog->free_volumes; volume; volume = volume->next) {
        if (!would_do(volume, claim->key, claim->claim))
            continue;
        const struct pl_fit_entry **slot = PL_APPEND(claim->candidates, claim->candidate_count);
        if (!slot)
            return -ENOMEM;
        *slot = volume;
    }
    if (claim->candidates)
        qsort(claim->candidates, claim->candidate_count, sizeof(void *), smaller_volume_first);
    return 0;
}

bool pl_fit_has_free_volume(struct pl_fit_catalog *catalog, const char *key,
                            const struct pl_fit_entry *claim, bool reserved_only)
{
    for (const struct pl_fit_entry *volume = catalog->free_volumes; volume; volume = volume->next)
        if ((!reserved_only || pl_json_at(volume->object, "spec.claimRef")) &&
            would_do(volume, key, claim))
            return true;
    return false;
}

/* ---- A pod's claims ---- */

static int smaller_claim_first(const void *a, const void *b)
{
    const struct pl_fit_claim *left = a, *right = b;
    return (left->claim->bytes > right->claim->bytes) - (left->claim->bytes < right->claim->bytes)
               ?: strcmp(left->key, right->key);
}

static int add_claim(struct pl_fit_catalog *catalog, const char *key, struct pl_fit_claims *claims)
{
    struct pl_fit_claim claim = { .key = key,
                                  .claim = pl_fit_catalog_get(catalog, PL_FIT_CLAIMS, key, 0) };
    if (!claim.claim)
        return 0;
    if (claim.claim->bound)
        claim.volume = pl_fit_catalog_get(catalog, PL_FIT_VOLUMES, claim.claim->volume_name, 0);
    else
        claim.class = pl_fit_catalog_get(catalog, PL_FIT_CLASSES, claim.claim->class_name, 0);
    if (!(claim.volume && claim.volume->topology) && !(claim.class && claim.class->waits_for_pod))
        return 0;
    claim.needs_capacity = claim.class && !claim.class->volume.in_tree &&
                           claim.class->volume.driver->publishes_capacity &&
                           claim.claim->bytes > 0 && !claim.claim->volume_name;
    if (catalog->storage_only && !claim.needs_capacity)
        return 0;

    struct pl_fit_claim *slot = PL_APPEND(claims->items, claims->count);
    if (!slot)
        return -ENOMEM;
    *slot = claim;
    return 0;
}

static void drop_repeats(struct pl_fit_claims *claims)
{
    size_t kept = 0;
    qsort(claims->items, claims->count, sizeof(*claims->items), smaller_claim_first);
    for (size_t i = 0; i < claims->count; i++)
        if (kept == 0 || claims->items[kept - 1].claim != claims->items[i].claim)
            claims->items[kept++] = claims->items[i];
    claims->count = kept;
}

int pl_fit_claims_gather(struct pl_fit_catalog *catalog, const struct pl_fit_pod *pod,
                         struct pl_fit_claims *claims)
{
    for (size_t i = 0; i < pod->mount_count; i++)
        if (add_claim(catalog, pod->mounts[i].claim, claims) < 0)
            return -ENOMEM;
    if (claims->count > 0)
        drop_repeats(claims);
    /* A claim that is pinned to a node is being provisioned there. */
    for (size_t i = 0; i < claims->count; i++) {
        struct pl_fit_claim *claim = &claims->items[i];
        if (claim->class && !claim->claim->selected_node && find_candidates(catalog, claim) < 0)
            return -ENOMEM;
    }
    return 0;
}

void pl_fit_claims_done(struct pl_fit_claims *claims)
{
    for (size_t i = 0; i < claims->count; i++)
        free(claims->items[i].candidates);
    free(claims->items);
    *claims = (struct pl_fit_claims){ 0 };
}

/* ---- On one node ---- */

static bool reaches(const struct pl_fit_entry *volume, const struct pl_fit_node *node)
{
    return pl_node_selector_matches(volume->topology, node->name, node->facts.labels);
}

static bool is_chosen(const struct pl_fit_entry *volume, const struct pl_fit_claim *first,
                      const struct pl_fit_claim *end)
{
    for (const struct pl_fit_claim *claim = first; claim < end; claim++)
        if (claim->chosen == volume)
            return true;
    return false;
}

static void choose_volumes(const struct pl_fit_claims *claims, const struct pl_fit_node *node)
{
    for (struct pl_fit_claim *claim = claims->items; claim < claims->items + claims->count;
         claim++) {
        claim->chosen = NULL;
        for (size_t i = 0; !claim->chosen && i < claim->candidate_count; i++)
            if (reaches(claim->candidates[i], node) &&
                !is_chosen(claim->candidates[i], claims->items, claim))
                claim->chosen = claim->candidates[i];
    }
}

static void check_bound_claims(struct pl_fit_trial *trial)
{
    const struct pl_fit_claims *claims = &trial->demand->claims;
    for (size_t i = 0; i < claims->count; i++) {
        if (claims->items[i].volume && !reaches(claims->items[i].volume, trial->node)) {
            pl_fit_refuse_outright(trial, PL_FIT_VOLUME_AFFINITY,
                                   claims->items[i].claim->volume_name);
            return;
        }
    }
}

static bool could_make(const struct pl_fit_capacity *capacity, const struct pl_fit_claim *claim)
{
    return pl_text_equal(capacity->class_name, claim->claim->class_name) &&
           claim->claim->bytes <= capacity->max_volume_bytes;
}

static bool has_capacity_for(const struct pl_fit_node *node, const struct pl_fit_claim *claim)
{
    for (size_t i = 0; i < node->capacity_count; i++)
        if (could_make(node->capacities[i], claim))
            return true;
    return !claim->needs_capacity;
}

/* As in the scheduler, the first claim that cannot be provisioned decides. */
static void check_unbound_claims(struct pl_fit_trial *trial)
{
    const struct pl_fit_claims *claims = &trial->demand->claims;
    choose_volumes(claims, trial->node);
    for (size_t i = 0; i < claims->count; i++) {
        const struct pl_fit_claim *claim = &claims->items[i];
        if (!claim->class || claim->chosen)
            continue;
        if (!claim->class->provisions ||
            !pl_topology_allows(claim->class->topology, trial->node->facts.labels)) {
            pl_fit_refuse_outright(trial, PL_FIT_NO_VOLUME, pl_fit_claim_name(claim->key));
            return;
        }
        if (!has_capacity_for(trial->node, claim)) {
            pl_fit_refuse_outright(trial, PL_FIT_VOLUME_SIZE, pl_fit_claim_name(claim->key));
            return;
        }
    }
}

void pl_fit_check_binding(struct pl_fit_trial *trial)
{
    const char *selected = trial->demand->selected_node;
    check_bound_claims(trial);
    if (selected && strcmp(selected, trial->node->name) != 0)
        pl_fit_refuse_outright(trial, PL_FIT_PINNED_ELSEWHERE, selected);
    else if (trial->demand->claims.count > 0)
        check_unbound_claims(trial);
    if (trial->demand->volume_is_gone)
        pl_fit_refuse_outright(trial, PL_FIT_VOLUME_GONE, NULL);
}

/* ---- All of the claims together ---- */

static pl_amount room_in(const struct pl_fit_capacity *capacity, const struct pl_fit_claim *claim)
{
    return (pl_amount)capacity->bytes - capacity->reserved_bytes - claim->assumed_bytes;
}

static struct pl_fit_capacity *best_for(const struct pl_fit_node *node,
                                        const struct pl_fit_claim *claim)
{
    struct pl_fit_capacity *best = NULL;
    for (size_t i = 0; i < node->capacity_count; i++) {
        struct pl_fit_capacity *it = node->capacities[i];
        if (could_make(it, claim) && (!best || room_in(it, claim) - it->trial_bytes >
                                                   room_in(best, claim) - best->trial_bytes))
            best = it;
    }
    return best;
}

/* The largest claim goes first, each to the capacity with the most room. One that is pinned to a
 * node has been charged there already. */
void pl_fit_check_capacity(struct pl_fit_trial *trial)
{
    const struct pl_fit_claims *claims = &trial->demand->claims;
    const struct pl_fit_node *node = trial->node;
    choose_volumes(claims, node);
    for (size_t i = 0; i < node->capacity_count; i++)
        node->capacities[i]->trial_bytes = 0;

    for (size_t i = claims->count; i-- > 0;) {
        const struct pl_fit_claim *claim = &claims->items[i];
        const struct pl_fit_provision *own = claim->provision;
        if (!claim->needs_capacity || claim->chosen || (own && own->node_name))
            continue;
        struct pl_fit_capacity *capacity = best_for(node, claim);
        pl_amount needed = (pl_amount)claim->claim->bytes + (capacity ? capacity->trial_bytes : 0);
        pl_amount left = capacity ? room_in(capacity, claim) : 0;
        pl_amount total = capacity ? capacity->bytes : 0;
        if (!capacity || needed > left) {
            pl_fit_refuse(trial, (struct pl_fit_finding){ .cause = PL_FIT_CAPACITY,
                                                          .unresolvable = true,
                                                          .subject = claim->claim->class_name,
                                                          .needed = needed,
                                                          .left = left,
                                                          .total = total });
            return;
        }
        capacity->trial_bytes = pl_amount_clamp(needed);
    }
}
