#include "enforce/relief.h"

#include "base/clock.h"
#include "base/number.h"
#include "base/text.h"

#define EVICTION_PATIENCE_NS PL_MINUTE
/* Other writers can use up the space as fast as it comes back. */
#define SPACE_PATIENCE_NS PL_MINUTE
/* For the next look, the fresh reads, the requests and the kill, on a node that is busy. */
#define STOPPING_NS (8 * PL_SECOND)
/* Even in haste, a pod must qualify at two further looks. */
#define SHORTEST_VALIDATION_NS (1500 * PL_MILLISECOND)
/* By then an image's removal has begun to free space, so the disk no longer grows. */
#define REMOVAL_NS (10 * PL_SECOND)

static int64_t margin(const struct pl_pressure *pressure)
{
    return pressure->capacity / 100;
}

static __int128 by_horizon(const struct pl_pressure *pressure, int64_t per_second)
{
    return (__int128)per_second * pressure->horizon_ns / PL_SECOND;
}

bool pl_pressure_is_building(const struct pl_pressure *pressure)
{
    return pressure->capacity > 0 && pressure->growth_per_second > 0 &&
           pressure->available - by_horizon(pressure, pressure->growth_per_second) <
               pl_add_saturating(pressure->threshold, margin(pressure));
}

int64_t pl_relief_lasting_growth(const struct pl_pressure *pressure, int64_t per_second,
                                 int64_t room)
{
    if (by_horizon(pressure, per_second) <= room)
        return per_second;
    return pl_min(per_second,
                  (int64_t)((__int128)pl_max(room, 0) * PL_SECOND / pressure->horizon_ns));
}

struct growth {
    int64_t total;
    int64_t fastest;
    int64_t passing;
};

static struct growth growth_of(const struct pl_candidate *pods, size_t count)
{
    struct growth growth = { 0 };
    for (size_t i = 0; i < count; i++) {
        growth.total = pl_add_saturating(growth.total, pl_max(pods[i].growth_per_second, 0));
        growth.fastest = pl_max(growth.fastest, pods[i].growth_per_second);
        growth.passing = pl_add_saturating(growth.passing, pods[i].passing_growth_per_second);
    }
    return growth;
}

/* Evicting it must help: it grows at half the pace of the fastest writer or more, and by the
 * horizon it holds at least the margin. So a bystander goes neither before a hog nor in place of
 * one. */
static bool qualifies(const struct pl_pressure *pressure, const struct pl_candidate *pod,
                      struct growth all)
{
    return pod->evictable && pod->growth_per_second > 0 &&
           (__int128)pod->growth_per_second * 2 >= all.fastest &&
           pod->used + by_horizon(pressure, pod->growth_per_second) >= margin(pressure);
}

/* The kubelet's order. */
static bool goes_before(const struct pl_candidate *a, const struct pl_candidate *b)
{
    if ((a->used > a->request) != (b->used > b->request))
        return a->used > a->request;
    if (a->priority != b->priority)
        return a->priority < b->priority;
    return a->used - a->request > b->used - b->request;
}

const struct pl_candidate *pl_relief_choose(const struct pl_pressure *pressure,
                                            const struct pl_candidate *pods, size_t count,
                                            const char *chosen)
{
    struct growth all = growth_of(pods, count);
    all.fastest = pl_max(all.fastest, pressure->fastest_outside);
    struct pl_pressure lasting = *pressure;
    lasting.growth_per_second -= all.passing;
    if (!pl_pressure_is_building(&lasting) || all.total < lasting.growth_per_second / 2)
        return NULL;

    const struct pl_candidate *first = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!qualifies(pressure, &pods[i], all))
            continue;
        if (pl_text_equal(pods[i].uid, chosen))
            return &pods[i];
        if (!first || goes_before(&pods[i], first))
            first = &pods[i];
    }
    return first;
}

bool pl_relief_is_urgent(const struct pl_pressure *pressure, const struct pl_candidate *pod)
{
    int64_t own = pod->latest_growth_per_second;
    if (pod->passing_growth_per_second > 0)
        own = pl_min(own, pod->growth_per_second);
    int64_t pace = pl_min(pressure->latest_growth_per_second, pl_add_saturating(own, own));

    return pod->used > pod->request && pace > 0 &&
           (__int128)pace * STOPPING_NS / PL_SECOND >=
               (__int128)pressure->available - pressure->threshold;
}

void pl_reclaimable_follow(struct pl_reclaimable *state, int64_t amount, int64_t now_ns)
{
    if (now_ns >= state->counted_until_ns)
        state->before_fall = 0;
    if (amount < state->latest) {
        state->before_fall = state->latest;
        state->counted_until_ns = now_ns + REMOVAL_NS;
    }
    state->latest = amount;
}

int64_t pl_reclaimable_at_most(const struct pl_reclaimable *state, int64_t amount)
{
    return pl_max(amount, pl_max(state->latest, state->before_fall));
}

static struct pl_relief_step go(struct pl_relief_state state, enum pl_relief_phase phase,
                                int64_t deadline_ns, enum pl_relief_effect effect)
{
    return (struct pl_relief_step){ { phase, deadline_ns, state.awaited }, effect };
}

struct pl_relief_step pl_relief_step(struct pl_relief_state state, struct pl_relief_event event,
                                     const struct pl_relief_options *options, int64_t now_ns)
{
    bool due = now_ns >= state.deadline_ns, qualifies = event.type == PL_RELIEF_POD_QUALIFIES;

    if (qualifies && state.phase <= PL_RELIEF_EVICTING)
        state.awaited = event.available + event.used / 2;

    switch (state.phase) {
    case PL_RELIEF_WATCHING:
        if (qualifies)
            return go(state, PL_RELIEF_VALIDATING, now_ns + options->validation_ns,
                      PL_RELIEF_CHOOSE);
        break;
    case PL_RELIEF_VALIDATING:
        if (event.type == PL_RELIEF_POD_EVICTED) /* for a limit of its own */
            return go(state, PL_RELIEF_PAUSING, now_ns + options->interval_ns, PL_RELIEF_RELEASE);
        if (!qualifies)
            return go(state, PL_RELIEF_WATCHING, 0,
                      event.type == PL_RELIEF_NOBODY_QUALIFIES ? PL_RELIEF_SPARE
                                                               : PL_RELIEF_RELEASE);
        if (due || (event.urgent && now_ns - (state.deadline_ns - options->validation_ns) >=
                                        SHORTEST_VALIDATION_NS))
            return go(state, PL_RELIEF_EVICTING, now_ns + EVICTION_PATIENCE_NS, PL_RELIEF_EVICT);
        break;
    case PL_RELIEF_EVICTING:
        if (event.type == PL_RELIEF_POD_EVICTED || event.type == PL_RELIEF_POD_GONE)
            return go(state, PL_RELIEF_PAUSING, now_ns + options->interval_ns, PL_RELIEF_RELEASE);
        if (due || event.type == PL_RELIEF_NOBODY_QUALIFIES)
            return go(state, PL_RELIEF_WATCHING, 0, PL_RELIEF_RELEASE);
        break;
    case PL_RELIEF_PAUSING:
        if (due)
            return go(state, PL_RELIEF_RECOVERING,
                      now_ns + pl_max(SPACE_PATIENCE_NS - options->interval_ns, 1),
                      PL_RELIEF_NOTHING);
        break;
    default:
        if (due || event.available >= state.awaited)
            return go(state, PL_RELIEF_WATCHING, 0, PL_RELIEF_NOTHING);
    }
    return (struct pl_relief_step){ state, PL_RELIEF_NOTHING };
}
