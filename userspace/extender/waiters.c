#include "extender/waiters.h"

#include <string.h>

#include "base/text.h"
#include "fit/ledger.h"

#define WAITERS_MAX 50000
#define WORD_BITS 64
/* How long a pod that the watch has not shown may still turn up. */
#define WATCH_LAG_NS PL_MINUTE
/* A call that brings no new attempt may have been lost, or the pod may now fail the scheduler's own
 * filters and never reach us. So it is repeated, but not for ever. */
#define CALLS 3
#define CALL_INTERVAL_NS (20 * PL_SECOND)

struct pl_waiter {
    const char *uid;
    char *namespace;
    char *name;
    uint64_t *refused_by; /* a bit for each node index */
    size_t word_count;
    uint64_t checked_version;
    int64_t refused_ns;
    int calls_left;
    int64_t next_call_ns;
};

static void waiter_free(void *value)
{
    struct pl_waiter *waiter = value;
    if (!waiter)
        return;
    free(waiter->namespace);
    free(waiter->name);
    free(waiter->refused_by);
    free(waiter);
}
PL_DEFINE_CLEANUP(struct pl_waiter *, waiter_free)

static struct pl_waiter *add_waiter(struct pl_waiters *waiters, const char *uid, const pl_json *pod)
{
    if (!uid || pl_table_count(&waiters->by_uid) >= WAITERS_MAX)
        return NULL;
    PL_AUTO(waiter_freep) struct pl_waiter *waiter = calloc(1, sizeof(*waiter));
    if (!waiter || pl_text_assign(&waiter->namespace, pl_fit_namespace(pod)) < 0 ||
        pl_text_assign(&waiter->name, pl_json_string_or(pod, "metadata.name", "")) < 0)
        return NULL;
    waiter->uid = pl_table_add(&waiters->by_uid, uid, waiter);
    return waiter->uid ? PL_MOVE(waiter) : NULL;
}

static int make_room(struct pl_waiter *waiter, size_t node_count)
{
    size_t count = node_count / WORD_BITS + 1;
    if (count <= waiter->word_count)
        return 0;
    uint64_t *words = reallocarray(waiter->refused_by, count, sizeof(*words));
    if (!words)
        return -ENOMEM;
    memset(words + waiter->word_count, 0, (count - waiter->word_count) * sizeof(*words));
    waiter->refused_by = words;
    waiter->word_count = count;
    return 0;
}

struct pl_waiter *pl_waiters_enrol(struct pl_waiters *waiters, const pl_json *pod,
                                   const struct pl_fit_cluster *cluster, struct pl_moment now)
{
    const char *uid = pl_json_string(pod, "metadata.uid");
    struct pl_waiter *waiter = pl_table_get(&waiters->by_uid, uid);
    if (!waiter) {
        waiter = add_waiter(waiters, uid, pod);
        if (!waiter)
            return NULL;
        waiter->checked_version = cluster->version;
    }
    waiter->refused_ns = now.monotonic_ns;
    waiter->calls_left = 0;
    return make_room(waiter, cluster->place_count) == 0 ? waiter : NULL;
}

static uint64_t bit_of(size_t index)
{
    return UINT64_C(1) << index % WORD_BITS;
}

bool pl_waiter_refused_by(struct pl_waiter *waiter, const struct pl_fit_node *node)
{
    uint64_t *word = &waiter->refused_by[node->index / WORD_BITS];
    bool is_new = !(*word & bit_of(node->index));
    *word |= bit_of(node->index);
    return is_new;
}

void pl_waiter_retry(struct pl_waiter *waiter)
{
    waiter->calls_left = CALLS;
    waiter->next_call_ns = 0;
}

void pl_waiters_remove(struct pl_waiters *waiters, const char *uid)
{
    waiter_free(pl_table_remove(&waiters->by_uid, uid));
}

void pl_waiters_done(struct pl_waiters *waiters)
{
    pl_table_clear(&waiters->by_uid, waiter_free);
}

/* A node that has room is struck off, or it would wake the pod at each change of its own. */
static void look_for_room(struct pl_waiter *waiter, const struct pl_fit_demand *demand,
                          const struct pl_wake_round *round)
{
    uint64_t capacity_changed_at =
        demand->claims.count > 0 ? round->cluster->capacity_changed_at : 0;
    for (size_t word = 0; word < waiter->word_count; word++) {
        for (uint64_t bits = waiter->refused_by[word]; bits; bits &= bits - 1) {
            size_t index = word * WORD_BITS + (size_t)__builtin_ctzll(bits);
            const struct pl_fit_place *place = &round->cluster->places[index];
            bool has_changed = place->changed_at > waiter->checked_version ||
                               capacity_changed_at > waiter->checked_version;
            if (!has_changed || !place->node ||
                pl_fit_check(demand, place->node, round->now.realtime_ns, NULL).cause !=
                    PL_FIT_FITS)
                continue;
            waiter->refused_by[word] &= ~bit_of(index);
            pl_waiter_retry(waiter);
        }
    }
    waiter->checked_version = round->cluster->version;
}

struct visit {
    struct pl_waiters *waiters;
    struct pl_wake_round round;
};

static void visit_waiter(void *value, void *context)
{
    struct pl_waiter *waiter = value;
    struct visit *visit = context;
    struct pl_wake_round *round = &visit->round;
    int64_t now_ns = round->now.monotonic_ns;

    const struct pl_fit_resident *resident = pl_table_get(&round->cluster->residents, waiter->uid);
    if (resident ? pl_fit_is_bound(resident) : now_ns - waiter->refused_ns > WATCH_LAG_NS) {
        pl_waiters_remove(visit->waiters, waiter->uid);
        return;
    }
    if (!resident || resident->known_until_ns || round->budget == 0)
        return;

    PL_AUTO(pl_fit_demand_done) struct pl_fit_demand demand = { 0 };
    if (waiter->checked_version < round->cluster->version &&
        pl_fit_demand_init(round->cluster, &resident->pod, waiter->uid, round->policy, &demand) ==
            0)
        look_for_room(waiter, &demand, round);

    if (waiter->calls_left > 0 && now_ns >= waiter->next_call_ns) {
        waiter->calls_left--;
        waiter->next_call_ns = now_ns + CALL_INTERVAL_NS;
        round->budget--;
        round->wake(&(struct pl_fit_key){ waiter->namespace, waiter->name, waiter->uid },
                    round->context);
    }
}

void pl_waiters_wake(struct pl_waiters *waiters, struct pl_wake_round round)
{
    pl_table_visit(&waiters->by_uid, visit_waiter, &(struct visit){ waiters, round });
}
