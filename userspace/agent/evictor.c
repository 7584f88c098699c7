/* From a decision to a pod that has stopped and stays stopped.
 *
 *   idle -> measuring -> rechecking -> requesting -> holding
 *              ^             |             |
 *              +------- waiting <----------+
 *
 * Until the eviction is committed, each step decides again and can call it off. Once it is, the
 * pod's processes are killed on sight and only the request is repeated. */
#include "agent/state.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/timer.h"

#define REQUEST_TIMEOUT_NS (15 * PL_SECOND) /* the Eviction API can take 10 s over a budget */
#define FIRST_BACKOFF_NS (100 * PL_MILLISECOND)
#define MAX_BACKOFF_NS (5 * PL_SECOND)
#define MAX_RETRY_AFTER_NS (30 * PL_SECOND)
/* Lets a watch that lags behind the recheck catch up, and keeps a pod that hovers at its limit from
 * having its files walked without pause. */
#define SPARED_NS PL_SECOND
#define SURVEY_LIFE_NS (10 * PL_SECOND)
#define MIN_KILL_PERIOD_NS (5 * PL_MILLISECOND)
#define MAX_KILL_PERIOD_NS (100 * PL_MILLISECOND)

#define MAX_STATUS_ATTEMPTS 8
#define WATCH_LAG_NS (5 * PL_SECOND)
#define STOP_DEADLINE_NS PL_MINUTE

/* By then the reporter has read the records that an earlier agent stored. */
#define INHERIT_DELAY_NS (5 * PL_SECOND)
#define INHERIT_MAX_AGE_NS (10 * PL_MINUTE)

#define POD_NAME(resident) (resident)->pod->namespace, (resident)->pod->name

static void try_later(struct pl_resident *resident, int64_t at_least_ns)
{
    struct pl_eviction *eviction = &resident->eviction;
    int64_t backoff_ns =
        pl_min(FIRST_BACKOFF_NS << pl_min(eviction->failures++, 16), MAX_BACKOFF_NS);
    int64_t delay_ns = pl_max(backoff_ns, pl_min(at_least_ns, MAX_RETRY_AFTER_NS));

    eviction->step = PL_STEP_WAITING;
    eviction->not_before_ns = pl_monotonic_ns() + delay_ns;
    pl_timer_start(resident->timer, delay_ns);
}

static void rest(struct pl_eviction *eviction)
{
    pl_recheck_cancel(&eviction->recheck);
    eviction->step = PL_STEP_IDLE;
    eviction->failures = 0;
}

static void spare(struct pl_resident *resident, const char *reason)
{
    pl_info("pod %s/%s: spared: %s", POD_NAME(resident), reason);
    resident->agent->counters.spared_total++;
    rest(&resident->eviction);
    resident->eviction.method = resident->agent->options->method;
    resident->eviction.not_before_ns = pl_monotonic_ns() + SPARED_NS;
    pl_timer_start(resident->timer, SPARED_NS);
}

static const char *why_spared(const struct pl_decision *decision)
{
    if (decision->policy.mode > PL_MODE_OBSERVE)
        return decision->policy.reason;
    return decision->policy.blocker ?: "the grounds for evicting it no longer hold";
}

static int note_findings(struct pl_resident *resident, const struct pl_decision *decision,
                         bool fenced)
{
    pl_json *findings;
    int r = pl_announce_findings(resident, decision, fenced, &findings);
    if (r < 0)
        return r;
    pl_json_free(resident->eviction.findings);
    resident->eviction.findings = findings;
    return 0;
}

/* ---- The record ---- */

static void record(struct pl_resident *resident)
{
    struct pl_eviction *eviction = &resident->eviction;

    eviction->recorded = true;
    if (!eviction->inherited || !pl_announce_has_record(resident))
        pl_announce_record(resident, eviction->method == PL_METHOD_STATUS && eviction->accepted
                                         ? PL_OUTCOME_EVICTED
                                         : PL_OUTCOME_DELETED);
}

static void record_when_complete(struct pl_resident *resident)
{
    struct pl_eviction *eviction = &resident->eviction;

    if (eviction->accepted && !eviction->recorded && eviction->surveys == 0 &&
        (!eviction->inherited || pl_monotonic_ns() - eviction->accepted_ns > INHERIT_DELAY_NS))
        record(resident);
}

static void surveyed(const struct pl_survey_file *files, size_t count, void *context)
{
    struct pl_resident *resident = context;
    struct pl_eviction *eviction = &resident->eviction;
    pl_json *list;

    eviction->surveys--;
    if (count > 0 && pl_record_files(files, count, &list) == 0) {
        pl_json_free(eviction->files);
        eviction->files = list;
    }
    pl_timer_start(resident->timer, 0);
}

