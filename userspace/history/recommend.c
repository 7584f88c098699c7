#include "history/recommend.h"

#include <string.h>

#include "base/quantity.h"
#include "base/text.h"

#define MARGIN_DIVISOR 4
/* Programs put a temporary file where they never did before. */
#define SMALLEST_NEED_BYTES (16 * PL_MIB)
#define LIMIT_STEP_BYTES (8 * PL_MIB)
#define STEPS_PER_DOUBLING 8
#define ENOUGH_COMPLETED_PODS 3
/* Too generous is this many times the suggestion, and this much more. */
#define GENEROUS_FACTOR 4
#define GENEROUS_BYTES (256 * PL_MIB)

const char *pl_advice_verdict_name(enum pl_advice_verdict verdict)
{
    static const char *const names[] = {
        [PL_WOULD_BE_EVICTED] = "would be evicted",
        [PL_NO_LIMIT] = "no limit",
        [PL_TOO_GENEROUS] = "too generous",
        [PL_FINE] = "fine",
        [PL_TOO_LITTLE_EVIDENCE] = "too little evidence",
    };
    return names[verdict];
}

const char *pl_allowance_list(const struct pl_allowance *allowance)
{
    if (allowance->kind == PL_SCOPE_EMPTY_DIR)
        return "volumes";
    return allowance->role == PL_CONTAINER_APP ? "containers" : "initContainers";
}

const pl_json *pl_allowance_find(const struct pl_allowance *allowance, const pl_json *template)
{
    PL_JSON_FOREACH (item, pl_json_at(template, pl_allowance_list(allowance)))
        if (pl_json_string_is(item, "name", allowance->name) &&
            (allowance->kind != PL_SCOPE_EMPTY_DIR ||
             (pl_json_at(item, "emptyDir") && !*pl_json_string_or(item, "emptyDir.medium", ""))))
            return item;
    return NULL;
}

/* To a figure that a person would write, and that does not move with every byte. */
static int64_t round_up(int64_t bytes, int64_t step)
{
    while (bytes / step >= 2 * STEPS_PER_DOUBLING)
        step *= 2;
    return pl_max(1, (bytes + step - 1) / step) * step;
}

static int64_t need_of(struct pl_high peak)
{
    return peak.bytes + (peak.bound == PL_BOUND_EXACT ? peak.bytes / MARGIN_DIVISOR : peak.bytes);
}

/* A refused write leaves the figure a little under the limit. */
static bool passes(struct pl_high peak, int64_t limit_bytes)
{
    return peak.bytes > limit_bytes ||
           (peak.bound == PL_BOUND_CUT_SHORT && peak.bytes >= limit_bytes - limit_bytes / 10);
}

static void add_logs(const struct pl_history *history, int64_t retention_bytes,
                     struct pl_suggestion *container)
{
    const struct pl_history_scope *logs =
        pl_history_scope(history, PL_SCOPE_LOGS, container->present->name);

    container->limit_bytes += pl_max(retention_bytes, logs ? need_of(logs->highest) : 0);
    if (!logs)
        return;
    /* The two peaks need not have come together. */
    container->peak.bytes =
        pl_min(container->peak.bytes + logs->highest.bytes, history->total.highest.bytes);
    if (logs->highest.bound == PL_BOUND_CUT_SHORT)
        container->peak.bound = PL_BOUND_CUT_SHORT;
    container->typical_bytes =
        pl_min(container->typical_bytes + logs->typical_bytes, container->peak.bytes);
    container->is_below_log_retention = container->present->limit_bytes < retention_bytes;
}

static struct pl_suggestion suggest(const struct pl_history *history,
                                    const struct pl_history_scope *scope, int64_t retention_bytes)
{
    const struct pl_allowance *present = &scope->allowance;
    struct pl_suggestion suggestion = {
        .present = present,
        .peak = scope->highest,
        .typical_bytes = scope->typical_bytes,
        .limit_bytes = pl_max(SMALLEST_NEED_BYTES, need_of(scope->highest)),
    };

    if (present->kind == PL_SCOPE_LAYER) {
        add_logs(history, retention_bytes, &suggestion);
        suggestion.request_bytes = suggestion.typical_bytes;
    }
    /* An init container has no limit of its own: it only adds to the pod's. */
    suggestion.would_evict =
        present->role != PL_CONTAINER_INIT && passes(suggestion.peak, present->limit_bytes);
    suggestion.limit_bytes = round_up(suggestion.limit_bytes, LIMIT_STEP_BYTES);
    return suggestion;
}

