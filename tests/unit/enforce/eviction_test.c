/* The eviction machine: some stories, and then every state that it can reach under every event. */
#include "enforce/eviction.h"

#include <string.h>

#include "base/clock.h"
#include "support/test.h"

struct run {
    struct pl_eviction_state state;
    struct pl_eviction_event event; /* all but its type lasts */
    int64_t now_ns;
};

static const struct pl_verdict over = { PL_ACTION_EVICT, .excess = 1 };
static const struct pl_verdict fired = { PL_ACTION_EVICT, .fired = true, .past_fence = true,
                                         .excess = 9 };

static struct pl_verdict past_fence_by(int64_t excess)
{
    return (struct pl_verdict){ PL_ACTION_EVICT, .past_fence = true, .excess = excess };
}

static struct run run_with(struct pl_verdict verdict)
{
    return (struct run){ .event.pod = { verdict, .running = true, .grace_ns = PL_SECOND },
                         .now_ns = PL_HOUR };
}

/* The step's effects in words, leaving out those that only tidy up or log a failure. */
static const char *on(struct run *run, enum pl_eviction_event_type type)
{
    static const char *const requests[PL_REQUEST_COUNT] = { "history",  "dry-run", "condition",
                                                            "deadline", "unready", "release",
                                                            "evict",    "delete" };
    static const char *const words[PL_EFFECT_COUNT] = {
        [PL_EFFECT_MEASURE] = "measure",        [PL_EFFECT_RECHECK] = "recheck",
        [PL_EFFECT_CHECK_OWNER] = "owner",      [PL_EFFECT_TERMINATE] = "SIGTERM",
        [PL_EFFECT_KILL] = "SIGKILL",           [PL_EFFECT_RECORD] = "record",
        [PL_EFFECT_SNAPSHOT_FENCED] = "fenced", [PL_EFFECT_RESTORE_SNAPSHOT] = "restore",
        [PL_EFFECT_LOG_SPARED] = "spare",
    };
    static char text[128];

    run->event.type = type;
    struct pl_eviction_step step = pl_eviction_step(run->state, &run->event, run->now_ns);
    run->state = step.state;
    *text = '\0';
    for (size_t i = 0; i < step.effect_count; i++) {
        const char *word = step.effects[i] == PL_EFFECT_SEND ? requests[step.state.request]
                                                             : words[step.effects[i]];
        if (word)
            snprintf(text + strlen(text), sizeof(text) - strlen(text), "%s%s", *text ? " " : "",
                     word);
    }
    return text;
}

#define ON(run, type, expected) assert_string_equal(on(&(run), PL_EVENT_##type), expected)
#define AFTER(run, delay_ns, expected) ((run).now_ns += (delay_ns), ON(run, REVIEWED, expected))

static void decide_twice(struct run *run, const char *first_request)
{
    ON(*run, REVIEWED, "measure");
    ON(*run, MEASURED, "recheck");
    ON(*run, RECHECKED, first_request);
}

static struct run accepted_run(void)
{
    struct run run = run_with(over);

    decide_twice(&run, "condition");
    ON(run, ACCEPTED, "deadline");
    ON(run, ACCEPTED, "record");
    return run;
}

static void grace_runs_from_when_the_kubelet_begins(void **state)
{
    struct run run = accepted_run();

    AFTER(run, 9 * PL_SECOND, "");
    run.event.pod.stopping = true;
    ON(run, REVIEWED, "");
    AFTER(run, 3 * PL_SECOND - 1, "");
    AFTER(run, 1, "SIGTERM");
    AFTER(run, 2 * PL_SECOND - 1, "");
    AFTER(run, 1, "SIGKILL");
}

static void without_a_kubelet_it_signals_and_at_last_deletes(void **state)
{
    struct run run = accepted_run();

    AFTER(run, 10 * PL_SECOND, "SIGTERM");
    AFTER(run, 2 * PL_SECOND, "SIGKILL");
    run.event.pod.running = false;
    AFTER(run, 2 * PL_MINUTE, "");
    AFTER(run, PL_SECOND, "delete");
}

static void a_failed_pods_layers_are_released_once(void **state)
{
    struct run run = accepted_run();

    run.event.pod.running = false;
    run.event.pod.ended = true;
    ON(run, REVIEWED, "release");
    ON(run, FAILED, "");
    AFTER(run, PL_SECOND, "");
    AFTER(run, 4 * PL_SECOND, "release");
    ON(run, ACCEPTED, "");
    assert_int_equal(run.state.phase, PL_PHASE_DONE);
}

static void the_fence_ends_the_grace_and_revises_the_record(void **state)
{
    struct run run = accepted_run();

    run.event.pod.verdict = past_fence_by(20);
    ON(run, REVIEWED, "fenced SIGKILL record");
}

static void a_pod_that_goes_for_relief_may_not_write_on(void **state)
{
    struct run run = accepted_run();

    run.event.pod.still_filling = true;
    ON(run, REVIEWED, "SIGKILL");
}

