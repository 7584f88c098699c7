#include "enforce/eviction.h"

#include "base/clock.h"
#include "base/number.h"

/* After this the figures in hand decide. They can only be too low. */
#define MEASURE_DEADLINE_NS (10 * PL_SECOND)
/* Past the client's own timeouts, so it ends only a call that could not be started. */
#define ANSWER_DEADLINE_NS (20 * PL_SECOND)
#define LISTING_DEADLINE_NS (30 * PL_SECOND)
#define FIRST_RETRY_NS (100 * PL_MILLISECOND)
#define MAX_RETRY_NS (5 * PL_SECOND)
#define MAX_RETRY_AFTER_NS (30 * PL_SECOND)
/* Lets a watch that lags behind the recheck catch up, and keeps a pod that hovers at its limit from
 * having its files walked without pause. */
#define SPARED_NS PL_SECOND

#define KUBELET_START_DEADLINE_NS (10 * PL_SECOND)
#define KUBELET_END_DEADLINE_NS (2 * PL_MINUTE)
/* The least that the kubelet leaves between SIGTERM and SIGKILL. */
#define EXIT_NS (2 * PL_SECOND)
#define ENDING_POLL_NS (2 * PL_SECOND)
#define FIRST_REVISION_NS (2 * PL_SECOND)
#define MAX_REVISION_NS PL_MINUTE

/* One step as it is worked out. */
struct turn {
    struct pl_eviction_step *step;
    struct pl_eviction_state *state;
    const struct pl_eviction_event *event;
    const struct pl_standing *pod;
    int64_t now_ns;
};

static void emit(const struct turn *turn, enum pl_effect effect)
{
    for (size_t i = 0; i < turn->step->effect_count; i++)
        if (turn->step->effects[i] == effect)
            return;
    turn->step->effects[turn->step->effect_count++] = effect;
}

static void enter(const struct turn *turn, enum pl_eviction_phase phase, int64_t for_ns)
{
    turn->state->phase = phase;
    turn->state->deadline_ns = for_ns > 0 ? turn->now_ns + for_ns : 0;
}

static bool is_due(const struct turn *turn)
{
    return turn->now_ns >= turn->state->deadline_ns;
}

static bool is_committed(const struct turn *turn)
{
    return pl_eviction_is_committed(turn->state);
}

static void stop_as(const struct turn *turn, enum pl_stop stop, int64_t for_ns)
{
    turn->state->stop = stop;
    turn->state->stop_deadline_ns = for_ns > 0 ? turn->now_ns + for_ns : 0;
}

/* ---- The record ---- */

static void owe_record(const struct turn *turn, enum pl_outcome outcome)
{
    if (turn->state->record != PL_RECORD_NONE)
        return;
    turn->state->record = PL_RECORD_DUE;
    turn->state->outcome = outcome;
    turn->state->record_ns = turn->now_ns;
}

/* An eviction's record takes the place of an observation's. */
static void forget_observation(const struct turn *turn)
{
    if (turn->state->outcome == PL_OUTCOME_OBSERVED)
        turn->state->record = PL_RECORD_NONE;
}

/* An observed pod goes on growing, and its record follows it ever less often. */
static void observe(const struct turn *turn)
{
    struct pl_eviction_state *state = turn->state;

    emit(turn, PL_EFFECT_SNAPSHOT);
    if (state->record != PL_RECORD_DUE) {
        state->record_ns = turn->now_ns + state->revision_period_ns;
        state->revision_period_ns =
            pl_min(pl_max(state->revision_period_ns * 2, FIRST_REVISION_NS), MAX_REVISION_NS);
    }
    state->record = PL_RECORD_DUE;
    state->outcome = PL_OUTCOME_OBSERVED;
    state->observed = true;
    state->observed_excess = turn->pod->verdict.excess;
}

