#include "evict/relief.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "disk/figures.h"
#include "evict/disks.h"
#include "node/thresholds.h"

static const struct pl_report_filesystem *disk_of(const struct pl_relief *relief)
{
    const struct pl_report *report = pl_reporter_current(relief->reporter);
    return report && relief->filesystem < report->filesystem_count
               ? &report->filesystems[relief->filesystem]
               : NULL;
}

/* While the images are not known, any of the rest may be images that the kubelet will delete. */
static int64_t free_at_most(const struct pl_relief *relief, const struct pl_report_filesystem *disk,
                            bool inodes)
{
    if (!(disk->roles & PL_ROLE_IMAGEFS))
        return inodes ? disk->inodes_free : disk->available_bytes;
    if (inodes)
        return disk->inodes_free +
               pl_reclaimable_at_most(&relief->image_inodes, disk->unused_image_inodes);
    return disk->available_bytes + (disk->knows_images ? 0 : disk->split_bytes[PL_PART_REST]) +
           pl_reclaimable_at_most(&relief->image_bytes, disk->split_bytes[PL_PART_UNUSED_IMAGES]);
}

static void follow_images(struct pl_relief *relief, int64_t now_ns)
{
    const struct pl_report *report = pl_reporter_current(relief->reporter);
    const struct pl_report_filesystem *disk =
        report ? pl_report_filesystem(report, PL_ROLE_IMAGEFS) : NULL;
    if (!disk)
        return;
    pl_reclaimable_follow(&relief->image_bytes, disk->split_bytes[PL_PART_UNUSED_IMAGES], now_ns);
    pl_reclaimable_follow(&relief->image_inodes, disk->unused_image_inodes, now_ns);
}

static struct pl_pressure pressure_of(const struct pl_relief *relief)
{
    const struct pl_report_filesystem *disk = disk_of(relief);
    bool inodes = relief->cause == PL_CAUSE_NODE_INODES;
    if (!disk || pl_text_equal(disk->threshold_source, PL_THRESHOLD_UNKNOWN))
        return (struct pl_pressure){ 0 };

    const struct pl_monitored_disk *monitored = &relief->disks->disks[relief->filesystem];
    const struct pl_trend *trend = inodes ? &monitored->inodes : &monitored->bytes;
    return (struct pl_pressure){
        .capacity = inodes ? disk->inodes : disk->capacity_bytes,
        .available = free_at_most(relief, disk, inodes),
        .threshold = pl_max(0, inodes ? disk->threshold_inodes : disk->threshold_bytes),
        .growth_per_second = pl_trend_rate(trend),
        .horizon_ns = relief->options->horizon_ns,
        .latest_growth_per_second = pl_trend_latest_rate(trend),
        .fastest_outside = inodes ? 0 : pl_disk_fastest_outside(relief->disks, relief->filesystem),
    };
}

static struct pl_candidate candidate_of(const struct pl_relief *relief,
                                        const struct pl_tracked_pod *pod,
                                        const struct pl_pressure *pressure)
{
    bool inodes = relief->cause == PL_CAUSE_NODE_INODES;
    struct pl_candidate candidate = {
        .uid = pod->uid,
        .request = inodes ? 0 : pod->object->request_bytes,
        .priority = pod->object->priority,
    };
    for (size_t i = 0; i < pod->usage->scope_count; i++) {
        const struct pl_pod_scope *scope = &pod->usage->scopes[i];
        struct pl_usage now = pl_scope_read(scope->counter);
        if (!pl_disk_holds(pod->tracker->view, disk_of(relief), scope->device))
            continue;
        candidate.used += inodes ? now.inodes : now.bytes;
        const struct pl_trend *trend = inodes ? &scope->inodes : &scope->bytes;
        int64_t growth = pl_trend_rate(trend);
        int64_t lasting = pl_relief_lasting_growth(
            pressure, growth, pl_pod_usage_room(pod->usage, &scope->info, inodes));
        candidate.growth_per_second += lasting;
        candidate.passing_growth_per_second += growth - lasting;
        candidate.latest_growth_per_second += pl_trend_latest_rate(trend);
    }
    if (inodes)
        return candidate;

    struct pl_outside_growth outside =
        pl_disk_outside_growth(relief->disks, relief->filesystem, pod->object);
    candidate.outside = outside.bytes;
    candidate.used += outside.bytes;
    candidate.growth_per_second += outside.per_second;
    candidate.latest_growth_per_second += outside.latest_per_second;
    return candidate;
}

