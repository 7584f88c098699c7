#include "controller/archive.h"

#include <string.h>

#include "base/array.h"
#include "base/log.h"
#include "base/text.h"
#include "report/cadence.h"

#define SWEEP_PERIOD_NS PL_MINUTE
#define SILENCE_NS (PL_REPORT_LIFETIME_NS + PL_MINUTE)
/* The least time between two writes of one history, by what has changed. In a large cluster the
 * last two stretch, so that together they take eleven writes a second at most. */
#define FACTS_PAUSE_NS (3 * PL_SECOND)
#define USAGE_PAUSE_NS (10 * PL_SECOND)
#define USAGE_PAUSE_PER_ENTRY_NS (PL_SECOND / 10)
#define HEARTBEAT_NS PL_MINUTE
#define HEARTBEAT_PER_ENTRY_NS PL_SECOND
/* A pod's usage has moved once it differs by a twentieth, and by a mebibyte. */
#define MOVED_DIVISOR 20
/* Jobs with names of their own would otherwise pile up. */
#define MAX_IDLE 10000
#define MAX_IDLE_IN_NAMESPACE 1000

char *pl_archive_key(const char *namespace, const char *kind, const char *name)
{
    PL_AUTO(pl_freep) char *object_name = pl_history_object_name(kind, name);
    return object_name ? pl_text_format("%s/%s", namespace, object_name) : NULL;
}

static void entry_free(void *value)
{
    struct pl_archive_entry *entry = value;
    pl_history_free(entry->history);
    free(entry);
}

void pl_archive_done(struct pl_archive *archive)
{
    pl_table_clear(&archive->owned, NULL);
    pl_table_clear(&archive->entries, entry_free);
}

struct pl_archive_entry *pl_archive_find(const struct pl_archive *archive, const char *key)
{
    return pl_table_get(&archive->owned, key) ?: pl_table_get(&archive->entries, key);
}

/* Owns the history, even when it fails. */
static struct pl_archive_entry *add_entry(struct pl_archive *archive, const char *key,
                                          struct pl_history *history)
{
    struct pl_archive_entry *entry = calloc(1, sizeof(*entry));
    if (!entry || !(entry->key = pl_table_add(&archive->entries, key, entry))) {
        pl_history_free(history);
        free(entry);
        return NULL;
    }
    entry->archive = archive;
    entry->history = history;
    return entry;
}

/* Without memory for it, the owner is looked up again. */
static void index_owner(struct pl_archive_entry *entry, const char *owner_key)
{
    if (owner_key && strcmp(owner_key, entry->key) != 0 &&
        !pl_table_get(&entry->archive->owned, owner_key))
        pl_table_add(&entry->archive->owned, owner_key, entry);
}

static void index_owners(void *value, void *context)
{
    struct pl_archive_entry *entry = value;
    (void)context;
    for (size_t i = 0; i < entry->history->owner_count; i++) {
        const char *owner = entry->history->owners[i].key, *slash = strchr(owner, '/');
        PL_AUTO(pl_freep) char *kind = slash ? strndup(owner, (size_t)(slash - owner)) : NULL;
        PL_AUTO(pl_freep)
        char *key = kind ? pl_archive_key(entry->history->namespace, kind, slash + 1) : NULL;
        index_owner(entry, key);
    }
}

struct pl_archive_entry *pl_archive_ensure(struct pl_archive *archive, const char *namespace,
                                           const struct pl_workload *top, const char *owner_key)
{
    PL_AUTO(pl_freep) char *key = pl_archive_key(namespace, top->kind, top->name);
    struct pl_archive_entry *entry = pl_table_get(&archive->entries, key);
    struct pl_history *history;

    if (key && !entry && pl_history_new(namespace, top, &history) == 0)
        entry = add_entry(archive, key, history);
    if (entry)
        index_owner(entry, owner_key);
    return entry;
}

struct doubt {
    const struct pl_summary *summary;
    bool is_raised;
};

static void raise_doubt(void *value, void *context)
{
    const struct pl_history *history = ((struct pl_archive_entry *)value)->history;
    struct doubt *doubt = context;
    doubt->is_raised |= doubt->summary->since_ns <= history->owners_complete_after_ns &&
                        strcmp(doubt->summary->namespace, history->namespace) == 0;
}

bool pl_archive_may_have_counted(struct pl_archive *archive, const struct pl_summary *summary)
{
    struct doubt doubt = { summary, false };
    pl_table_visit(&archive->entries, raise_doubt, &doubt);
    return doubt.is_raised;
}

int pl_archive_add(struct pl_archive_entry *entry, const struct pl_summary *summary,
                   const struct pl_sighting *sighting, const pl_json *records)
{
    if (summary->ended_ns && summary->ended_ns <= entry->forgotten_ns)
        return 0;
    entry->is_touched = true;
    int r = pl_history_add(entry->history, summary, sighting);
    PL_JSON_FOREACH (record, records)
        if (r == 0 && pl_json_string_is(record, "uid", summary->uid) &&
            pl_json_string_is(record, "namespace", summary->namespace))
            r = pl_history_add_eviction(entry->history, record);
    return r;
}

