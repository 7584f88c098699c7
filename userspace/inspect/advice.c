#include "inspect/advice.h"

#include <inttypes.h>
#include <string.h>

#include "inspect/explanation_print.h"

#define INDENT 2
#define MAX_EXPLAINED_PODS 10

/* ---- Order ---- */

struct ranked {
    struct pl_history *history;
    int urgency; /* the least comes first */
};

/* A leak comes straight after what would be evicted already. */
static int urgency_of(const struct pl_history *history, int64_t min_history_ns)
{
    struct pl_recommendation advice;
    pl_recommend(history, min_history_ns, NULL, &advice);
    if (advice.verdict == PL_WOULD_BE_EVICTED)
        return 0;
    return advice.pod.peak.bound != PL_BOUND_EXACT ? 1 : 1 + (int)advice.verdict;
}

static int most_urgent_first(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    int order = PL_COMPARE(a->urgency, b->urgency);
    order = order ?: PL_COMPARE(b->history->total.highest.bytes, a->history->total.highest.bytes);
    order = order ?: strcmp(a->history->namespace, b->history->namespace);
    return order ?: strcmp(a->history->workload.name, b->history->workload.name);
}

int pl_advice_sort(struct pl_histories *histories, int64_t min_history_ns)
{
    PL_AUTO(pl_freep) struct ranked *ranks = calloc(histories->count + 1, sizeof(*ranks));
    if (!ranks)
        return -ENOMEM;
    for (size_t i = 0; i < histories->count; i++)
        ranks[i] =
            (struct ranked){ histories->items[i], urgency_of(histories->items[i], min_history_ns) };
    qsort(ranks, histories->count, sizeof(*ranks), most_urgent_first);
    for (size_t i = 0; i < histories->count; i++)
        histories->items[i] = ranks[i].history;
    return 0;
}

/* ---- Tables ---- */

struct pl_quantity_text pl_high_format(struct pl_high high)
{
    struct pl_quantity_text text;
    snprintf(text.text, sizeof(text.text), "%s%.40s",
             high.bound == PL_BOUND_EXACT ? "" : ">=", pl_size_format(high.bytes).text);
    return text;
}

static struct pl_time_text span(int64_t duration_ns)
{
    return pl_duration_format(pl_max(1, duration_ns / PL_SECOND) * PL_SECOND);
}

static void add_text(struct pl_grid *grid, const char *text)
{
    pl_grid_add(grid, PL_TONE_PLAIN, "%s", text);
}

static void add_size(struct pl_grid *grid, int64_t bytes)
{
    add_text(grid, bytes == 0 || bytes == PL_UNLIMITED ? "-" : pl_size_format(bytes).text);
}

static void add_figure_headings(struct pl_grid *grid)
{
    static const char *const headings[] = { ">TYPICAL",     ">PEAK",      ">REQUEST", ">LIMIT",
                                            ">NEW-REQUEST", ">NEW-LIMIT", NULL };
    for (const char *const *heading = headings; *heading; heading++)
        pl_grid_add_heading(grid, *heading);
}

static void add_figures(struct pl_grid *grid, const struct pl_suggestion *suggestion)
{
    add_text(grid, pl_size_format(suggestion->typical_bytes).text);
    pl_grid_add(grid, suggestion->would_evict ? PL_TONE_BAD : PL_TONE_PLAIN, "%s",
                pl_high_format(suggestion->peak).text);
    add_size(grid, suggestion->present->request_bytes);
    add_size(grid, suggestion->present->limit_bytes);
    add_size(grid, suggestion->request_bytes);
    add_size(grid, suggestion->limit_bytes);
}

static const char *kind_of(const struct pl_suggestion *suggestion)
{
    if (suggestion->present->kind == PL_SCOPE_EMPTY_DIR)
        return "emptyDir";
    return suggestion->present->role == PL_CONTAINER_APP ? "container" : "initContainer";
}