static bool is_long_running(const struct pl_suggestion *each)
{
    return each->present->kind == PL_SCOPE_LAYER && each->present->role != PL_CONTAINER_INIT;
}

/* What no container's own limit covers. */
struct burden {
    int64_t request_bytes;
    int64_t limit_bytes;
};

static struct burden burden_of(const struct pl_recommendation *advice)
{
    struct burden burden = { 0 };
    int64_t covered_bytes = 0;

    for (const struct pl_suggestion *each = advice->scopes;
         each < advice->scopes + advice->scope_count; each++) {
        bool is_volume = each->present->kind == PL_SCOPE_EMPTY_DIR;
        if (is_volume || (each->is_injected && each->present->limit_bytes == PL_UNLIMITED)) {
            burden.request_bytes += each->typical_bytes;
            burden.limit_bytes += each->limit_bytes;
        } else if (is_long_running(each)) {
            covered_bytes += each->is_injected
                                 ? pl_min(each->present->limit_bytes, each->limit_bytes)
                                 : each->limit_bytes;
        }
    }
    /* The pod may hold more than its scopes tell, as in ConfigMaps. */
    burden.limit_bytes = pl_max(burden.limit_bytes, need_of(advice->pod.peak) - covered_bytes);
    return burden;
}

static void finish_suggestion(struct pl_suggestion *each, struct burden burden,
                              struct pl_high pod_peak)
{
    const struct pl_allowance *present = each->present;

    each->limit_bytes = round_up(each->limit_bytes + burden.limit_bytes, LIMIT_STEP_BYTES);
    /* A pod that was cut short gives no ground for taking anything away. */
    if (each->peak.bound == PL_BOUND_CUT_SHORT && present->limit_bytes != PL_UNLIMITED)
        each->limit_bytes =
            pl_max(each->limit_bytes, pl_min(present->limit_bytes, PL_MAX_HISTORY_BYTES));
    /* Nor does it tell which of its emptyDirs wanted the room. */
    else if (each->peak.bound == PL_BOUND_CUT_SHORT && present->kind == PL_SCOPE_EMPTY_DIR)
        each->limit_bytes =
            pl_max(each->limit_bytes, round_up(need_of(pod_peak), LIMIT_STEP_BYTES));
    if (present->kind == PL_SCOPE_LAYER)
        each->request_bytes =
            pl_min(round_up(each->request_bytes + burden.request_bytes, PL_MIB), each->limit_bytes);
}

/* The template's first container, or NULL. */
static struct pl_suggestion *carrier_of(struct pl_recommendation *advice)
{
    for (struct pl_suggestion *each = advice->scopes; each < advice->scopes + advice->scope_count;
         each++)
        if (is_long_running(each) && each->present->role == PL_CONTAINER_APP && !each->is_injected)
            return each;
    return NULL;
}

static void share_out(struct pl_recommendation *advice)
{
    struct burden burden = burden_of(advice);
    const struct pl_suggestion *carrier = carrier_of(advice);

    for (struct pl_suggestion *each = advice->scopes; each < advice->scopes + advice->scope_count;
         each++)
        finish_suggestion(each, each == carrier ? burden : (struct burden){ 0 }, advice->pod.peak);
}

/* ---- LimitRanges ---- */

static int64_t limit_or_default(const struct pl_suggestion *each,
                                const struct pl_limit_range *range)
{
    int64_t bytes = each->present->limit_bytes;
    return bytes == PL_UNLIMITED ? range->default_limit_bytes : bytes;
}

/* Pods that are older than a default lack it, and the next ones will have it. */
static bool passes_default(const struct pl_recommendation *advice,
                           const struct pl_limit_range *range)
{
    int64_t sum_bytes = 0, init_bytes = 0;
    bool is_defaulted = false, is_passed = false;

    for (const struct pl_suggestion *each = advice->scopes;
         each < advice->scopes + advice->scope_count; each++) {
        if (each->present->kind != PL_SCOPE_LAYER)
            continue;
        int64_t bytes = limit_or_default(each, range);
        bool gets_default = each->present->limit_bytes == PL_UNLIMITED && bytes > 0;
        is_defaulted |= gets_default;
        if (is_long_running(each))
            sum_bytes = pl_add_saturating(sum_bytes, bytes);
        else
            init_bytes = pl_max(init_bytes, bytes);
        is_passed |= gets_default && is_long_running(each) && passes(each->peak, bytes);
    }
    return is_passed || (is_defaulted && passes(advice->pod.peak, pl_max(sum_bytes, init_bytes)));
}