static void write_record(const struct turn *turn)
{
    struct pl_eviction_state *state = turn->state;

    if (turn->pod->ended || turn->pod->gone) /* no further revision will come */
        state->record_ns = pl_min(state->record_ns, turn->now_ns);
    int64_t due_ns = state->record_ns + (turn->pod->listing ? LISTING_DEADLINE_NS : 0);
    if (turn->event->draining && is_committed(turn))
        owe_record(turn,
                   state->method == PL_METHOD_STATUS ? PL_OUTCOME_EVICTED : PL_OUTCOME_DELETED);
    if (state->record == PL_RECORD_DUE && (turn->now_ns >= due_ns || turn->event->draining)) {
        state->record = PL_RECORD_WRITTEN;
        emit(turn, PL_EFFECT_RECORD);
    }
}

/* ---- Requests ---- */

static void send(const struct turn *turn, enum pl_request request)
{
    turn->state->request = request;
    enter(turn, PL_PHASE_REQUESTING, ANSWER_DEADLINE_NS);
    emit(turn, PL_EFFECT_SEND);
}

/* A deleted pod is replaced at once. So one that must wait stays under either method, and is only
 * checked against its budgets, which hold until the fence has fired. */
static void send_eviction(const struct turn *turn, bool must_wait)
{
    if (turn->state->method == PL_METHOD_DELETE)
        send(turn, PL_REQUEST_DELETE);
    else if (turn->state->method == PL_METHOD_STATUS || (must_wait && is_committed(turn)))
        send(turn, PL_REQUEST_CONDITION);
    else
        send(turn, must_wait ? PL_REQUEST_DRY_RUN : PL_REQUEST_EVICT);
}

static void begin_requests(const struct turn *turn)
{
    if (turn->pod->has_owner && turn->state->method != PL_METHOD_DELETE)
        send(turn, PL_REQUEST_HISTORY);
    else
        send_eviction(turn, false);
}

static void retry_later(const struct turn *turn, int64_t at_least_ns)
{
    int64_t delay_ns = pl_min(FIRST_RETRY_NS << turn->state->failures, MAX_RETRY_NS);

    if (turn->state->failures == 0)
        emit(turn, PL_EFFECT_LOG_FAILURE);
    turn->state->failures = (int)pl_min(turn->state->failures + 1, 16);
    enter(turn, PL_PHASE_RETRYING, pl_max(delay_ns, pl_min(at_least_ns, MAX_RETRY_AFTER_NS)));
}

static void await_end(const struct turn *turn, enum pl_outcome outcome)
{
    owe_record(turn, outcome);
    turn->state->give_up_ns = turn->now_ns + KUBELET_END_DEADLINE_NS;
    enter(turn, outcome == PL_OUTCOME_EVICTED ? PL_PHASE_ENDING : PL_PHASE_DONE,
          outcome == PL_OUTCOME_EVICTED ? ENDING_POLL_NS : 0);
}

/* The API server holds the eviction, by the condition or else by a deletion. */
static void accept(const struct turn *turn, bool by_condition)
{
    if (!turn->state->accepted)
        emit(turn, PL_EFFECT_COUNT_OFFENCE);
    if (!is_committed(turn))
        stop_as(turn, PL_STOP_ASKED, KUBELET_START_DEADLINE_NS);
    turn->state->accepted = true;
    forget_observation(turn);

    if (!by_condition)
        await_end(turn, PL_OUTCOME_DELETED);
    else if (turn->pod->ended)
        await_end(turn, PL_OUTCOME_EVICTED);
    else
        send(turn, PL_REQUEST_DEADLINE);
}

static void fall_back(const struct turn *turn)
{
    emit(turn, PL_EFFECT_LOG_FALLBACK);
    turn->state->method = PL_METHOD_DELETE;
    turn->state->request = PL_REQUEST_DELETE;
    turn->state->failures = 0;
    enter(turn, PL_PHASE_RETRYING, FIRST_RETRY_NS);
}

static void request_succeeded(const struct turn *turn)
{
    turn->state->failures = 0;
    if (turn->state->request == PL_REQUEST_DRY_RUN)
        send(turn, PL_REQUEST_CONDITION);
    else if (turn->state->request == PL_REQUEST_DEADLINE)
        await_end(turn, PL_OUTCOME_EVICTED);
    else
        accept(turn, turn->state->request == PL_REQUEST_CONDITION);
}