/* ---- What has changed ---- */

static uint64_t mix_scope(uint64_t hash, const struct pl_history_scope *scope)
{
    hash = pl_hash_mix(hash, pl_coarse_bytes(scope->highest.bytes) + scope->highest.bound);
    hash = pl_hash_mix(hash, scope->allowance.request_bytes);
    hash = pl_hash_mix(hash, scope->allowance.limit_bytes);
    return pl_hash_mix(hash, 2 * scope->is_retired +
                                 (scope->highest.bytes > scope->allowance.limit_bytes));
}

static uint64_t facts_of(const struct pl_history *history)
{
    uint64_t hash = mix_scope((uint64_t)pl_census_total(&history->census), &history->total);

    hash = pl_hash_mix(hash, history->running_pods);
    hash = pl_hash_mix(hash, history->pods_over_limit);
    hash = pl_hash_mix(hash, (int64_t)(history->pod_count + history->owner_count));
    for (size_t i = 0; i < history->scope_count; i++)
        hash = mix_scope(hash, &history->scopes[i]);
    for (size_t i = 0; i < PL_HISTORY_EVICTIONS && history->evictions[i]; i++)
        hash = pl_hash_mix(hash, pl_text_hash(history->evictions[i]));
    return hash;
}

static bool has_usage_moved(const struct pl_history *history)
{
    for (size_t i = 0; i < history->pod_count && i < PL_HISTORY_RUNNING_PODS; i++) {
        const struct pl_history_pod *pod = &history->pods[i];
        if (!pod->ended_ns && llabs(pod->total.used_bytes - pod->written_used_bytes) >=
                                  pl_max(PL_MIB, pod->written_used_bytes / MOVED_DIVISOR))
            return true;
    }
    return false;
}

void pl_archive_note_written(struct pl_archive_entry *entry, int64_t now_ns)
{
    struct pl_history *history = entry->history;

    entry->written_facts = facts_of(history);
    entry->written_seen_ns = history->last_seen_ns;
    entry->written_ns = now_ns;
    entry->due_ns = 0;
    entry->is_stale = false;
    for (size_t i = 0; i < history->pod_count; i++)
        history->pods[i].written_used_bytes = history->pods[i].total.used_bytes;
}

/* -1 if nothing is to be written. */
static int64_t pause_for(const struct pl_archive_entry *entry)
{
    int64_t entries = (int64_t)pl_table_count(&entry->archive->entries);

    if (pl_history_is_empty(entry->history))
        return entry->is_stored ? 0 : -1;
    if (!entry->is_stored || entry->is_stale || facts_of(entry->history) != entry->written_facts)
        return FACTS_PAUSE_NS;
    if (has_usage_moved(entry->history))
        return pl_max(USAGE_PAUSE_NS, entries * USAGE_PAUSE_PER_ENTRY_NS);
    if (entry->history->last_seen_ns / PL_SECOND > entry->written_seen_ns / PL_SECOND)
        return pl_max(HEARTBEAT_NS, entries * HEARTBEAT_PER_ENTRY_NS);
    return -1;
}

static void schedule(struct pl_archive_entry *entry, int64_t now_ns)
{
    if (pl_history_settle(entry->history, now_ns, entry->archive->keep_ns) < 0)
        return;
    int64_t pause_ns = pause_for(entry);
    entry->is_touched = false;
    entry->due_ns = pause_ns < 0 ? 0
                                 : pl_min(entry->due_ns ?: INT64_MAX,
                                          pl_max(now_ns, entry->written_ns + pause_ns));
}

/* ---- What is stored ---- */

int pl_archive_take_stored(struct pl_archive *archive, const char *key, const pl_json *object,
                           int64_t now_ns)
{
    struct pl_archive_entry *entry = pl_table_get(&archive->entries, key);
    int64_t generation = pl_json_integer_or(object, "metadata.generation", 0);
    struct pl_history *history;
    struct pl_error error;

    if (entry) {
        if (!entry->call && generation > entry->generation) {
            pl_warn("history %s was changed by someone else, and will be rewritten", key);
            entry->generation = generation;
            entry->is_stored = entry->is_stale = entry->is_touched = true;
        }
        return 0;
    }
    int r = pl_history_from_json(object, &history, &error);
    if (r == -EBADMSG) {
        archive->damaged_total++;
        pl_warn("history %s is damaged, and starts afresh with its next pod: %s", key, error.text);
    }
    if (r < 0 || !(entry = add_entry(archive, key, history)))
        return r ?: -ENOMEM;
    entry->is_stored = entry->is_touched = true;
    entry->generation = generation;
    index_owners(entry, NULL);
    pl_archive_note_written(entry, pl_min(now_ns, history->last_seen_ns));
    return 0;
}