/* What qualifies the verdict, or NULL. */
static const char *caveat_of(const struct pl_recommendation *advice)
{
    if (advice->pod.peak.bound != PL_BOUND_EXACT)
        return advice->pod.peak.bound == PL_BOUND_GROWING ? "still growing" : "cut short";
    if (*advice->refusal.text && advice->verdict < PL_FINE)
        return "needs more than its LimitRange allows";
    if (advice->passes_default)
        return "under its LimitRange's default";
    if (advice->pod.is_below_log_retention)
        return "limit below log retention";
    return advice->has_enough_evidence || advice->verdict == PL_TOO_LITTLE_EVIDENCE
               ? NULL
               : "little evidence";
}

static void add_verdict(struct pl_grid *grid, const struct pl_recommendation *advice)
{
    static const enum pl_tone tones[] = {
        [PL_WOULD_BE_EVICTED] = PL_TONE_BAD,      [PL_NO_LIMIT] = PL_TONE_WARNING,
        [PL_TOO_GENEROUS] = PL_TONE_WARNING,      [PL_FINE] = PL_TONE_GOOD,
        [PL_TOO_LITTLE_EVIDENCE] = PL_TONE_PLAIN,
    };
    const char *caveat = caveat_of(advice);
    pl_grid_add(grid, tones[advice->verdict], "%s%s%s%s", pl_advice_verdict_name(advice->verdict),
                caveat ? " (" : "", caveat ?: "", caveat ? ")" : "");
}

static void add_scope_row(struct pl_grid *grid, const struct pl_suggestion *each, bool namespaces)
{
    if (namespaces)
        add_text(grid, "");
    pl_grid_add(grid, PL_TONE_PLAIN, "  %s/%s", kind_of(each), each->present->name);
    for (int blank = 0; blank < 3; blank++)
        add_text(grid, "");
    add_figures(grid, each);
    pl_grid_add(grid, PL_TONE_BAD, "%s", each->would_evict ? "passes its limit" : "");
}

static void add_rows(struct pl_grid *grid, const struct pl_history *history,
                     struct pl_advice_style style)
{
    struct pl_recommendation advice;
    pl_recommend(history, style.min_history_ns, NULL, &advice);

    if (style.namespaces)
        add_text(grid, history->namespace);
    pl_grid_add(grid, PL_TONE_PLAIN, "%s/%s", history->workload.kind, history->workload.name);
    pl_grid_add(grid, PL_TONE_PLAIN, "%" PRId64, pl_census_total(&history->census));
    add_text(grid, span(history->last_seen_ns - history->first_seen_ns).text);
    pl_grid_add(grid, PL_TONE_PLAIN, "%s ago", span(style.now_ns - history->last_seen_ns).text);
    add_figures(grid, &advice.pod);
    add_verdict(grid, &advice);
    for (size_t i = 0; style.wide && i < advice.scope_count; i++)
        add_scope_row(grid, &advice.scopes[i], style.namespaces);
}

void pl_advice_print_table(struct pl_terminal *terminal, const struct pl_histories *histories,
                           struct pl_advice_style style)
{
    struct pl_grid grid = { 0 };

    if (style.namespaces)
        pl_grid_add_heading(&grid, "NAMESPACE");
    pl_grid_add_heading(&grid, "WORKLOAD");
    pl_grid_add_heading(&grid, ">PODS");
    pl_grid_add_heading(&grid, ">OVER");
    pl_grid_add_heading(&grid, ">SEEN");
    add_figure_headings(&grid);
    pl_grid_add_heading(&grid, "VERDICT");
    for (size_t i = 0; i < histories->count; i++)
        add_rows(&grid, histories->items[i], style);
    pl_grid_print(&grid, terminal);
}

/* ---- JSON ---- */