static void request_failed(const struct turn *turn, bool refused)
{
    enum pl_request request = turn->state->request;
    bool spends_budget = request == PL_REQUEST_EVICT || request == PL_REQUEST_DRY_RUN;

    turn->state->answer_lost |= !refused;
    if (refused && request != PL_REQUEST_DELETE && (!spends_budget || is_committed(turn)))
        fall_back(turn);
    else
        retry_later(turn, turn->event->retry_after_ns);
}

static void finish_release(const struct turn *turn)
{
    if (turn->event->type == PL_EVENT_ACCEPTED || turn->event->type == PL_EVENT_REFUSED)
        enter(turn, PL_PHASE_DONE, 0);
    else
        enter(turn, PL_PHASE_ENDING, MAX_RETRY_NS);
}

static void await_answer(const struct turn *turn)
{
    enum pl_eviction_event_type type = turn->event->type;
    bool answered =
        type == PL_EVENT_ACCEPTED || type == PL_EVENT_REFUSED || type == PL_EVENT_FAILED;

    if (!answered && !is_due(turn))
        return;
    if (!answered)
        emit(turn, PL_EFFECT_CANCEL);

    /* The first two are worth one try, and must not hold an eviction up. */
    if (turn->state->request == PL_REQUEST_HISTORY)
        send_eviction(turn, turn->pod->wait_ns > 0);
    else if (turn->state->request == PL_REQUEST_UNREADY)
        enter(turn, PL_PHASE_ENDING, ENDING_POLL_NS);
    else if (turn->state->request == PL_REQUEST_RELEASE)
        finish_release(turn);
    else if (type == PL_EVENT_ACCEPTED)
        request_succeeded(turn);
    else
        request_failed(turn, type == PL_EVENT_REFUSED);
}

/* The pod's object can show a request whose answer is late or lost, or an earlier agent's. */
static bool accept_on_evidence(const struct turn *turn)
{
    const struct pl_eviction_state *state = turn->state;
    bool in_doubt = state->answer_lost || state->phase == PL_PHASE_REQUESTING;
    bool deleting = state->request == PL_REQUEST_EVICT || state->request == PL_REQUEST_DELETE;

    if (state->accepted ||
        !(turn->pod->marked || (in_doubt && deleting && turn->pod->deleted_as_asked)))
        return false;
    emit(turn, PL_EFFECT_CANCEL);
    if (turn->pod->marked && !in_doubt)
        emit(turn, PL_EFFECT_RESTORE_SNAPSHOT);
    accept(turn, turn->pod->marked);
    return true;
}

/* ---- Until it is committed ---- */

static bool is_wanted(const struct turn *turn)
{
    const struct pl_verdict *verdict = &turn->pod->verdict;

    if (turn->event->draining)
        return false;
    if (turn->pod->gone) /* nothing is left to evict, so only its fence acts */
        return verdict->past_fence;
    return verdict->action == PL_ACTION_EVICT ||
           (verdict->action == PL_ACTION_OBSERVE && !turn->state->observed);
}

static void rest(const struct turn *turn, enum pl_eviction_phase phase, int64_t for_ns)
{
    turn->state->failures = 0;
    turn->state->baseline = 0;
    enter(turn, phase, for_ns);
}

static void spare(const struct turn *turn)
{
    emit(turn, PL_EFFECT_CANCEL);
    emit(turn, PL_EFFECT_LOG_SPARED);
    rest(turn, PL_PHASE_SPARED, SPARED_NS);
}

static void measure(const struct turn *turn)
{
    emit(turn, PL_EFFECT_MEASURE);
    emit(turn, PL_EFFECT_LIST_FILES);
    enter(turn, PL_PHASE_MEASURING, MEASURE_DEADLINE_NS);
}

static void idle(const struct turn *turn)
{
    const struct pl_verdict *verdict = &turn->pod->verdict;

    enter(turn, PL_PHASE_IDLE, 0);
    turn->state->method = turn->event->method;
    turn->state->answer_lost = false;
    if (is_wanted(turn))
        measure(turn);
    else if (turn->state->observed && verdict->action == PL_ACTION_OBSERVE &&
             verdict->excess > turn->state->observed_excess)
        observe(turn);
}