/* Budgets bear on relief in every namespace, so the watches are asked for those that are missing.
 */
static bool is_evictable(struct pl_tracked_pod *pod, const struct pl_facts *given)
{
    struct pl_facts facts = given ? *given : pl_tracked_pod_facts(pod);
    if (!facts.budgets && facts.pod == pod->object)
        facts.budgets = pl_namespaces_budgets(pod->tracker->namespaces, facts.pod->namespace);

    enum pl_mode mode = pl_policy_of(&facts).mode;
    return (mode == PL_MODE_ENFORCE || (mode == PL_MODE_OBSERVE && !pod->eviction.observed)) &&
           facts.budgets && !pl_blocker(facts.pod, facts.budgets, facts.now_ns) &&
           !facts.pod->terminating && !pl_eviction_is_committed(&pod->eviction);
}

/* Its `uid` is NULL if nobody should go. `facts`, if given, stand in for what the watches say of
 * their pod. */
static struct pl_candidate choose(const struct pl_relief *relief, struct pl_tracker *tracker,
                                  const struct pl_facts *facts)
{
    const struct pl_candidate nobody = { 0 };
    struct pl_pressure pressure = pressure_of(relief);
    PL_AUTO(pl_freep) struct pl_candidate *candidates = NULL;
    size_t count = 0;
    if (!pl_pressure_is_building(&pressure))
        return nobody;

    for (struct pl_tracked_pod *pod = tracker->pods; pod; pod = pod->hh.next) {
        if (!pod->usage)
            continue;
        struct pl_candidate *candidate = PL_APPEND(candidates, count);
        if (!candidate)
            return nobody;
        *candidate = candidate_of(relief, pod, &pressure);
        bool has_facts = facts && pl_text_equal(facts->pod->uid, pod->uid);
        candidate->evictable =
            candidate->growth_per_second > 0 && is_evictable(pod, has_facts ? facts : NULL);
    }
    return *(pl_relief_choose(&pressure, candidates, count, relief->chosen_uid) ?: &nobody);
}

void pl_relief_decide(const struct pl_relief *relief, struct pl_tracked_pod *pod,
                      const struct pl_facts *facts, struct pl_decision *decision)
{
    if (relief->state.phase != PL_RELIEF_EVICTING || !pl_text_equal(relief->chosen_uid, pod->uid) ||
        decision->verdict.action >= PL_ACTION_OBSERVE || pl_pod_has_ended(facts->pod))
        return;
    struct pl_candidate choice = choose(relief, pod->tracker, facts);
    if (choice.uid != pod->uid)
        return;

    struct pl_pressure pressure = pressure_of(relief);
    *decision = (struct pl_decision){
        .verdict.action =
            decision->policy.mode == PL_MODE_ENFORCE ? PL_ACTION_EVICT : PL_ACTION_OBSERVE,
        .verdict.used = choice.used,
        .policy = decision->policy,
        .cause = relief->cause,
        .limit = pressure.threshold,
        .available = pressure.available,
        .outside_bytes = pl_disk_outside_bytes(relief->disks, pod->object),
    };
}

bool pl_relief_is_outgrown(const struct pl_relief *relief, const pl_json *snapshot,
                           const struct pl_tracked_pod *pod)
{
    return pl_snapshot_is_outgrown(snapshot, pod) ||
           pl_disk_outside_bytes(relief->disks, pod->object) - pod->tracker->options->slack_bytes >
               pl_json_integer_or(snapshot, "outsideBytes", 0);
}