static void add_suggestion_json(struct pl_json_builder *json,
                                const struct pl_suggestion *suggestion)
{
    pl_json_add_integer(json, "typicalPeakBytes", suggestion->typical_bytes);
    pl_json_add_integer(json, "peakBytes", suggestion->peak.bytes);
    pl_json_add_bool(json, "atLeast", suggestion->peak.bound != PL_BOUND_EXACT);
    pl_json_add_string(json, "atLeastBecause", pl_bound_name(suggestion->peak.bound));
    pl_add_bytes(json, "requestBytes", suggestion->present->request_bytes);
    pl_add_bytes(json, "limitBytes", suggestion->present->limit_bytes);
    pl_add_bytes(json, "suggestedRequestBytes", suggestion->request_bytes);
    pl_json_add_integer(json, "suggestedLimitBytes", suggestion->limit_bytes);
    pl_json_add_bool(json, "wouldEvict", suggestion->would_evict);
}

static void add_scopes_json(struct pl_json_builder *json, const char *key,
                            const struct pl_recommendation *advice, enum pl_scope_kind kind)
{
    pl_json_open_array(json, key);
    for (size_t i = 0; i < advice->scope_count; i++) {
        if (advice->scopes[i].present->kind != kind)
            continue;
        pl_json_open_object(json, NULL);
        pl_json_add_string(json, "name", advice->scopes[i].present->name);
        if (advice->scopes[i].present->role != PL_CONTAINER_APP)
            pl_json_add_bool(json, "init", true);
        add_suggestion_json(json, &advice->scopes[i]);
        pl_json_close(json);
    }
    pl_json_close(json);
}

void pl_advice_add_json(struct pl_json_builder *json, const struct pl_history *history,
                        int64_t min_history_ns)
{
    struct pl_recommendation advice;
    pl_recommend(history, min_history_ns, NULL, &advice);

    pl_json_add_string(json, "namespace", history->namespace);
    pl_json_add_string(json, "kind", history->workload.kind);
    pl_json_add_string(json, "name", history->workload.name);
    pl_json_add_string(json, "apiVersion", history->workload.api_version);
    pl_json_add_integer(json, "pods", pl_census_total(&history->census));
    pl_json_add_integer(json, "runningPods", history->running_pods);
    pl_add_time(json, "firstSeenAt", history->first_seen_ns);
    pl_add_time(json, "lastSeenAt", history->last_seen_ns);
    add_suggestion_json(json, &advice.pod);
    pl_json_add_string(json, "verdict", pl_advice_verdict_name(advice.verdict));
    pl_json_add_bool(json, "enoughEvidence", advice.has_enough_evidence);
    pl_json_add_integer(json, "logRetentionBytes", advice.log_retention_bytes);
    pl_json_add_bool(json, "belowLogRetention", advice.pod.is_below_log_retention);
    add_scopes_json(json, "containers", &advice, PL_SCOPE_LAYER);
    add_scopes_json(json, "emptyDirs", &advice, PL_SCOPE_EMPTY_DIR);
}

/* ---- One workload's story ---- */

static void print_opening(struct pl_terminal *terminal, const struct pl_history *history,
                          const struct pl_recommendation *advice, int64_t now_ns)
{
    const char *caveat = caveat_of(advice);
    int64_t pods = pl_census_total(&history->census);

    pl_say(terminal, PL_TONE_HEADING, "%s %s/%s", history->workload.kind, history->namespace,
           history->workload.name);
    pl_say_line(terminal,
                " has had %" PRId64 " pod%s over %s, with %" PRId64 " running, as of %s ago.", pods,
                pods == 1 ? "" : "s", span(history->last_seen_ns - history->first_seen_ns).text,
                history->running_pods, span(now_ns - history->last_seen_ns).text);
    pl_say_line(terminal, "Its pods typically peak at %s, and the highest held %s%s.",
                pl_size_format(advice->pod.typical_bytes).text,
                advice->pod.peak.bound == PL_BOUND_EXACT ? "" : "at least ",
                pl_size_format(advice->pod.peak.bytes).text);
    pl_say_line(terminal, "Verdict: %s%s%s%s.", pl_advice_verdict_name(advice->verdict),
                caveat ? " (" : "", caveat ?: "", caveat ? ")" : "");
}