static void survey(struct pl_resident *resident)
{
    struct pl_eviction *eviction = &resident->eviction;
    int64_t now_ns = pl_monotonic_ns();

    if (eviction->surveyed_ns != 0 && now_ns - eviction->surveyed_ns < SURVEY_LIFE_NS)
        return;
    eviction->surveyed_ns = now_ns;
    if (pl_account_survey(resident->account, surveyed, resident) == 0)
        eviction->surveys++;
}

/* ---- The request ---- */

static void accept_eviction(struct pl_eviction *eviction)
{
    eviction->step = PL_STEP_HOLDING;
    eviction->committed = eviction->accepted = true;
    eviction->accepted_ns = pl_monotonic_ns();
    eviction->not_before_ns =
        eviction->accepted_ns + (FIRST_BACKOFF_NS << pl_min(eviction->attempt, 4));
    eviction->failures = 0;
}

static void accept_as_deleted(struct pl_eviction *eviction)
{
    eviction->method = PL_METHOD_DELETE;
    accept_eviction(eviction);
}

static void fall_back(struct pl_resident *resident, const char *reason)
{
    pl_warn("pod %s/%s: deleting it instead: %s", POD_NAME(resident), reason);
    resident->eviction.method = PL_METHOD_DELETE;
}

static void not_accepted(struct pl_resident *resident, const struct pl_kube_response *response,
                         bool refused)
{
    struct pl_eviction *eviction = &resident->eviction;
    resident->agent->counters.eviction_errors_total++;

    /* The Eviction API was chosen so that budgets hold, and they do until the fence has fired. */
    if (refused && (eviction->method == PL_METHOD_STATUS ||
                    (eviction->method == PL_METHOD_API && eviction->committed))) {
        fall_back(resident, response->message);
        eviction->failures = 0;
    } else if (eviction->failures == 0) {
        pl_warn("pod %s/%s: not evicted yet: %s", POD_NAME(resident), response->message);
    }
    try_later(resident,
              eviction->method == PL_METHOD_DELETE && refused ? 0 : response->retry_after_ns);
}

static void answered(const struct pl_kube_response *response, void *context)
{
    struct pl_resident *resident = context;
    struct pl_eviction *eviction = &resident->eviction;
    enum pl_answer answer = pl_eviction_answer(eviction->method, response);

    if (answer == PL_ANSWER_ACCEPTED) {
        eviction->attempt++;
        accept_eviction(eviction);
    } else if (answer != PL_ANSWER_GONE) {
        not_accepted(resident, response, answer == PL_ANSWER_REFUSED);
    } else if (eviction->committed) {
        accept_as_deleted(eviction);
    } else {
        spare(resident, "it is gone");
    }
    pl_resident_review(resident);
}

static void request(struct pl_resident *resident)
{
    struct pl_eviction *eviction = &resident->eviction;
    PL_AUTO(pl_eviction_request_done) struct pl_eviction_request built = { 0 };

    if (resident->deleted) {
        accept_as_deleted(eviction);
        return;
    }
    int r = pl_eviction_request(eviction->method, resident->pod, eviction->findings,
                                eviction->attempt + 1, &built);
    struct pl_kube_request call = {
        .method = built.verb,
        .path = built.path,
        .body = built.body,
        .content_type = built.content_type,
        .timeout_ns = REQUEST_TIMEOUT_NS,
    };
    eviction->step = PL_STEP_REQUESTING;
    eviction->sent_mark |= eviction->method == PL_METHOD_STATUS;
    if (r < 0 ||
        pl_kube_send(resident->agent->kube, &call, answered, resident, &eviction->call) < 0)
        try_later(resident, 0);
}

/* ---- Deciding again ---- */

/* From here the eviction ends only in the pod's, whatever it frees or gains. */
static void commit(struct pl_resident *resident, const struct pl_decision *decision)
{
    struct pl_eviction *eviction = &resident->eviction;
    if (note_findings(resident, decision, true) < 0)
        return;

    pl_info("pod %s/%s: stopped at the fence: %s", POD_NAME(resident),
            pl_json_string_or(eviction->findings, "message", ""));
    resident->agent->counters.fence_kills_total++;
    eviction->committed = true;
    survey(resident);
    if (eviction->step != PL_STEP_REQUESTING) {
        rest(eviction);
        request(resident);
    }
}