static void a_scan_that_finds_more_is_no_writer(void **state)
{
    struct run run = run_with(past_fence_by(10));

    run.event.pod.partial = true;
    ON(run, REVIEWED, "measure");
    run.event.pod.verdict = past_fence_by(500);
    AFTER(run, 10 * PL_SECOND, "recheck"); /* the measurement's deadline */
    run.event.pod.partial = false;
    run.event.pod.verdict = past_fence_by(900);
    ON(run, RECHECK_FAILED, "");
    AFTER(run, PL_SECOND, "measure");

    run.event.pod.verdict = past_fence_by(901);
    ON(run, REVIEWED, "fenced condition SIGKILL");
}

static void a_pod_that_comes_back_is_still_evicted(void **state)
{
    struct run run = run_with(fired);

    run.event.pod.gone = true;
    ON(run, REVIEWED, "fenced SIGKILL record");
    run.event.pod.gone = false;
    ON(run, REVIEWED, "condition SIGKILL");
}

static void a_repeat_offender_waits_under_either_method(void **state)
{
    struct run run = run_with(over);

    run.event.method = PL_METHOD_API;
    run.event.pod.has_owner = true;
    decide_twice(&run, "history");
    run.event.pod.wait_ns = PL_HOUR;
    ON(run, ACCEPTED, "dry-run");
    ON(run, ACCEPTED, "condition");
    ON(run, ACCEPTED, "deadline");
    ON(run, ACCEPTED, "record");

    run.event.pod.running = false;
    run.event.pod.ready = true;
    AFTER(run, 2 * PL_SECOND, "owner unready");
    run.event.pod.ready = false;
    ON(run, ACCEPTED, "");
    AFTER(run, 5 * PL_MINUTE, "owner SIGTERM");
    AFTER(run, 5 * PL_MINUTE, "owner");
    AFTER(run, 5 * PL_MINUTE, "owner");
    ON(run, ROLLED_OUT, "condition");
}

static void a_successor_finishes_what_the_condition_shows(void **state)
{
    struct run run = run_with((struct pl_verdict){ 0 });

    run.event.pod.marked = true;
    ON(run, REVIEWED, "restore deadline");
    ON(run, ACCEPTED, "record");
}

static void an_observation_follows_the_growth(void **state)
{
    struct run run = run_with((struct pl_verdict){ PL_ACTION_OBSERVE, .excess = 11 });

    decide_twice(&run, "record");
    AFTER(run, PL_MINUTE, "");
    run.event.pod.verdict.excess = 100;
    ON(run, REVIEWED, "");
    run.event.pod.verdict = (struct pl_verdict){ 0 };
    AFTER(run, 2 * PL_SECOND, "record");
    AFTER(run, PL_MINUTE, "");
}

static void draining_writes_the_record_without_an_answer(void **state)
{
    struct run run = run_with(fired);

    run.event.pod.listing = true;
    ON(run, REVIEWED, "fenced condition SIGKILL");
    run.event.draining = true;
    ON(run, REVIEWED, "SIGKILL record");
}

/* ---- Every pair of state and event ---- */

static bool has(const struct pl_eviction_step *step, enum pl_effect effect)
{
    for (size_t i = 0; i < step->effect_count; i++)
        if (step->effects[i] == effect)
            return true;
    return false;
}

static void check_step(const struct pl_eviction_state *before,
                       const struct pl_eviction_event *event, const struct pl_eviction_step *step,
                       int64_t now_ns)
{
    const struct pl_eviction_state *after = &step->state;
    const struct pl_standing *pod = &event->pod;
    bool was_committed = pl_eviction_is_committed(before),
         committed = pl_eviction_is_committed(after);
    bool was_requesting = before->phase == PL_PHASE_REQUESTING;

    /* It commits only on the fence or the API server's word, and never turns back. */
    assert_true(after->stop >= before->stop && after->accepted >= before->accepted);
    assert_true(committed || !(pod->verdict.fired || pod->marked));
    if (committed && !was_committed)
        assert_true(pod->verdict.past_fence || pod->marked ||
                    (was_requesting && event->type == PL_EVENT_ACCEPTED) ||
                    (pod->deleted_as_asked && (was_requesting || before->answer_lost)));
    assert_true(!committed ||
                (after->phase >= PL_PHASE_REQUESTING && !has(step, PL_EFFECT_LOG_SPARED)));

    /* Until then no signal goes out, and requests follow a second decision. */
    if (!committed) {
        assert_false(has(step, PL_EFFECT_KILL) || has(step, PL_EFFECT_TERMINATE));
        assert_true(after->phase <= PL_PHASE_RETRYING);
        if (has(step, PL_EFFECT_SEND) && !was_requesting)
            assert_true(event->type == PL_EVENT_RECHECKED &&
                        pod->verdict.action == PL_ACTION_EVICT);
        if (has(step, PL_EFFECT_RECORD))
            assert_int_equal(after->outcome, PL_OUTCOME_OBSERVED);
    }
    if (after->stop == PL_STOP_KILLING && before->stop < PL_STOP_TERMINATED)
        assert_true(pod->verdict.past_fence);
    if (pod->verdict.fired && pod->running)
        assert_true(has(step, PL_EFFECT_KILL));

    /* One call at a time, no accepted eviction without a record, and no wait without an end. */
    if (has(step, PL_EFFECT_SEND) && was_requesting && event->type < PL_EVENT_ACCEPTED)
        assert_true(has(step, PL_EFFECT_CANCEL));
    if (after->phase >= PL_PHASE_ENDING)
        assert_true(after->record != PL_RECORD_NONE && after->outcome != PL_OUTCOME_OBSERVED);
    if ((after->phase > PL_PHASE_IDLE && after->phase <= PL_PHASE_ENDING) ||
        after->record == PL_RECORD_DUE || (committed && after->stop != PL_STOP_KILLING))
        assert_in_range(pl_eviction_deadline(after, now_ns) - now_ns, 1, 2 * PL_MINUTE);
}

