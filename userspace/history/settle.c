/* Ages a history, and works out the fields that follow from the others. */
#include "history/history.h"

#include <string.h>

#include "base/array.h"

/* Outlasts the summaries of its ended pods. */
#define OWNER_KEPT_NS PL_HOUR
/* A pod that is growing this little past a known peak is most likely just reaching it. */
#define SAME_PEAK_DIVISOR 50
#define TOTAL SIZE_MAX

static int in_listed_order(const void *left, const void *right)
{
    const struct pl_history_pod *a = left, *b = right;
    int order = PL_COMPARE(b->ended_ns ?: INT64_MAX, a->ended_ns ?: INT64_MAX);
    if (order == 0 && !a->ended_ns)
        order =
            PL_COMPARE(pl_coarse_bytes(b->total.used_bytes), pl_coarse_bytes(a->total.used_bytes));
    return order ?: strcmp(a->uid, b->uid);
}

static void settle_pods(struct pl_history *history, int64_t since_ns)
{
    size_t kept = 0, ended = 0;

    if (history->pod_count > 0)
        qsort(history->pods, history->pod_count, sizeof(*history->pods), in_listed_order);
    history->running_pods = history->pods_over_limit = history->used_bytes = 0;
    for (size_t i = 0; i < history->pod_count; i++) {
        struct pl_history_pod *pod = &history->pods[i];
        if (!pod->ended_ns) {
            history->running_pods++;
            history->pods_over_limit += pod->is_over;
            history->used_bytes = pl_max(history->used_bytes, pod->total.used_bytes);
        }
        if (pod->ended_ns && (pod->ended_ns < since_ns || ++ended > PL_HISTORY_ENDED_PODS))
            pl_history_pod_done(pod);
        else
            history->pods[kept++] = *pod;
    }
    history->pod_count = kept;
}

static int ascending(const void *a, const void *b)
{
    return PL_COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

/* `peaks` is room for one figure of each pod. Returns how many pods have the scope. */
static size_t settle_scope(const struct pl_history *history, struct pl_history_scope *scope,
                           size_t index, int64_t *peaks)
{
    struct pl_high highest = { PL_ABSENT, PL_BOUND_EXACT }, growing = highest;
    int64_t newest_ns = 0;
    size_t count = 0;

    scope->is_retired = history->pod_count > 0;
    for (size_t i = 0; i < history->pod_count; i++)
        newest_ns = pl_max(newest_ns, history->pods[i].started_ns);
    for (size_t i = 0; i < history->pod_count; i++) {
        const struct pl_history_pod *pod = &history->pods[i];
        const struct pl_history_figures *figures =
            index == TOTAL ? &pod->total : pl_history_figures(pod, index);
        if (!figures)
            continue;
        peaks[count++] = figures->peak.bytes;
        scope->is_retired &= pod->ended_ns && pod->started_ns < newest_ns;
        if (figures->peak.bound == PL_BOUND_GROWING)
            growing = pl_high_max(growing, figures->peak);
    }
    for (size_t i = 0; i < scope->peaks.count; i++)
        highest = pl_high_max(highest, scope->peaks.items[i].high);
    if (growing.bytes > highest.bytes + highest.bytes / SAME_PEAK_DIVISOR)
        highest.bound = PL_BOUND_GROWING;
    highest.bytes = pl_max(0, pl_max(highest.bytes, growing.bytes));

    qsort(peaks, count, sizeof(*peaks), ascending);
    scope->highest = highest;
    scope->typical_bytes = count > 0 ? pl_min(peaks[count / 2], highest.bytes) : highest.bytes;
    return count;
}

static void remove_scope(struct pl_history *history, size_t index)
{
    pl_history_scope_done(&history->scopes[index]);
    memmove(history->scopes + index, history->scopes + index + 1,
            (--history->scope_count - index) * sizeof(*history->scopes));
    for (size_t i = 0; i < history->pod_count; i++) {
        struct pl_history_pod *pod = &history->pods[i];
        if (index < pod->scope_count)
            memmove(pod->scopes + index, pod->scopes + index + 1,
                    (--pod->scope_count - index) * sizeof(*pod->scopes));
    }
}

static int last_seen_first(const void *left, const void *right)
{
    const struct pl_history_owner *a = left, *b = right;
    return PL_COMPARE(b->seen_ns, a->seen_ns) ?: strcmp(a->key, b->key);
}

static void age_owners(struct pl_history *history)
{
    if (history->owner_count > 0)
        qsort(history->owners, history->owner_count, sizeof(*history->owners), last_seen_first);
    for (; history->owner_count > 0; history->owner_count--) {
        struct pl_history_owner *oldest = &history->owners[history->owner_count - 1];
        if (oldest->seen_ns >= history->last_seen_ns - OWNER_KEPT_NS)
            break;
        history->owners_complete_after_ns =
            pl_max(history->owners_complete_after_ns, oldest->seen_ns);
        free(oldest->key);
    }
}

int pl_history_settle(struct pl_history *history, int64_t now_ns, int64_t keep_ns)
{
    PL_AUTO(pl_freep) int64_t *peaks = calloc(history->pod_count + 1, sizeof(*peaks));
    int64_t since_ns = pl_kept_since_ns(now_ns, keep_ns);
    if (!peaks)
        return -ENOMEM;

    history->last_seen_ns = pl_min(history->last_seen_ns, now_ns);
    history->first_seen_ns =
        pl_min(pl_max(history->first_seen_ns, since_ns), history->last_seen_ns);
    age_owners(history);
    settle_pods(history, since_ns);
    pl_peaks_age(&history->total.peaks, now_ns, keep_ns);
    settle_scope(history, &history->total, TOTAL, peaks);
    for (size_t i = history->scope_count; i-- > 0;) {
        struct pl_history_scope *scope = &history->scopes[i];
        pl_peaks_age(&scope->peaks, now_ns, keep_ns);
        if (settle_scope(history, scope, i, peaks) == 0 && scope->peaks.count == 0)
            remove_scope(history, i);
    }
    return pl_census_age(&history->census, (int64_t)history->pod_count, now_ns, keep_ns)
               ?: pl_history_age_evictions(history, since_ns);
}