static void observe(struct pl_resident *resident)
{
    /* The survey was asked for with the measurement, and nothing is urgent. */
    if (resident->eviction.surveys > 0) {
        try_later(resident, 0);
        return;
    }
    resident->eviction.observed = true;
    rest(&resident->eviction);
    pl_announce_record(resident, PL_OUTCOME_OBSERVED);
}

static void rechecked(int error, const struct pl_facts *facts, void *context)
{
    struct pl_resident *resident = context;
    struct pl_eviction *eviction = &resident->eviction;

    if (error < 0 && error != -ENOENT) {
        if (eviction->failures == 0)
            pl_warn_errno(error, "pod %s/%s: not evicted yet: cannot read it afresh",
                          POD_NAME(resident));
        try_later(resident, 0);
        return;
    }
    struct pl_decision decision =
        facts ? pl_resident_decide(resident, facts) : (struct pl_decision){ 0 };
    if (decision.fired) {
        try_later(resident, 0);
        commit(resident, &decision);
    } else if (decision.action < PL_ACTION_OBSERVE ||
               (decision.action == PL_ACTION_OBSERVE && eviction->observed)) {
        spare(resident, facts ? why_spared(&decision) : "it is gone or was replaced");
    } else if (note_findings(resident, &decision, false) < 0) {
        try_later(resident, 0);
    } else if (decision.action == PL_ACTION_OBSERVE) {
        observe(resident);
    } else {
        request(resident);
    }
}

/* Logs and walked scopes have no fence in the kernel. This is theirs: like that one it needs no API
 * server, and acts only on a pod that is still writing. */
static bool is_outrunning(const struct pl_eviction *eviction, const struct pl_decision *decision)
{
    return eviction->step != PL_STEP_IDLE && decision->past_fence &&
           decision->used > eviction->first_used;
}

static void measured(void *context)
{
    struct pl_resident *resident = context;
    struct pl_agent *agent = resident->agent;
    struct pl_eviction *eviction = &resident->eviction;
    if (--eviction->measurements > 0 || eviction->step != PL_STEP_MEASURING)
        return;

    pl_account_sample(resident->account, pl_monotonic_ns()); /* relief goes by the pace */
    struct pl_facts facts = pl_resident_facts(resident);
    struct pl_decision decision = pl_resident_decide(resident, &facts);
    eviction->step = PL_STEP_RECHECKING;
    if (decision.fired || is_outrunning(eviction, &decision) ||
        (resident->deleted && decision.past_fence))
        commit(resident, &decision);
    if (!eviction->committed &&
        pl_recheck_start(&eviction->recheck, agent->kube, resident->pod, agent->options->node_name,
                         &agent->node, rechecked, resident) < 0)
        try_later(resident, 0);
    pl_resident_review(resident);
}

static void measure(struct pl_resident *resident, const struct pl_decision *decision)
{
    struct pl_eviction *eviction = &resident->eviction;

    if (eviction->step == PL_STEP_IDLE)
        eviction->first_used = decision->used;
    pl_recheck_cancel(&eviction->recheck);
    if (pl_tenant_refresh(resident->account->tenant, measured, resident) < 0) {
        try_later(resident, 0);
        return;
    }
    eviction->step = PL_STEP_MEASURING;
    eviction->measurements++;
    survey(resident);
}

/* Of a deleted pod nothing is left to evict or to read afresh, so only its fence acts. */
static bool is_wanted(const struct pl_resident *resident, const struct pl_decision *decision)
{
    if (resident->deleted)
        return decision->past_fence;
    return decision->action == PL_ACTION_EVICT ||
           (decision->action == PL_ACTION_OBSERVE && !resident->eviction.observed);
}

static void deliberate(struct pl_resident *resident, const struct pl_decision *decision)
{
    struct pl_eviction *eviction = &resident->eviction;
    bool wanted = is_wanted(resident, decision);
    bool resting = eviction->step == PL_STEP_IDLE || eviction->step == PL_STEP_WAITING;
    bool outrunning = is_outrunning(eviction, decision);

    if (decision->fired || (outrunning && eviction->step == PL_STEP_REQUESTING))
        commit(resident, decision);
    else if (!wanted && eviction->step != PL_STEP_IDLE && eviction->step != PL_STEP_REQUESTING)
        spare(resident, why_spared(decision));
    else if ((wanted && resting && pl_monotonic_ns() >= eviction->not_before_ns) ||
             (outrunning && eviction->step != PL_STEP_MEASURING))
        measure(resident, decision);
}

/* ---- Seeing it through ---- */