#define FLAGS 9
#define VERDICTS 6

static struct pl_verdict verdict_number(unsigned number)
{
    switch (number) {
    case 0:
        return (struct pl_verdict){ PL_ACTION_NONE };
    case 1:
        return (struct pl_verdict){ PL_ACTION_OBSERVE, .excess = 1 };
    case 2:
        return over;
    case 3:
        return fired;
    default:
        return past_fence_by(number);
    }
}

static struct pl_eviction_event event_number(unsigned number)
{
    unsigned flags = number % (1 << FLAGS), rest = number >> FLAGS;

    return (struct pl_eviction_event){
        .type = rest % PL_EVENT_COUNT,
        .method = flags & 1,
        .draining = flags & 2,
        .pod = { .verdict = verdict_number(rest / PL_EVENT_COUNT),
                 .partial = flags & 4,
                 .listing = flags & 4,
                 .has_owner = flags & 8,
                 .running = !(flags & 16),
                 .stopping = flags & 16,
                 .ready = true,
                 .ended = flags & 32,
                 .gone = flags & 64,
                 .marked = (flags & 384) == 128,
                 .deleted_as_asked = (flags & 384) == 256,
                 .wait_ns = (flags & 384) == 384 ? PL_MINUTE : 0,
                 .grace_ns = PL_SECOND },
    };
}

/* States are told apart by all but their times and counts. */
#define STATE_KEYS (PL_PHASE_COUNT * PL_STOP_COUNT * PL_REQUEST_COUNT * 3 * 8)

static size_t key_of(const struct pl_eviction_state *state)
{
    size_t key = (state->phase * PL_STOP_COUNT + state->stop) * PL_REQUEST_COUNT + state->request;
    key = key * 2 + (state->method == PL_METHOD_API && !state->accepted);
    return ((key * 3 + state->record) * 2 + state->accepted) * 2 + (state->baseline > 0);
}

static void every_state_meets_every_event(void **state)
{
    static struct run queue[STATE_KEYS] = { { .now_ns = PL_HOUR } };
    static bool seen[STATE_KEYS] = { true };
    unsigned phases = 0, stops = 0, requests = 0;

    for (size_t next = 0, count = 1; next < count; next++) {
        const struct run *from = &queue[next];
        phases |= 1U << from->state.phase, stops |= 1U << from->state.stop,
            requests |= 1U << from->state.request;

        for (unsigned number = 0; number < (2 * VERDICTS * PL_EVENT_COUNT) << FLAGS; number++) {
            struct pl_eviction_event event = event_number(number / 2);
            int64_t now_ns = from->now_ns + (number % 2 ? 3 * PL_MINUTE : 0);
            struct pl_eviction_step step = pl_eviction_step(from->state, &event, now_ns);

            check_step(&from->state, &event, &step, now_ns);
            if (!seen[key_of(&step.state)])
                queue[count++] = (struct run){ .state = step.state, .now_ns = now_ns };
            seen[key_of(&step.state)] = true;
        }
    }
    assert_int_equal(phases, (1 << PL_PHASE_COUNT) - 1);
    assert_int_equal(stops, (1 << PL_STOP_COUNT) - 1);
    assert_int_equal(requests, (1 << PL_REQUEST_COUNT) - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(grace_runs_from_when_the_kubelet_begins),
        cmocka_unit_test(without_a_kubelet_it_signals_and_at_last_deletes),
        cmocka_unit_test(a_failed_pods_layers_are_released_once),
        cmocka_unit_test(the_fence_ends_the_grace_and_revises_the_record),
        cmocka_unit_test(a_pod_that_goes_for_relief_may_not_write_on),
        cmocka_unit_test(a_scan_that_finds_more_is_no_writer),
        cmocka_unit_test(a_pod_that_comes_back_is_still_evicted),
        cmocka_unit_test(a_repeat_offender_waits_under_either_method),
        cmocka_unit_test(a_successor_finishes_what_the_condition_shows),
        cmocka_unit_test(an_observation_follows_the_growth),
        cmocka_unit_test(draining_writes_the_record_without_an_answer),
        cmocka_unit_test(every_state_meets_every_event),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