static int empty(struct pl_archive_entry *entry)
{
    struct pl_history *fresh;
    int r = pl_history_new(entry->history->namespace, &entry->history->workload, &fresh);
    if (r < 0)
        return r;
    pl_history_free(entry->history);
    entry->history = fresh;
    entry->is_touched = true;
    return 0;
}

void pl_archive_forget(struct pl_archive_entry *entry, int64_t now_ns)
{
    empty(entry);
    entry->forgotten_ns = now_ns;
    entry->is_stored = false;
    entry->generation = entry->due_ns = 0;
}

/* ---- Ageing ---- */

struct sweep {
    struct pl_archive_round round;
    struct pl_archive_entry **idle;
    size_t idle_count;
};

static void sweep_entry(void *value, void *context)
{
    struct pl_archive_entry *entry = value;
    struct sweep *sweep = context;
    int64_t now_ns = sweep->round.now_ns;

    if (!entry->is_stored && !entry->call && pl_history_is_empty(entry->history) &&
        now_ns - entry->forgotten_ns > 2 * PL_ENDED_SUMMARY_NS) {
        entry_free(pl_table_remove(&entry->archive->entries, entry->key));
        return;
    }
    pl_history_end_silent_pods(entry->history, now_ns - SILENCE_NS, entry->archive->keep_ns);
    schedule(entry, now_ns);
    if (entry->history->running_pods == 0 && !pl_history_is_empty(entry->history))
        sweep->idle[sweep->idle_count++] = entry;
}

static bool is_one_off(const struct pl_history *history)
{
    const char *kind = history->workload.kind;
    return strcmp(kind, "Job") == 0 ||
           (strcmp(kind, "CronJob") != 0 && pl_census_total(&history->census) <= 1);
}

/* A flood of one-off Jobs must not push out a CronJob that waits for its next run. */
static int by_claim_to_stay(const void *left, const void *right)
{
    const struct pl_history *a = (*(struct pl_archive_entry *const *)left)->history;
    const struct pl_history *b = (*(struct pl_archive_entry *const *)right)->history;
    return PL_COMPARE(is_one_off(a), is_one_off(b)) ?: PL_COMPARE(b->last_seen_ns, a->last_seen_ns);
}

static void drop_surplus(const struct sweep *sweep)
{
    struct pl_table counts = { 0 };
    size_t kept = 0;

    qsort(sweep->idle, sweep->idle_count, sizeof(void *), by_claim_to_stay);
    for (size_t i = 0; i < sweep->idle_count; i++) {
        struct pl_archive_entry *entry = sweep->idle[i];
        const char *namespace = entry->history->namespace;
        size_t count = (size_t)pl_table_remove(&counts, namespace) + 1;
        pl_table_add(&counts, namespace, (void *)count);
        if ((count > MAX_IDLE_IN_NAMESPACE || ++kept > MAX_IDLE) && empty(entry) == 0)
            entry->forgotten_ns = sweep->round.now_ns;
    }
    pl_table_clear(&counts, NULL);
}

static void sweep_all(struct pl_archive *archive, struct pl_archive_round round)
{
    struct sweep sweep = { round, calloc(pl_table_count(&archive->entries) + 1, sizeof(void *)),
                           0 };
    if (!sweep.idle)
        return;
    archive->next_sweep_ns = round.now_ns + pl_min(SWEEP_PERIOD_NS, archive->keep_ns / 8);
    pl_table_clear(&archive->owned, NULL);
    pl_table_visit(&archive->entries, sweep_entry, &sweep);
    pl_table_visit(&archive->entries, index_owners, NULL);
    drop_surplus(&sweep);
    free(sweep.idle);
}

/* ---- Choosing what to write ---- */

struct choice {
    struct pl_archive_round round;
    struct pl_archive_entry **due; /* the earliest first */
    size_t count, most;
};

static void consider(void *value, void *context)
{
    struct pl_archive_entry *entry = value;
    struct choice *choice = context;
    int64_t now_ns = choice->round.now_ns;

    if (entry->call)
        return;
    if (entry->is_touched)
        schedule(entry, now_ns);
    if (!entry->due_ns || entry->is_touched || now_ns < entry->not_before_ns)
        return;
    if (choice->round.at_once ? pause_for(entry) != FACTS_PAUSE_NS : entry->due_ns > now_ns)
        return;
    entry->archive->overdue++;

    size_t at = choice->count < choice->most ? choice->count++ : choice->most;
    for (; at > 0 && choice->due[at - 1]->due_ns > entry->due_ns; at--)
        if (at < choice->most)
            choice->due[at] = choice->due[at - 1];
    if (at < choice->most)
        choice->due[at] = entry;
}

size_t pl_archive_due(struct pl_archive *archive, struct pl_archive_round round,
                      struct pl_archive_entry **due, size_t most)
{
    struct choice choice = { .round = round, .due = due, .most = most };

    if (round.reports_are_current && round.now_ns >= archive->next_sweep_ns)
        sweep_all(archive, round);
    archive->overdue = 0;
    pl_table_visit(&archive->entries, consider, &choice);
    archive->overdue -= (int64_t)choice.count;
    return choice.count;
}