static void decide_again(const struct turn *turn)
{
    if (turn->pod->verdict.action == PL_ACTION_OBSERVE) {
        observe(turn);
        rest(turn, PL_PHASE_IDLE, 0);
    } else {
        forget_observation(turn);
        emit(turn, PL_EFFECT_SNAPSHOT);
        begin_requests(turn);
    }
}

static void deliberate(const struct turn *turn)
{
    enum pl_eviction_phase phase = turn->state->phase;
    enum pl_eviction_event_type type = turn->event->type;

    if (phase == PL_PHASE_IDLE || phase == PL_PHASE_SPARED) {
        if (is_due(turn))
            idle(turn);
    } else if (phase == PL_PHASE_REQUESTING &&
               (turn->state->request != PL_REQUEST_HISTORY || is_wanted(turn))) {
        await_answer(turn);
    } else if (!is_wanted(turn)) {
        spare(turn);
    } else if (phase == PL_PHASE_MEASURING && (type == PL_EVENT_MEASURED || is_due(turn))) {
        emit(turn, PL_EFFECT_RECHECK);
        enter(turn, PL_PHASE_RECHECKING, ANSWER_DEADLINE_NS);
    } else if (phase == PL_PHASE_RECHECKING && type == PL_EVENT_RECHECKED) {
        decide_again(turn);
    } else if (phase == PL_PHASE_RECHECKING && (type == PL_EVENT_RECHECK_FAILED || is_due(turn))) {
        emit(turn, PL_EFFECT_CANCEL);
        retry_later(turn, 0);
    } else if (phase == PL_PHASE_RETRYING && is_due(turn)) {
        measure(turn);
    }
}

/* ---- The fence ---- */

/* Logs and walked scopes have no fence in the kernel. This is theirs: like that one it needs no API
 * server, and acts only on a pod that is still writing. A scan that finds more is no such sign. */
static bool has_passed_fence(const struct turn *turn)
{
    struct pl_eviction_state *state = turn->state;
    const struct pl_verdict *verdict = &turn->pod->verdict;
    bool measured = state->phase > PL_PHASE_MEASURING ||
                    (state->phase == PL_PHASE_MEASURING &&
                     (turn->event->type == PL_EVENT_MEASURED || is_due(turn)));
    bool has_grown = state->baseline > 0 && verdict->excess > state->baseline;

    if (turn->pod->partial)
        state->baseline = 0;
    else if (measured && verdict->excess > 0 && !has_grown)
        state->baseline = verdict->excess;
    return verdict->fired || (verdict->past_fence && ((has_grown && !turn->pod->partial) ||
                                                      (measured && turn->pod->gone)));
}

/* From here the eviction ends only in the pod's, whatever it frees or gains. */
static void stop_at_fence(const struct turn *turn)
{
    struct pl_eviction_state *state = turn->state;
    bool was_committed = is_committed(turn);

    stop_as(turn, PL_STOP_KILLING, 0);
    emit(turn, PL_EFFECT_SNAPSHOT_FENCED); /* the kill frees unlinked files */
    emit(turn, PL_EFFECT_LIST_FILES);
    forget_observation(turn);
    if (state->record == PL_RECORD_WRITTEN) {
        state->record = PL_RECORD_DUE;
        state->record_ns = turn->now_ns;
    }
    if (was_committed || state->phase == PL_PHASE_REQUESTING)
        return;
    if (state->phase <= PL_PHASE_SPARED)
        state->method = turn->event->method;
    emit(turn, PL_EFFECT_CANCEL);
    state->failures = 0;
    enter(turn, PL_PHASE_RETRYING, 0);
}

/* ---- Once it is committed ---- */

