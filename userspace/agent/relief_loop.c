/* Choose one pod, wait, decide again, evict, wait for the space, and measure again. */
#include "agent/state.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "enforce/relief.h"

/* Other writers can use up the space as fast as it comes back. */
#define SPACE_PATIENCE_NS PL_MINUTE

struct lineup {
    struct pl_suspect *suspects;
    size_t count;
};

static void lineup_done(struct lineup *lineup)
{
    free(lineup->suspects);
}

static const struct pl_report_filesystem *filesystem_at(const struct pl_agent *agent, size_t index)
{
    const struct pl_report *report = pl_reporter_current(agent->reporter);
    return report && index < report->filesystem_count ? &report->filesystems[index] : NULL;
}

static struct pl_pressure pressure_on(const struct pl_agent *agent, size_t index,
                                      enum pl_cause cause)
{
    const struct pl_report_filesystem *disk = filesystem_at(agent, index);
    bool inodes = cause == PL_CAUSE_NODE_INODES;
    if (!disk)
        return (struct pl_pressure){ 0 };

    return (struct pl_pressure){
        .capacity = inodes ? disk->inodes : disk->capacity_bytes,
        .available = inodes ? disk->inodes_free : disk->available_bytes,
        .threshold = pl_max(0, inodes ? disk->threshold_inodes : disk->threshold_bytes),
        .growth_per_second =
            pl_trend_rate(inodes ? &agent->relief.inodes[index] : &agent->relief.bytes[index]),
        .horizon_ns = agent->options->relief.horizon_ns,
    };
}

static bool has_device(const char *path, dev_t device)
{
    struct stat status;
    return path && stat(path, &status) == 0 && status.st_dev == device;
}

/* On btrfs a file has its subvolume's device, so the directories of the disk's roles are asked. */
static bool lies_on(const struct pl_agent *agent, const struct pl_holding *holding,
                    const struct pl_report_filesystem *disk)
{
    char device[32];
    snprintf(device, sizeof(device), "%u:%u", major(holding->device), minor(holding->device));
    return pl_text_equal(device, disk->device) ||
           (disk->roles & PL_ROLE_NODEFS && has_device(agent->kubelet_path, holding->device)) ||
           (disk->roles & PL_ROLE_IMAGEFS && has_device(agent->layer_path, holding->device)) ||
           (disk->roles & PL_ROLE_LOGS && has_device(agent->logs_path, holding->device));
}

static struct pl_suspect suspect_of(const struct pl_resident *resident,
                                    const struct pl_report_filesystem *disk,
                                    const struct pl_pressure *pressure, bool inodes)
{
    struct pl_suspect suspect = {
        .uid = resident->uid,
        .request = inodes ? 0 : resident->pod->request_bytes,
        .priority = resident->pod->priority,
    };
    for (size_t i = 0; i < resident->account->holding_count; i++) {
        const struct pl_holding *holding = &resident->account->holdings[i];
        struct pl_usage usage = pl_scope_read(holding->scope);
        if (!lies_on(resident->agent, holding, disk))
            continue;
        suspect.used += inodes ? usage.inodes : usage.bytes;
        int64_t growth = pl_trend_rate(inodes ? &holding->inodes : &holding->bytes);
        int64_t lasting = pl_relief_lasting_growth(
            pressure, growth, pl_account_room(resident->account, &holding->part, inodes));
        suspect.growth_per_second += lasting;
        suspect.passing_growth_per_second += growth - lasting;
    }
    return suspect;
}

static bool is_evictable(struct pl_resident *resident, const struct pl_facts *fresh)
{
    struct pl_facts facts = fresh ? *fresh : pl_resident_facts(resident);
    if (!fresh)
        facts.budgets = pl_namespaces_budgets(resident->agent->namespaces, facts.pod->namespace);

    enum pl_mode mode = pl_policy_of(&facts).mode;
    return (mode == PL_MODE_ENFORCE || (mode == PL_MODE_OBSERVE && !resident->eviction.observed)) &&
           facts.budgets && !pl_blocker(facts.pod, facts.budgets, facts.now_ns) &&
           !facts.pod->terminating && !resident->eviction.committed;
}

/* `facts`, if given, stand in for what the watches say of their pod. */
static const struct pl_suspect *choose(struct pl_agent *agent, size_t index, enum pl_cause cause,
                                       const struct pl_facts *facts, struct lineup *lineup)
{
    struct pl_pressure pressure = pressure_on(agent, index, cause);
    if (!pl_pressure_is_building(&pressure))
        return NULL;

    for (struct pl_resident *each = agent->residents; each; each = each->hh.next) {
        if (!each->account)
            continue;
        struct pl_suspect *suspect = PL_APPEND(lineup->suspects, lineup->count);
        if (!suspect)
            return NULL;
        *suspect =
            suspect_of(each, filesystem_at(agent, index), &pressure, cause == PL_CAUSE_NODE_INODES);
        bool has_facts = facts && pl_text_equal(facts->pod->uid, each->uid);
        suspect->evictable =
            suspect->growth_per_second > 0 && is_evictable(each, has_facts ? facts : NULL);
    }
    return pl_relief_choose(&pressure, lineup->suspects, lineup->count, agent->relief.chosen_uid);
}

void pl_relief_decide(struct pl_resident *resident, const struct pl_facts *facts,
                      struct pl_decision *decision)
{
    struct pl_agent *agent = resident->agent;
    struct pl_relief *relief = &agent->relief;
    if (!pl_text_equal(relief->chosen_uid, resident->uid) || pl_monotonic_ns() < relief->due_ns)
        return;

