#include "evict/evictor.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/timer.h"
#include "evict/draft.h"
#include "evict/history.h"
#include "evict/kubelet.h"
#include "evict/notices.h"
#include "evict/recheck.h"
#include "evict/requests.h"
#include "evict/signals.h"

#define REQUEST_TIMEOUT_NS (15 * PL_SECOND) /* the Eviction API can take 10 s over a budget */

/* What one pod's effects need. The machine's own state is in the pod. */
struct pl_eviction {
    struct pl_evictor *evictor;
    struct pl_tracked_pod *pod;
    struct event *timer;
    struct pl_recheck recheck;
    struct pl_kube_call *call;
    struct pl_kube_call *owner_call;

    struct pl_draft draft;
    struct pl_last_figures last_figures;
    struct pl_offences offences; /* with this one; zero if they are not known */
    int64_t replace_after_ns;
    struct pl_notices notices;
    UT_hash_handle hh;
};

/* An event, with what its effects need. */
struct occasion {
    enum pl_eviction_event_type type;
    const struct pl_facts *facts;
    struct pl_decision decision;
    const char *detail; /* of a failure, or why the pod is spared */
    int64_t retry_after_ns;
};

static void dispatch(struct pl_eviction *eviction, struct occasion occasion);

/* Judges the pod by `occasion.facts`, or else by the watches. */
static void happen(struct pl_eviction *eviction, struct occasion occasion)
{
    struct pl_facts watched = pl_tracked_pod_facts(eviction->pod);
    occasion.facts = occasion.facts ?: &watched;
    struct pl_judgement judgement = pl_tracked_pod_judge(eviction->pod, occasion.facts);

    occasion.decision = pl_decision_of(eviction->pod, &judgement);
    pl_relief_decide(&eviction->evictor->relief, eviction->pod, occasion.facts, &occasion.decision);
    dispatch(eviction, occasion);
}

static const char *node_name(const struct pl_eviction *eviction)
{
    return eviction->evictor->records.node_name;
}

static bool is_relief(const struct pl_eviction *eviction)
{
    return pl_cause_is_relief(pl_record_cause(eviction->draft.snapshot));
}

/* ---- Fresh reads ---- */

static void measured(void *context)
{
    struct pl_eviction *eviction = context;

    pl_pod_usage_sample(eviction->pod->usage, pl_monotonic_ns()); /* relief goes by the pace */
    happen(eviction, (struct occasion){ .type = PL_EVENT_MEASURED });
}

static void rechecked(int error, const struct pl_facts *facts, void *context)
{
    struct pl_eviction *eviction = context;
    struct pl_error problem;

    if (error == -ENOENT) {
        struct pl_facts watched = pl_tracked_pod_facts(eviction->pod);
        dispatch(eviction, (struct occasion){ .type = PL_EVENT_RECHECKED,
                                              .facts = &watched,
                                              .detail = "it is gone or was replaced" });
    } else if (error < 0) {
        pl_error_set(&problem, error, "cannot read it afresh: %m");
        happen(eviction,
               (struct occasion){ .type = PL_EVENT_RECHECK_FAILED, .detail = problem.text });
    } else {
        happen(eviction, (struct occasion){ .type = PL_EVENT_RECHECKED, .facts = facts });
    }
}

static void owner_read(const struct pl_kube_response *response, void *context)
{
    struct pl_eviction *eviction = context;

    if (response->error < 0 || !pl_statefulset_has_moved_on(response->json, eviction->pod->object))
        return;
    eviction->replace_after_ns = pl_realtime_ns() - PL_MINUTE; /* past by any clock */
    happen(eviction, (struct occasion){ .type = PL_EVENT_ROLLED_OUT });
}

static int check_owner(struct pl_eviction *eviction)
{
    const struct pl_pod *pod = eviction->pod->object;
    if (eviction->owner_call || !pl_text_equal(pod->owner.kind, "StatefulSet") ||
        !pl_text_equal(pod->owner.api_version, "apps/v1"))
        return 0;

    PL_AUTO(pl_freep)
    char *path = pl_kube_path("/apis/apps/v1/namespaces/%s/statefulsets/%s", pod->namespace,
                              pod->owner.name);
    return pl_kube_send(eviction->evictor->kube, &(struct pl_kube_request){ .path = path },
                        owner_read, eviction, &eviction->owner_call);
}

/* ---- Requests ---- */

static struct pl_eviction_order order_of(const struct pl_eviction *eviction)
{
    return (struct pl_eviction_order){ eviction->pod->object, eviction->draft.snapshot,
                                       eviction->replace_after_ns, pl_realtime_ns() };
}

