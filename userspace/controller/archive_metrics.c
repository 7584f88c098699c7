#include "controller/historian.h"

#include "history/recommend.h"

enum family {
    PODS,
    USED,
    PEAK,
    TYPICAL,
    AT_LEAST,
    REQUEST,
    LIMIT,
    SUGGESTED_REQUEST,
    SUGGESTED_LIMIT,
    WOULD_EVICT,
    FAMILY_COUNT
};

static const struct {
    const char *name, *help;
} families[FAMILY_COUNT] = {
    [PODS] = { "running_pods", "The workload's pods that run." },
    [USED] = { "used_bytes", "What its fullest running pod holds." },
    [PEAK] = { "peak_bytes",
               "The most that any of its pods has held, in the history that is kept." },
    [TYPICAL] = { "typical_peak_bytes", "The median of its pods' peaks." },
    [AT_LEAST] = { "peak_is_lower_bound", "1 if its usage is still growing, or was cut short." },
    [REQUEST] = { "request_bytes", "The ephemeral-storage request of its newest pod." },
    [LIMIT] = { "limit_bytes", "The ephemeral-storage limit of its newest pod, if it has one." },
    [SUGGESTED_REQUEST] = { "suggested_request_bytes", "The request that is suggested for a pod." },
    [SUGGESTED_LIMIT] = { "suggested_limit_bytes", "The limit that is suggested for a pod." },
    [WOULD_EVICT] = { "would_evict", "1 if its peaks pass one of its present limits." },
};

struct page {
    struct pl_prometheus *text;
    enum family family;
};

static void write_sample(void *value, void *context)
{
    const struct pl_history *history = ((struct pl_archive_entry *)value)->history;
    const struct page *page = context;
    struct pl_recommendation advice;
    if (pl_history_is_empty(history) || history->total.highest.bytes == 0)
        return;

    pl_recommend(history, PL_DEFAULT_MIN_HISTORY_NS, NULL, &advice);
    const int64_t figures[FAMILY_COUNT] = {
        [PODS] = history->running_pods,
        [USED] = history->used_bytes,
        [PEAK] = advice.pod.peak.bytes,
        [TYPICAL] = advice.pod.typical_bytes,
        [AT_LEAST] = advice.pod.peak.bound != PL_BOUND_EXACT,
        [REQUEST] = advice.pod.present->request_bytes,
        [LIMIT] = advice.pod.present->limit_bytes,
        [SUGGESTED_REQUEST] = advice.pod.request_bytes,
        [SUGGESTED_LIMIT] = advice.pod.limit_bytes,
        [WOULD_EVICT] = advice.pod.would_evict,
    };
    if (figures[page->family] != PL_UNLIMITED)
        pl_prometheus_integer(page->text,
                              PL_LABELS("namespace", history->namespace, "workload_kind",
                                        history->workload.kind, "workload", history->workload.name),
                              figures[page->family]);
}

void pl_archive_write_metrics(struct pl_archive *archive, struct pl_prometheus *text)
{
    struct pl_prometheus workloads = { .out = text->out, .prefix = "plimsoll_workload_" };

    pl_prometheus_single(text, "histories", "Workloads whose history it holds.",
                         (int64_t)pl_table_count(&archive->entries));
    pl_prometheus_single(text, "overdue_histories",
                         "Histories that wait for their turn to be written.", archive->overdue);
    pl_prometheus_single(text, "history_writes_total", "Histories written or deleted.",
                         archive->writes_total);
    pl_prometheus_single(text, "history_write_errors_total", "Writes of a history that failed.",
                         archive->write_errors_total);
    pl_prometheus_single(text, "damaged_histories_total",
                         "Stored histories that could not be read.", archive->damaged_total);
    for (struct page page = { &workloads, PODS }; page.family < FAMILY_COUNT; page.family++) {
        pl_prometheus_family(&workloads, families[page.family].name, families[page.family].help);
        pl_table_visit(&archive->entries, write_sample, &page);
    }
}