/* The sums that admission will see, with an injected container as it is. */
static struct burden admitted(const struct pl_recommendation *advice,
                              const struct pl_limit_range *range)
{
    struct burden sum = { 0 };

    for (const struct pl_suggestion *each = advice->scopes;
         each < advice->scopes + advice->scope_count; each++) {
        if (!is_long_running(each))
            continue;
        sum.request_bytes =
            pl_add_saturating(sum.request_bytes, each->is_injected ? each->present->request_bytes
                                                                   : each->request_bytes);
        sum.limit_bytes = pl_add_saturating(
            sum.limit_bytes, each->is_injected ? limit_or_default(each, range) : each->limit_bytes);
    }
    return sum;
}

static void raise_request(struct pl_suggestion *each, int64_t bytes)
{
    if (bytes > each->request_bytes)
        each->request_bytes = pl_min((bytes + PL_MIB - 1) / PL_MIB * PL_MIB, each->limit_bytes);
}

static void raise_into_range(struct pl_recommendation *advice, const struct pl_limit_range *range)
{
    struct pl_range_bounds pod_ratio = { .ratio_thousandths = range->pod.ratio_thousandths };
    struct pl_suggestion *carrier = carrier_of(advice);

    for (struct pl_suggestion *each = advice->scopes; each < advice->scopes + advice->scope_count;
         each++) {
        if (each->present->kind != PL_SCOPE_LAYER || each->is_injected)
            continue;
        each->limit_bytes = pl_max(each->limit_bytes, range->container.min_bytes);
        raise_request(each, pl_range_least_request(range->container, each->limit_bytes));
        raise_request(each, pl_range_least_request(pod_ratio, each->limit_bytes));
    }
    int64_t short_bytes = range->pod.min_bytes - admitted(advice, range).request_bytes;
    if (carrier && short_bytes > 0) {
        carrier->request_bytes += short_bytes;
        carrier->limit_bytes = pl_max(carrier->limit_bytes, carrier->request_bytes);
    }
}

static void check_maximum(struct pl_recommendation *advice, const char *what, int64_t limit_bytes,
                          int64_t max_bytes)
{
    if (max_bytes && limit_bytes > max_bytes)
        pl_error_set(&advice->refusal, 0,
                     "a %s needs a limit of %s, and the namespace's LimitRange allows %s", what,
                     pl_size_format(limit_bytes).text, pl_size_format(max_bytes).text);
}

/* A limit is never lowered to fit: the evidence would not bear it out. */
static void check_range(struct pl_recommendation *advice, const struct pl_limit_range *range)
{
    struct burden sum = admitted(advice, range);

    *advice->refusal.text = '\0';
    if (sum.request_bytes < pl_range_least_request(range->pod, sum.limit_bytes) && sum.limit_bytes)
        pl_error_set(&advice->refusal, 0,
                     "a pod would request too little for the namespace's LimitRange");
    check_maximum(advice, "pod", pl_max(sum.limit_bytes, advice->pod.limit_bytes),
                  range->pod.max_bytes);
    for (size_t i = 0; i < advice->scope_count; i++)
        if (advice->scopes[i].present->kind == PL_SCOPE_LAYER && !advice->scopes[i].is_injected)
            check_maximum(advice, "container", advice->scopes[i].limit_bytes,
                          range->container.max_bytes);
}

/* ---- The pod as a whole ---- */

static void sum_up(struct pl_recommendation *advice)
{
    struct pl_suggestion *pod = &advice->pod;

    for (const struct pl_suggestion *each = advice->scopes;
         each < advice->scopes + advice->scope_count; each++) {
        pod->would_evict |= each->would_evict;
        pod->is_below_log_retention |= each->is_below_log_retention;
        if (is_long_running(each) && !each->is_injected) {
            pod->request_bytes += each->request_bytes;
            pod->limit_bytes += each->limit_bytes;
        }
    }
    /* The pod gets the larger of that sum and any init container's figure. */
    for (size_t i = 0; i < advice->scope_count; i++) {
        if (advice->scopes[i].present->role != PL_CONTAINER_INIT)
            continue;
        pod->request_bytes = pl_max(pod->request_bytes, advice->scopes[i].request_bytes);
        pod->limit_bytes = pl_max(pod->limit_bytes, advice->scopes[i].limit_bytes);
    }
}