    PL_AUTO(lineup_done) struct lineup lineup = { 0 };
    const struct pl_suspect *choice =
        choose(agent, relief->filesystem, relief->cause, facts, &lineup);
    if (!choice || choice->uid != resident->uid)
        return;

    struct pl_pressure pressure = pressure_on(agent, relief->filesystem, relief->cause);
    relief->awaited = pressure.available + choice->used / 2;
    *decision = (struct pl_decision){
        .action = decision->policy.mode == PL_MODE_ENFORCE ? PL_ACTION_EVICT : PL_ACTION_OBSERVE,
        .cause = relief->cause,
        .limit = pressure.threshold,
        .used = choice->used,
        .available = pressure.available,
        .policy = decision->policy,
    };
}

static void sample_filesystems(struct pl_agent *agent, int64_t now_ns)
{
    struct pl_relief *relief = &agent->relief;
    const struct pl_report *report = pl_reporter_current(agent->reporter);
    size_t count =
        (size_t)pl_min(report ? (int64_t)report->filesystem_count : 0, PL_RELIEF_FILESYSTEMS);

    for (size_t i = 0; i < count; i++) {
        if (count != relief->filesystem_count)
            relief->bytes[i] = relief->inodes[i] = (struct pl_trend){ 0 };
        pl_trend_add(&relief->bytes[i], now_ns, -report->filesystems[i].available_bytes);
        pl_trend_add(&relief->inodes[i], now_ns, -report->filesystems[i].inodes_free);
    }
    relief->filesystem_count = count;
}

static bool is_waiting_for_space(const struct pl_agent *agent, int64_t now_ns)
{
    const struct pl_relief *relief = &agent->relief;
    int64_t waited_ns = now_ns - relief->evicted_ns;

    if (relief->evicted_ns == 0)
        return false;
    return waited_ns < agent->options->relief.interval_ns ||
           (waited_ns < SPACE_PATIENCE_NS &&
            pressure_on(agent, relief->filesystem, relief->cause).available < relief->awaited);
}

static void drop_choice(struct pl_relief *relief)
{
    free(PL_MOVE(relief->chosen_uid));
}

/* Returns whether the earlier choice still stands, or has led to an eviction. */
static bool follow_choice(struct pl_agent *agent, int64_t now_ns)
{
    struct pl_relief *relief = &agent->relief;
    struct pl_resident *resident = pl_resident_find(agent, relief->chosen_uid);

    if (resident ? resident->eviction.committed : now_ns >= relief->due_ns) {
        relief->evicted_ns = now_ns;
        drop_choice(relief);
        return true;
    }
    PL_AUTO(lineup_done) struct lineup lineup = { 0 };
    const struct pl_suspect *choice =
        choose(agent, relief->filesystem, relief->cause, NULL, &lineup);
    if (resident && (resident->eviction.call || (choice && choice->uid == resident->uid)))
        return true;

    /* Once the evictor has begun, it says so itself. */
    if (resident && resident->eviction.step == PL_STEP_IDLE && !resident->eviction.observed) {
        pl_info("pod %s/%s: spared: relief no longer calls for it", resident->pod->namespace,
                resident->pod->name);
        agent->counters.spared_total++;
    }
    drop_choice(relief);
    return false;
}

static void walked(void *context)
{
    (void)context; /* the next tick samples it */
}

/* Or what a walked pod wrote before it was chosen would pass for growth during its validation. */
static int walk_afresh(const struct pl_account *account)
{
    for (size_t i = 0; i < account->holding_count; i++)
        if (pl_scope_read(account->holdings[i].scope).state == PL_SCOPE_WALKED)
            return pl_tenant_refresh(account->tenant, walked, NULL);
    return 0;
}

static bool make_choice(struct pl_agent *agent, size_t index, enum pl_cause cause, int64_t now_ns)
{
    struct pl_relief *relief = &agent->relief;
    PL_AUTO(lineup_done) struct lineup lineup = { 0 };
    const struct pl_suspect *choice = choose(agent, index, cause, NULL, &lineup);
    const struct pl_resident *resident = choice ? pl_resident_find(agent, choice->uid) : NULL;
    if (!resident || walk_afresh(resident->account) < 0 ||
        pl_text_assign(&relief->chosen_uid, choice->uid) < 0)
        return false;

    const struct pl_pod *pod = resident->pod;
    pl_info("pod %s/%s: chosen for relief, as it is using up the %s of filesystem %s; deciding "
            "again in %s",
            pod->namespace, pod->name, cause == PL_CAUSE_NODE_INODES ? "inodes" : "space",
            filesystem_at(agent, index)->device,
            pl_duration_format(agent->options->relief.validation_ns).text);
    relief->filesystem = index;
    relief->cause = cause;
    relief->due_ns = now_ns + agent->options->relief.validation_ns;
    return true;
}

void pl_relief_tick(struct pl_agent *agent, int64_t now_ns)
{
    struct pl_relief *relief = &agent->relief;
    if (!agent->options->relief.enabled)
        return;

    sample_filesystems(agent, now_ns);
    if (is_waiting_for_space(agent, now_ns))
        return;
    relief->evicted_ns = 0;
    if (relief->chosen_uid && follow_choice(agent, now_ns))
        return;
    for (size_t i = 0; i < relief->filesystem_count; i++)
        if (make_choice(agent, i, PL_CAUSE_NODE_BYTES, now_ns) ||
            make_choice(agent, i, PL_CAUSE_NODE_INODES, now_ns))
            return;
}