/* Relief is for the node's sake, and has a pace of its own. */
static void history_read(const struct pl_kube_response *response, void *context)
{
    struct pl_eviction *eviction = context;
    const struct pl_pod *pod = eviction->pod->object;
    int64_t now_ns = pl_realtime_ns();

    if ((response->error == 0 || response->error == -ENOENT) && !is_relief(eviction)) {
        eviction->offences =
            pl_offences_with(pl_history_offences(response->json, pod), pod, now_ns);
        int64_t wait_ns = pl_backoff_wait_ns(eviction->offences, pod, now_ns);
        eviction->replace_after_ns =
            wait_ns > 0 ? ((now_ns + wait_ns) / PL_SECOND + 1) * PL_SECOND : 0;
    }
    happen(eviction, (struct occasion){ .type = PL_EVENT_ACCEPTED });
}

static void answered(const struct pl_kube_response *response, void *context)
{
    struct pl_eviction *eviction = context;

    eviction->evictor->counters.eviction_errors_total += response->error < 0;
    happen(eviction, (struct occasion){ .type = pl_eviction_answer(response),
                                        .detail = response->message,
                                        .retry_after_ns = response->retry_after_ns });
}

static int send_request(struct pl_eviction *eviction)
{
    struct pl_kube *kube = eviction->evictor->kube;
    enum pl_request kind = eviction->pod->eviction.request;

    if (kind == PL_REQUEST_HISTORY) {
        eviction->offences = (struct pl_offences){ 0 };
        eviction->replace_after_ns = 0;
        return pl_history_read(kube, eviction->pod->object, history_read, eviction,
                               &eviction->call);
    }
    PL_AUTO(pl_eviction_request_done) struct pl_eviction_request built = { 0 };
    struct pl_eviction_order order = order_of(eviction);
    int r = pl_eviction_request(kind, &order, &built);
    struct pl_kube_request request = {
        .method = built.verb,
        .path = built.path,
        .body = built.body,
        .content_type = built.content_type,
        .timeout_ns = REQUEST_TIMEOUT_NS,
    };
    return r ?: pl_kube_send(kube, &request, answered, eviction, &eviction->call);
}

static int count_offence(struct pl_eviction *eviction)
{
    struct pl_eviction_order order = order_of(eviction);
    if (eviction->offences.rounds == 0)
        return 0;

    PL_AUTO(pl_freep) char *message = pl_eviction_message(&order);
    if (eviction->replace_after_ns > 0)
        pl_records_tell(&eviction->evictor->records, order.pod, "EvictionBackOff", "Wait", message);
    return message
               ? pl_history_write(eviction->evictor->kube, order.pod, eviction->offences, message)
               : -ENOMEM;
}

/* ---- Events in, effects out ---- */

static const char *why_spared(const struct pl_evictor *evictor, const struct occasion *occasion)
{
    const struct pl_policy *policy = &occasion->decision.policy;

    if (evictor->draining)
        return "the agent is stopping";
    if (occasion->type == PL_EVENT_RECHECKED && occasion->detail)
        return occasion->detail;
    if (policy->mode > PL_MODE_OBSERVE)
        return policy->reason;
    return policy->blocker ?: "the grounds for evicting it no longer hold";
}

static int note_fence(struct pl_eviction *eviction, const struct pl_decision *decision)
{
    int r = pl_draft_take_snapshot(&eviction->draft, decision, true);

    pl_info("pod %s/%s: stopped at the fence: %s", PL_POD_NAME(eviction->pod),
            pl_json_string_or(eviction->draft.snapshot, "message", ""));
    eviction->evictor->counters.fence_kills_total++;
    return r;
}