static void stop_processes(const struct turn *turn)
{
    enum pl_stop stop = turn->state->stop;
    bool due = turn->now_ns >= turn->state->stop_deadline_ns;

    if ((stop != PL_STOP_NONE && turn->pod->still_filling) || (stop == PL_STOP_TERMINATED && due)) {
        stop_as(turn, PL_STOP_KILLING, 0);
    } else if (stop == PL_STOP_ASKED && turn->pod->stopping) {
        stop_as(turn, PL_STOP_GRACE, turn->pod->grace_ns + EXIT_NS);
    } else if ((stop == PL_STOP_ASKED || stop == PL_STOP_GRACE) && due) {
        emit(turn, PL_EFFECT_TERMINATE);
        stop_as(turn, PL_STOP_TERMINATED,
                stop == PL_STOP_ASKED ? pl_max(turn->pod->grace_ns, EXIT_NS) : EXIT_NS);
    }
    if (turn->state->stop == PL_STOP_KILLING && turn->pod->running)
        emit(turn, PL_EFFECT_KILL);
}

static void follow_end(const struct turn *turn)
{
    const struct pl_standing *pod = turn->pod;

    if (pod->wait_ns > 0 || turn->state->stop != PL_STOP_KILLING)
        turn->state->give_up_ns = turn->now_ns + KUBELET_END_DEADLINE_NS;

    if (pod->gone) {
        enter(turn, PL_PHASE_DONE, 0);
    } else if (pod->ended) {
        if (turn->state->request != PL_REQUEST_RELEASE || is_due(turn))
            send(turn, PL_REQUEST_RELEASE);
    } else if (turn->event->type == PL_EVENT_ROLLED_OUT) {
        send(turn, PL_REQUEST_CONDITION);
    } else if (turn->now_ns >= turn->state->give_up_ns) {
        fall_back(turn);
    } else if (is_due(turn)) {
        enter(turn, PL_PHASE_ENDING, ENDING_POLL_NS);
        if (pod->wait_ns > 0)
            emit(turn, PL_EFFECT_CHECK_OWNER);
        if (pod->wait_ns > 0 && pod->ready && !pod->running)
            send(turn, PL_REQUEST_UNREADY);
    }
}

/* Only the watch can say that a pod is gone: a 404 or a 409 may be anybody's mistake. */
static void resume_requests(const struct turn *turn)
{
    if (turn->pod->gone) {
        owe_record(turn, PL_OUTCOME_DELETED);
        enter(turn, PL_PHASE_GONE, 0);
    } else if (is_due(turn) && turn->state->accepted) {
        send(turn, turn->state->request);
    } else if (is_due(turn)) {
        begin_requests(turn);
    }
}

static void see_through(const struct turn *turn)
{
    if (turn->state->phase == PL_PHASE_REQUESTING)
        await_answer(turn);
    else if (turn->state->phase == PL_PHASE_ENDING)
        follow_end(turn);
    else if (turn->state->phase != PL_PHASE_DONE)
        resume_requests(turn);
}

struct pl_eviction_step pl_eviction_step(struct pl_eviction_state state,
                                         const struct pl_eviction_event *event, int64_t now_ns)
{
    struct pl_eviction_step step = { .state = state };
    const struct turn turn = { &step, &step.state, event, &event->pod, now_ns };

    if (state.stop != PL_STOP_KILLING && has_passed_fence(&turn))
        stop_at_fence(&turn);
    if (!accept_on_evidence(&turn))
        (is_committed(&turn) ? see_through : deliberate)(&turn);
    stop_processes(&turn);
    write_record(&turn);
    return step;
}

int64_t pl_eviction_deadline(const struct pl_eviction_state *state, int64_t now_ns)
{
    int64_t deadline_ns =
        pl_min(state->deadline_ns ?: PL_UNLIMITED, state->stop_deadline_ns ?: PL_UNLIMITED);

    if (state->record != PL_RECORD_DUE)
        return deadline_ns;
    return pl_min(deadline_ns,
                  state->record_ns + (state->record_ns > now_ns ? 0 : LISTING_DEADLINE_NS));
}

bool pl_eviction_is_busy(const struct pl_eviction_state *state)
{
    return state->phase == PL_PHASE_REQUESTING || state->record == PL_RECORD_DUE ||
           (pl_eviction_is_committed(state) && state->phase == PL_PHASE_RETRYING);
}