/* Time counts while a pod has the scope: replicas side by side count once, and gaps not at all. */
static bool is_well_known(const struct pl_history *history, size_t scope, int64_t min_history_ns)
{
    int64_t completed = 0, ended = 0, longest_running_ns = 0, ended_ns = 0;

    for (size_t i = 0; i < history->pod_count; i++) {
        const struct pl_history_pod *pod = &history->pods[i];
        if (!pl_history_figures(pod, scope))
            continue;
        int64_t watched_ns =
            pl_max(0, pod->observed_ns - pl_max(pod->started_ns, history->first_seen_ns));
        completed += pod->completed;
        ended += pod->ended_ns != 0;
        if (pod->ended_ns)
            ended_ns = pl_add_saturating(ended_ns, watched_ns);
        else
            longest_running_ns = pl_max(longest_running_ns, watched_ns);
    }
    /* A full list has lost the time of the pods before it, however many they were. */
    if (ended >= PL_HISTORY_ENDED_PODS)
        ended_ns = INT64_MAX;
    return pl_min(pl_add_saturating(ended_ns, longest_running_ns),
                  history->last_seen_ns - history->first_seen_ns) >= min_history_ns ||
           completed >= (strcmp(history->workload.kind, "Job") == 0 ? 1 : ENOUGH_COMPLETED_PODS);
}

static bool has_enough_evidence(const struct pl_history *history, int64_t min_history_ns)
{
    bool has_started = false;

    for (size_t i = 0; i < history->scope_count; i++) {
        const struct pl_allowance *scope = &history->scopes[i].allowance;
        if (scope->kind == PL_SCOPE_LOGS || history->scopes[i].is_retired)
            continue;
        if (!is_well_known(history, i, min_history_ns))
            return false;
        has_started |= scope->kind == PL_SCOPE_LAYER && scope->role == PL_CONTAINER_APP;
    }
    return has_started;
}

static bool is_generous(const struct pl_suggestion *suggestion)
{
    int64_t present_bytes = suggestion->present->limit_bytes;
    return present_bytes != PL_UNLIMITED &&
           present_bytes / GENEROUS_FACTOR >= suggestion->limit_bytes &&
           present_bytes - GENEROUS_BYTES >= suggestion->limit_bytes;
}

static enum pl_advice_verdict verdict_of(const struct pl_recommendation *advice)
{
    bool is_open_ended = advice->pod.peak.bound != PL_BOUND_EXACT;
    bool generous = is_generous(&advice->pod);

    for (size_t i = 0; i < advice->scope_count; i++)
        generous |= advice->scopes[i].present->kind == PL_SCOPE_EMPTY_DIR &&
                    is_generous(&advice->scopes[i]);
    if (advice->pod.would_evict)
        return PL_WOULD_BE_EVICTED;
    if (advice->pod.present->limit_bytes == PL_UNLIMITED)
        return PL_NO_LIMIT;
    if (!advice->has_enough_evidence || is_open_ended)
        return PL_TOO_LITTLE_EVIDENCE;
    return generous ? PL_TOO_GENEROUS : PL_FINE;
}

void pl_recommend(const struct pl_history *history, int64_t min_history_ns, const pl_json *template,
                  struct pl_recommendation *ret)
{
    const struct pl_history_scope *total = &history->total;

    ret->has_enough_evidence = has_enough_evidence(history, min_history_ns);
    ret->log_retention_bytes = history->log_retention_bytes ?: PL_DEFAULT_LOG_RETENTION_BYTES;
    ret->pod = (struct pl_suggestion){
        .present = &total->allowance,
        .peak = total->highest,
        .typical_bytes = total->typical_bytes,
        .would_evict =
            history->pods_over_limit > 0 || passes(total->highest, total->allowance.limit_bytes),
    };
    ret->scope_count = 0;
    for (size_t i = 0; i < history->scope_count; i++) {
        const struct pl_history_scope *scope = &history->scopes[i];
        if (scope->allowance.kind == PL_SCOPE_LOGS || scope->is_retired)
            continue;
        struct pl_suggestion *each = &ret->scopes[ret->scope_count++];
        *each = suggest(history, scope, ret->log_retention_bytes);
        each->is_injected = template && !pl_allowance_find(&scope->allowance, template);
    }
    share_out(ret);
    raise_into_range(ret, &history->limit_range);
    sum_up(ret);
    check_range(ret, &history->limit_range);
    ret->passes_default = !ret->pod.would_evict && passes_default(ret, &history->limit_range);
    ret->pod.would_evict |= ret->passes_default;
    ret->verdict = verdict_of(ret);
}