static int perform(struct pl_eviction *eviction, enum pl_effect effect,
                   const struct occasion *occasion)
{
    struct pl_tracked_pod *pod = eviction->pod;

    switch (effect) {
    case PL_EFFECT_MEASURE:
        return pl_pod_usage_refresh(pod->usage, measured, eviction);
    case PL_EFFECT_RECHECK:
        return pl_recheck_start(&eviction->recheck, eviction->evictor->kube, pod->object,
                                node_name(eviction), &pod->tracker->node, rechecked, eviction);
    case PL_EFFECT_SEND:
        return send_request(eviction);
    case PL_EFFECT_CANCEL:
        pl_recheck_cancel(&eviction->recheck);
        pl_kube_cancel(&eviction->call);
        return 0;
    case PL_EFFECT_COUNT_OFFENCE:
        return count_offence(eviction);
    case PL_EFFECT_CHECK_OWNER:
        return check_owner(eviction);
    case PL_EFFECT_TERMINATE:
        pl_signals_terminate(pod);
        return 0;
    case PL_EFFECT_KILL:
        pl_timer_start(eviction->timer, pl_signals_kill(pod));
        return 0;
    case PL_EFFECT_LIST_FILES:
        return pl_draft_list_files(&eviction->draft, occasion->decision.verdict.used);
    case PL_EFFECT_SNAPSHOT:
        return pl_draft_take_snapshot(&eviction->draft, &occasion->decision, false);
    case PL_EFFECT_SNAPSHOT_FENCED:
        return note_fence(eviction, &occasion->decision);
    case PL_EFFECT_RESTORE_SNAPSHOT:
        return pl_draft_inherit(&eviction->draft, occasion->facts->pod);
    case PL_EFFECT_RECORD:
        return pl_draft_publish(&eviction->draft, &eviction->evictor->records,
                                pod->eviction.outcome);
    case PL_EFFECT_LOG_SPARED:
        eviction->evictor->counters.spared_total++;
        return pl_info("pod %s/%s: spared: %s", PL_POD_NAME(pod),
                       why_spared(eviction->evictor, occasion));
    case PL_EFFECT_LOG_FAILURE:
        return pl_warn("pod %s/%s: not evicted yet: %s", PL_POD_NAME(pod),
                       occasion->detail ?: "no answer");
    default:
        return pl_warn("pod %s/%s: deleting it instead: %s", PL_POD_NAME(pod),
                       occasion->detail ?: "the kubelet has not ended it");
    }
}

static bool is_marked(const struct pl_eviction *eviction, const struct occasion *occasion)
{
    PL_AUTO(pl_json_freep) pl_json *snapshot = NULL;
    return !eviction->pod->eviction.accepted && occasion->decision.policy.mode != PL_MODE_EXEMPT &&
           pl_eviction_annotation(occasion->facts->pod, node_name(eviction), &snapshot) == 0;
}

static struct pl_standing standing_of(const struct pl_eviction *eviction,
                                      const struct occasion *occasion)
{
    struct pl_tracked_pod *pod = eviction->pod;
    const struct pl_pod *object = occasion->facts->pod;
    int64_t due_ns =
        pod->eviction.accepted ? pl_backoff_due_ns(object) : eviction->replace_after_ns;
    int64_t grace_seconds;

    if (pl_grace_seconds(object, &grace_seconds) < 0 && !pod->told_of_bad_grace) {
        pod->told_of_bad_grace = true;
        pl_warn("pod %s/%s: " PL_GRACE_ANNOTATION
                " must be a duration such as 30s; taking it as its terminationGracePeriodSeconds",
                PL_POD_NAME(pod));
    }
    return (struct pl_standing){
        .verdict = occasion->decision.verdict,
        .partial = pod->usage && occasion->decision.verdict.excess > 0 &&
                   pl_pod_usage_is_partial(pod->usage),
        .listing = eviction->draft.listing,
        .still_filling =
            pod->usage && is_relief(eviction) &&
            pl_relief_is_outgrown(&eviction->evictor->relief, eviction->draft.snapshot, pod),
        .has_owner = object->owner.uid,
        .running = pl_tracked_pod_is_running(pod),
        .stopping = object->failing || object->terminating || pl_pod_has_ended(object),
        .ready = object->ready || object->has_ready_container || object->has_address,
        .ended = pl_pod_has_ended(object),
        .gone = pod->deleted,
        .marked = is_marked(eviction, occasion),
        .deleted_as_asked = pl_eviction_shows(object, pod->eviction.request),
        .grace_ns = grace_seconds * PL_SECOND,
        .wait_ns = pl_max(due_ns - occasion->facts->now_ns, 0),
    };
}

/* An effect that fails is left to its phase's deadline. */
static void dispatch(struct pl_eviction *eviction, struct occasion occasion)
{
    struct pl_tracked_pod *pod = eviction->pod;
    struct pl_eviction_event event = {
        .type = occasion.type,
        .pod = standing_of(eviction, &occasion),
        .method = eviction->evictor->options->method,
        .draining = eviction->evictor->draining,
        .retry_after_ns = occasion.retry_after_ns,
    };
    int64_t now_ns = pl_monotonic_ns();
    struct pl_eviction_step step = pl_eviction_step(pod->eviction, &event, now_ns);
    int64_t deadline_ns = pl_eviction_deadline(&step.state, now_ns);

    pod->eviction = step.state;
    if (deadline_ns != PL_UNLIMITED)
        pl_timer_start(eviction->timer, deadline_ns - now_ns);
    for (size_t i = 0; i < step.effect_count; i++)
        pl_tracked_pod_note(pod, PL_TASK_EVICT, perform(eviction, step.effects[i], &occasion));
}