/* Leaves the filesystem and the cause at the first for which some pod qualifies. */
static struct pl_candidate search(struct pl_relief *relief, struct pl_tracker *tracker)
{
    struct pl_candidate choice = { 0 };

    for (size_t i = 0; !choice.uid && i < 2 * relief->disks->disk_count; i++) {
        relief->filesystem = i / 2;
        relief->cause = i % 2 ? PL_CAUSE_NODE_INODES : PL_CAUSE_NODE_BYTES;
        choice = choose(relief, tracker, NULL);
    }
    return choice;
}

static enum pl_relief_event_type event_for(const struct pl_tracked_pod *pod,
                                           const struct pl_candidate *choice)
{
    if (!pod)
        return PL_RELIEF_POD_GONE;
    if (pl_eviction_is_committed(&pod->eviction))
        return PL_RELIEF_POD_EVICTED;
    if (choice->uid == pod->uid)
        return PL_RELIEF_POD_QUALIFIES;
    return pod->eviction.phase == PL_PHASE_REQUESTING ? PL_RELIEF_POD_REQUESTED
                                                      : PL_RELIEF_NOBODY_QUALIFIES;
}

static void note_choice(struct pl_relief *relief, struct pl_tracked_pod *pod)
{
    /* Or what a walked pod wrote before now would pass for growth during its validation. */
    if ((pl_pod_usage_is_walked(pod->usage) && pl_pod_usage_refresh(pod->usage, NULL, NULL) < 0) ||
        pl_text_assign(&relief->chosen_uid, pod->uid) < 0)
        return; /* the next tick finds nobody chosen, and starts over */
    pl_info("pod %s/%s: chosen for relief, as it is using up the %s of filesystem %s; deciding "
            "again within %s",
            PL_POD_NAME(pod), relief->cause == PL_CAUSE_NODE_INODES ? "inodes" : "space",
            disk_of(relief)->device, pl_duration_format(relief->options->validation_ns).text);
}

void pl_relief_tick(struct pl_relief *relief, struct pl_tracker *tracker, int64_t now_ns)
{
    struct pl_candidate choice = { 0 };
    if (!relief->options->enabled)
        return;

    follow_images(relief, now_ns);
    if (relief->state.phase == PL_RELIEF_WATCHING)
        choice = search(relief, tracker);
    else if (relief->chosen_uid)
        choice = choose(relief, tracker, NULL);

    const char *uid = relief->chosen_uid ?: choice.uid;
    struct pl_tracked_pod *pod = uid ? pl_tracker_find(tracker, uid) : NULL;
    struct pl_pressure pressure = pressure_of(relief);
    struct pl_relief_event event = {
        .type = uid ? event_for(pod, &choice) : PL_RELIEF_NOBODY_QUALIFIES,
        .available = pressure.available,
        .used = choice.used - choice.outside,
        .urgent = pl_relief_is_urgent(&pressure, &choice),
    };
    struct pl_relief_step step = pl_relief_step(relief->state, event, relief->options, now_ns);
    relief->state = step.state;

    if (step.effect == PL_RELIEF_SPARE || step.effect == PL_RELIEF_RELEASE)
        free(PL_MOVE(relief->chosen_uid));
    if (pod && step.effect == PL_RELIEF_CHOOSE) {
        note_choice(relief, pod);
    } else if (pod && step.effect == PL_RELIEF_EVICT) {
        pl_tracked_pod_review(pod);
    } else if (pod && step.effect == PL_RELIEF_SPARE) {
        pl_info("pod %s/%s: spared: relief no longer calls for it", PL_POD_NAME(pod));
        relief->counters->spared_total++;
    }
}

void pl_relief_done(struct pl_relief *relief)
{
    free(relief->chosen_uid);
}