static void print_suggestions(struct pl_terminal *terminal, const struct pl_recommendation *advice)
{
    struct pl_grid grid = { .indent = INDENT };

    pl_say_section(terminal, "Limits");
    pl_grid_add_heading(&grid, "OF");
    add_figure_headings(&grid);
    add_text(&grid, "pod");
    add_figures(&grid, &advice->pod);
    for (size_t i = 0; i < advice->scope_count; i++) {
        pl_grid_add(&grid, PL_TONE_PLAIN, "%s/%s", kind_of(&advice->scopes[i]),
                    advice->scopes[i].present->name);
        add_figures(&grid, &advice->scopes[i]);
    }
    pl_grid_print(&grid, terminal);
    pl_say_line(
        terminal,
        "  Each new limit has a quarter to spare, or twice a figure that is only \"at least\".");
    pl_say_line(
        terminal,
        "  A container's also allows for %s of logs, and the first one's for the emptyDirs.",
        pl_size_format(advice->log_retention_bytes).text);
}

static void print_pods(struct pl_terminal *terminal, const struct pl_history *history,
                       int64_t now_ns)
{
    struct pl_grid grid = { .indent = INDENT };
    size_t running = 0, ended = 0;

    pl_say_section(terminal, "Its largest running pods, and the latest to end");
    pl_grid_add_heading(&grid, "POD");
    pl_grid_add_heading(&grid, ">USED");
    pl_grid_add_heading(&grid, ">PEAK");
    pl_grid_add_heading(&grid, "STATE");
    for (size_t i = 0; i < history->pod_count; i++) {
        const struct pl_history_pod *pod = &history->pods[i];
        if (++*(pod->ended_ns ? &ended : &running) > MAX_EXPLAINED_PODS)
            continue;
        add_text(&grid, pod->name);
        add_size(&grid, pod->total.used_bytes);
        add_text(&grid, pl_high_format(pod->total.peak).text);
        pl_grid_add(&grid, PL_TONE_PLAIN, "%s %s ago",
                    !pod->ended_ns   ? "running"
                    : pod->completed ? "completed"
                                     : "ended",
                    span(now_ns - pod->observed_ns).text);
    }
    pl_grid_print(&grid, terminal);
}

static int compile(const struct pl_history *history, int64_t min_history_ns, pl_json **ret)
{
    struct pl_json_builder json = { 0 };

    pl_json_open_object(&json, NULL);
    pl_advice_add_json(&json, history, min_history_ns);
    pl_history_add_evictions_json(&json, history);
    pl_json_open_array(&json, "listedPods");
    for (size_t i = 0; i < history->pod_count; i++) {
        pl_json_open_object(&json, NULL);
        pl_history_pod_add_json(&json, &history->pods[i]);
        pl_json_close(&json);
    }
    return pl_json_finish(&json, ret);
}

void pl_advice_explain(struct pl_terminal *terminal, const struct pl_history *history, bool as_json,
                       struct pl_advice_style style)
{
    PL_AUTO(pl_json_freep) pl_json *story = NULL;
    struct pl_recommendation advice;

    terminal->error = terminal->error ?: compile(history, style.min_history_ns, &story);
    if (as_json) {
        pl_say_json(terminal, story);
        return;
    }
    pl_recommend(history, style.min_history_ns, NULL, &advice);
    print_opening(terminal, history, &advice, style.now_ns);
    print_suggestions(terminal, &advice);
    if (history->pod_count > 0)
        print_pods(terminal, history, style.now_ns);
    pl_workload_evictions_print(terminal, story, style.now_ns);
}
