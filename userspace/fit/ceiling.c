#include "fit/ceiling.h"

#include "base/number.h"
#include "fit/history.h"
#include "fit/totals.h"

/* A new pod has had no time to write, whatever its siblings have done. */
#define NEW_FOR_NS PL_MINUTE
/* A peak may be passed by a quarter. */
#define MARGIN_DIVISOR 4
/* The part of a node's room that ceilings which it cannot honour anyway leave to small pods. */
#define RESERVE_DIVISOR 20

int64_t pl_fit_expected_bytes(int64_t size_limit_bytes, struct pl_fit_evidence evidence)
{
    if (evidence.age_ns <= NEW_FOR_NS)
        return size_limit_bytes;
    int64_t shown_bytes =
        pl_min(size_limit_bytes,
               pl_add_saturating(evidence.peak_bytes, evidence.peak_bytes / MARGIN_DIVISOR));
    int64_t doubt_ns =
        pl_max(0, PL_FIT_KNOWN_AFTER_NS - pl_max(evidence.age_ns, evidence.observed_ns));
    return shown_bytes + (int64_t)((pl_amount)(size_limit_bytes - shown_bytes) * doubt_ns /
                                   (PL_FIT_KNOWN_AFTER_NS - NEW_FOR_NS));
}

/* ---- Gathering evidence ---- */

struct review {
    struct pl_fit_cluster *cluster;
    struct pl_table workloads; /* of struct pl_fit_evidence */
    int64_t now_ns;
};

/* A pod that its node has not reported has been watched by nobody. */
static struct pl_fit_evidence own_evidence(const struct pl_fit_resident *resident, int64_t now_ns)
{
    const struct pl_report *report = pl_fit_own_report(resident->node);
    if (!report || !resident->pod.started_ns || !pl_report_includes_pod(report, resident->uid))
        return (struct pl_fit_evidence){ 0 };
    const struct pl_report_peak *peak = pl_report_peak(report, resident->uid);
    int64_t watched_until_ns = pl_min(now_ns, report->expires_ns);
    int64_t age_ns =
        pl_max(0, pl_amount_clamp((pl_amount)watched_until_ns - resident->pod.started_ns));
    return (struct pl_fit_evidence){ age_ns, age_ns, peak ? peak->peak_bytes : 0 };
}

static void merge(struct pl_fit_evidence *evidence, const struct pl_fit_evidence *more)
{
    evidence->observed_ns = pl_max(evidence->observed_ns, more->observed_ns);
    evidence->peak_bytes = pl_max(evidence->peak_bytes, more->peak_bytes);
}

static int add_to_workload(struct review *review, struct pl_fit_resident *resident)
{
    const char *key = resident->pod.workload;
    struct pl_fit_evidence *workload = pl_table_get(&review->workloads, key);
    if (!key)
        return 0;
    if (!workload) {
        workload = calloc(1, sizeof(*workload));
        if (!workload || !pl_table_add(&review->workloads, key, workload)) {
            free(workload);
            return -ENOMEM;
        }
    }
    struct pl_fit_evidence own = own_evidence(resident, review->now_ns);
    merge(workload, &own);
    return 0;
}

static void add_history(void *value, void *context)
{
    const struct pl_fit_history *history = value;
    struct review *review = context;
    for (size_t i = 0; i < history->workload_count; i++) {
        struct pl_fit_evidence *workload = pl_table_get(&review->workloads, history->workloads[i]);
        if (workload)
            merge(workload, &history->evidence);
    }
}

static struct pl_fit_evidence evidence_for(const struct review *review,
                                           const struct pl_fit_resident *resident)
{
    struct pl_fit_evidence evidence = own_evidence(resident, review->now_ns);
    const struct pl_fit_evidence *siblings =
        pl_table_get(&review->workloads, resident->pod.workload);
    if (siblings)
        merge(&evidence, siblings);
    return evidence;
}

static int weigh(struct review *review, struct pl_fit_resident *resident)
{
    int64_t limit_bytes = resident->pod.scratch_bytes;
    int64_t unlikely_bytes =
        limit_bytes - pl_fit_expected_bytes(limit_bytes, evidence_for(review, resident));
    if (unlikely_bytes != resident->unlikely_bytes)
        pl_fit_cluster_touch(review->cluster, resident->node);
    resident->unlikely_bytes = unlikely_bytes;
    return 0;
}

static int for_each_ceiling(struct review *review,
                            int (*visit)(struct review *, struct pl_fit_resident *))
{
    for (size_t i = 0; i < review->cluster->place_count; i++) {
        const struct pl_fit_node *node = review->cluster->places[i].node;
        for (struct pl_fit_resident *it = node ? node->residents : NULL; it; it = it->next)
            if (it->pod.ceiling_bytes > 0 && visit(review, it) < 0)
                return -ENOMEM;
    }
    return 0;
}

int pl_fit_ceilings_review(struct pl_fit_cluster *cluster, int64_t now_ns)
{
    struct review review = { .cluster = cluster, .now_ns = now_ns };
    int r = for_each_ceiling(&review, add_to_workload);
    pl_table_visit(&cluster->histories, add_history, &review);
    r = r ?: for_each_ceiling(&review, weigh);
    pl_table_clear(&review.workloads, free);
    return r;
}

/* ---- Charging a node ---- */

/* What the pod holds above its request is out of the report's free space already. */
static int64_t still_expected(const struct pl_fit_resident *resident,
                              const struct pl_report *report)
{
    const struct pl_fit_pod *pod = &resident->pod;
    if (!report || pod->ceiling_bytes == 0)
        return pod->ceiling_bytes;
    const struct pl_report_peak *peak = pl_report_peak(report, resident->uid);
    int64_t counted_bytes =
        pl_max(pod->scratch_bytes - pod->ceiling_bytes, peak ? peak->used_bytes : 0);
    return pl_max(0, pl_max(0, pod->scratch_bytes - resident->unlikely_bytes) - counted_bytes);
}

/* The extender admits no more ceilings than fit, but other schedulers admit any. Such an excess
 * must not close the node, so a reserve stays open, against which the small ceilings count. */
int64_t pl_fit_ceilings_charge(const struct pl_fit_node *node, const struct pl_report *report,
                               int64_t room_bytes)
{
    int64_t reserve_bytes = room_bytes / RESERVE_DIVISOR;
    pl_amount all = 0, small = 0;
    for (const struct pl_fit_resident *it = node->residents; it; it = it->next) {
        int64_t bytes = still_expected(it, report);
        all += bytes;
        small += bytes <= reserve_bytes ? bytes : 0;
    }
    if (all <= room_bytes)
        return (int64_t)all;
    return room_bytes <= 0 ? 0 : room_bytes - pl_max(0, pl_amount_clamp(reserve_bytes - small));
}