/* ---- The pods ---- */

static void review_now(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    pl_tracked_pod_review(((struct pl_eviction *)context)->pod);
}

static void eviction_free(struct pl_eviction *eviction)
{
    pl_recheck_cancel(&eviction->recheck);
    pl_kube_cancel(&eviction->call);
    pl_kube_cancel(&eviction->owner_call);
    pl_event_free(eviction->timer);
    pl_draft_done(&eviction->draft);
    free(eviction);
}
PL_DEFINE_CLEANUP(struct pl_eviction *, eviction_free)

static struct pl_eviction *find(const struct pl_evictor *evictor, const char *uid)
{
    struct pl_eviction *eviction;
    HASH_FIND_STR(evictor->evictions, uid, eviction);
    return eviction;
}

static struct pl_eviction *add(struct pl_evictor *evictor, struct pl_tracked_pod *pod)
{
    PL_AUTO(eviction_freep) struct pl_eviction *eviction = calloc(1, sizeof(*eviction));
    if (!eviction)
        return NULL;
    eviction->evictor = evictor;
    eviction->pod = pod;
    eviction->timer = evtimer_new(pl_kube_base(evictor->kube), review_now, eviction);
    eviction->draft = (struct pl_draft){ .pod = pod, .listed = eviction->timer };
    if (eviction->timer)
        HASH_ADD_KEYPTR(hh, evictor->evictions, pod->uid, strlen(pod->uid), eviction);
    return eviction->hh.tbl ? PL_MOVE(eviction) : NULL;
}

void pl_evictor_review(struct pl_evictor *evictor, struct pl_tracked_pod *pod,
                       const struct pl_facts *facts, const struct pl_judgement *judgement)
{
    struct pl_eviction *eviction = find(evictor, pod->uid) ?: add(evictor, pod);
    struct pl_decision decision = pl_decision_of(pod, judgement);

    if (!eviction) {
        pl_tracked_pod_note(pod, PL_TASK_EVICT, -ENOMEM);
        return;
    }
    if (pl_kubelet_eviction_follow(&eviction->last_figures, pod, evictor->relief.disks,
                                   &evictor->records) < 0)
        pl_warn("pod %s/%s: its eviction by the kubelet is not recorded", PL_POD_NAME(pod));
    pl_relief_decide(&evictor->relief, pod, facts, &decision);
    dispatch(eviction,
             (struct occasion){ .type = PL_EVENT_REVIEWED, .facts = facts, .decision = decision });
    if (pl_eviction_is_committed(&pod->eviction))
        return;
    pl_notices_give(&eviction->notices, &evictor->records, pod, &decision);
    /* Its wake-up moves on from the warning to the limit. */
    if (decision.verdict.action == PL_ACTION_WARN)
        pl_timer_start(eviction->timer, 0);
}

void pl_evictor_forget(struct pl_evictor *evictor, const char *uid)
{
    struct pl_eviction *eviction = find(evictor, uid);
    if (!eviction)
        return;
    HASH_DEL(evictor->evictions, eviction);
    eviction_free(eviction);
}

bool pl_evictor_is_drained(const struct pl_evictor *evictor)
{
    for (const struct pl_eviction *each = evictor->evictions; each; each = each->hh.next)
        if (pl_eviction_is_busy(&each->pod->eviction))
            return false;
    return pl_records_are_delivered(&evictor->records);
}

void pl_evictor_init(struct pl_evictor *evictor, const struct pl_evictor_options *options,
                     const char *node_name, struct pl_kube *kube, struct pl_reporter *reporter,
                     const struct pl_disk_monitor *disks)
{
    *evictor = (struct pl_evictor){
        .options = options,
        .kube = kube,
        .records = { .kube = kube,
                     .reporter = reporter,
                     .node_name = node_name,
                     .counters = &evictor->counters },
        .relief = { .options = &options->relief,
                    .reporter = reporter,
                    .disks = disks,
                    .counters = &evictor->counters },
    };
}

void pl_evictor_done(struct pl_evictor *evictor)
{
    pl_records_done(&evictor->records);
    pl_relief_done(&evictor->relief);
}