/* The kubelet may overwrite the status with one that it had in hand, or with the pod's own end. */
static void hold(struct pl_resident *resident, bool running)
{
    struct pl_eviction *eviction = &resident->eviction;
    const struct pl_pod *pod = resident->pod;
    int64_t now_ns = pl_monotonic_ns(), age_ns = now_ns - eviction->accepted_ns;
    bool seen = eviction->seen_attempt >= eviction->attempt || age_ns > WATCH_LAG_NS;
    bool undone = seen && !(pod->phase == PL_POD_FAILED && pod->evicted);

    if (eviction->method != PL_METHOD_STATUS || pod->terminating)
        return;
    if (undone && eviction->attempt < MAX_STATUS_ATTEMPTS) {
        if (now_ns >= eviction->not_before_ns)
            request(resident);
        else
            pl_timer_start(resident->timer, eviction->not_before_ns - now_ns);
    } else if ((undone && pod->phase != PL_POD_FAILED) || (running && age_ns > STOP_DEADLINE_NS)) {
        fall_back(resident, "the kubelet did not keep to its status");
        request(resident);
    }
}

/* The kubelet may restart a container before it learns of the eviction. One that has just been
 * found is some tens of milliseconds from its first instruction, and should not get there. */
static int64_t kill_period(const struct pl_resident *resident)
{
    int64_t age_ns = pl_monotonic_ns() - resident->container_found_ns;
    return pl_max(MIN_KILL_PERIOD_NS, pl_min(age_ns / 16, MAX_KILL_PERIOD_NS));
}

void pl_evictor_advance(struct pl_resident *resident, const struct pl_decision *decision)
{
    struct pl_eviction *eviction = &resident->eviction;

    if (!eviction->committed)
        deliberate(resident, decision);
    if (!eviction->committed)
        return;

    bool running = pl_resident_stop(resident);
    if (eviction->step == PL_STEP_WAITING && pl_monotonic_ns() >= eviction->not_before_ns)
        request(resident);
    else if (eviction->step == PL_STEP_HOLDING)
        hold(resident, running);
    record_when_complete(resident);
    if (running)
        pl_timer_start(resident->timer, kill_period(resident));
}

int pl_evictor_inherit(struct pl_resident *resident)
{
    struct pl_eviction *eviction = &resident->eviction;
    PL_AUTO(pl_json_freep) pl_json *findings = NULL;
    int64_t attempt, began_ns = 0;

    int r =
        pl_eviction_mark(resident->pod, resident->agent->options->node_name, &findings, &attempt);
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    eviction->seen_attempt = pl_max(0, pl_min(attempt, MAX_STATUS_ATTEMPTS));
    struct pl_facts facts = pl_resident_facts(resident);
    if (eviction->accepted || pl_policy_of(&facts).mode == PL_MODE_EXEMPT)
        return 0;

    /* Amid our own eviction, the mark's answer is late or lost. Otherwise only a failed pod bears
     * the mark out: writing an annotation takes fewer rights than a status. */
    bool is_awaited = eviction->sent_mark && eviction->step != PL_STEP_IDLE;
    if (!is_awaited && resident->pod->phase != PL_POD_FAILED)
        return 0;
    if (!eviction->sent_mark) {
        pl_time_parse(pl_json_string_or(findings, "time", ""), &began_ns);
        pl_json_free(eviction->findings);
        eviction->findings = PL_MOVE(findings);
        eviction->inherited = true;
        eviction->recorded = facts.now_ns - began_ns > INHERIT_MAX_AGE_NS;
    }
    pl_kube_cancel(&eviction->call);
    rest(eviction);
    eviction->method = PL_METHOD_STATUS;
    eviction->attempt = eviction->seen_attempt;
    accept_eviction(eviction);
    return 0;
}

bool pl_evictor_is_busy(const struct pl_eviction *eviction)
{
    return eviction->step != PL_STEP_IDLE && !eviction->recorded && !eviction->inherited;
}

void pl_evictor_pod_gone(struct pl_resident *resident)
{
    struct pl_eviction *eviction = &resident->eviction;
    /* The watch can bring the result of a deletion before its answer comes. */
    bool deleting = eviction->call && eviction->method != PL_METHOD_STATUS;

    if (eviction->committed)
        pl_resident_stop(resident);
    if ((eviction->committed || deleting) && !eviction->recorded)
        record(resident);
}

void pl_evictor_done(struct pl_eviction *eviction)
{
    pl_recheck_cancel(&eviction->recheck);
    pl_kube_cancel(&eviction->call);
    pl_json_free(eviction->findings);
    pl_json_free(eviction->files);
}
