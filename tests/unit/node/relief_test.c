/* Relief by the whole agent, where it knows a pod's pace only from walks. */
#include "base/log.h"
#include "rig.h"
#include "support/certificates.h"
#include "support/contents.h"
#include "support/event_loop.h"

static void ignore(void *context)
{
}

/* Both pods grow by a few MiB. A walk that is asked for spares the wait for one that is due. */
static void fill_disk_for_a_tick(struct rig *rig, bool walk)
{
    hold_mebibytes(rig, POD_UID, 4 * (int64_t)rig->agent->tracker->ticks);
    hold_mebibytes(rig, OTHER_UID, 4 * (int64_t)rig->agent->tracker->ticks);
    fixture_run(rig->node, "sync --file-system k"); /* btrfs shows its free space at a commit */
    for (struct pl_tracked_pod *each = rig->agent->tracker->pods; each && walk;
         each = each->hh.next)
        assert_ok(pl_tenant_refresh(each->usage->tenant, ignore, NULL));
    await_tick(rig);
    is_killed(rig);
}

static void a_walked_pod_keeps_its_pace_until_a_walk_shows_it_idle(void **state)
{
    struct rig *rig = *state;

    start(rig);
    tell_watch(rig, "ADDED", store_pod(rig, POD_UID, "", "", RUNNING));
    RUN_UNTIL(rig->mock->base, rig->agent->tracker->pods);
    const struct pl_pod_usage *usage = tracked(rig)->usage;
    const struct pl_pod_scope *volume = usage->scopes;
    while (volume->info.kind != PL_SCOPE_EMPTY_DIR)
        volume++;
    while (pl_trend_rate(&volume->bytes) == 0)
        fill_disk_for_a_tick(rig, true);
    for (int i = 0; i < PL_TREND_SAMPLES; i++) {
        fill_disk_for_a_tick(rig, false);
        assert_true(pl_trend_rate(&volume->bytes) > 0);
    }
    for (int i = 0; i < PL_TREND_SAMPLES + 2; i++) {
        assert_ok(pl_tenant_refresh(usage->tenant, ignore, NULL));
        await_tick(rig);
    }
    assert_int_equal(pl_trend_rate(&volume->bytes), 0);
}

/* On btrfs, a file's device is not that of its filesystem. */
static void relief_takes_one_pod_at_a_time_on_btrfs(void **state)
{
    struct rig *rig = *state;

    rig->options.eviction.method = PL_METHOD_API;
    rig->options.eviction.relief = (struct pl_relief_options){ .enabled = true,
                                                               .horizon_ns = PL_HOUR,
                                                               .interval_ns = PL_HOUR };
    ANSWERS(rig, { .status = 201 });
    start_on(rig, "truncate -s 1G disk; mkfs.btrfs -q disk >/dev/null; mount -o loop disk k");
    tell_watch(rig, "ADDED", store_pod(rig, POD_UID, "", "", RUNNING));
    tell_watch(rig, "ADDED", store_pod(rig, OTHER_UID, "", "", RUNNING));

    while (rig->requests == 0 && rig->agent->tracker->ticks < 60)
        fill_disk_for_a_tick(rig, true);
    const int64_t *outcomes = rig->agent->evictor.counters.evictions_total[PL_CAUSE_NODE_BYTES];
    for (int i = 0; i < 3 || (outcomes[PL_OUTCOME_DELETED] == 0 && i < 60); i++)
        fill_disk_for_a_tick(rig, true);
    assert_int_equal(rig->requests, 1);
    assert_int_equal(outcomes[PL_OUTCOME_DELETED], 1);
}

static void relief_does_not_act_on_thresholds_that_are_not_known(void **state)
{
    struct rig *rig = *state;

    rig->options.kubelet.eviction_thresholds = NULL;
    rig->options.eviction.relief =
        (struct pl_relief_options){ .enabled = true, .horizon_ns = PL_HOUR };
    start_on(rig, "mount -t tmpfs -o size=1G none k");
    tell_watch(rig, "ADDED", store_pod(rig, POD_UID, "", "", RUNNING));
    for (int i = 0; i < 2 * PL_TREND_SAMPLES; i++) {
        fill_disk_for_a_tick(rig, true);
        assert_null(rig->agent->evictor.relief.chosen_uid);
    }
    assert_int_equal(
        pl_gaps_count(&pl_reporter_current(rig->agent->reporter)->gaps, PL_GAP_KUBELET_UNKNOWN), 1);
}

static void raise_flag(void *flag)
{
    *(bool *)flag = true;
}

/* The pod's last write follows a walk, and no other is due before the validation period ends. */
static void a_pod_that_stops_when_it_is_chosen_is_spared(void **state)
{
    struct rig *rig = *state;

    rig->options.eviction.relief = (struct pl_relief_options){ .enabled = true,
                                                               .horizon_ns = PL_HOUR,
                                                               .validation_ns = 7 * PL_SECOND };
    ANSWERS(rig, { .status = 200 });
    start_on(rig, "mount -t tmpfs -o size=1G none k");
    tell_watch(rig, "ADDED", store_pod(rig, POD_UID, "", "", RUNNING));
    RUN_UNTIL(rig->mock->base, rig->agent->tracker->pods);

    for (int64_t step = 1; !rig->agent->evictor.relief.chosen_uid; step++) {
        bool walked = false;
        assert_ok(pl_tenant_refresh(tracked(rig)->usage->tenant, raise_flag, &walked));
        RUN_UNTIL(rig->mock->base, walked);
        hold_mebibytes(rig, POD_UID, 32 * step);
        await_tick(rig);
    }
    for (int64_t step = 1; rig->agent->evictor.relief.chosen_uid; step++) {
        hold_mebibytes(rig, OTHER_UID, step); /* no such pod is on the node */
        await_tick(rig);
    }
    assert_int_equal(rig->requests, 0);
    assert_untouched(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(a_walked_pod_keeps_its_pace_until_a_walk_shows_it_idle),
        RIGGED(relief_takes_one_pod_at_a_time_on_btrfs),
        RIGGED(relief_does_not_act_on_thresholds_that_are_not_known),
        RIGGED(a_pod_that_stops_when_it_is_chosen_is_spared),
    };
    pl_log_setup(PL_LOG_PLAIN, PL_LOG_ERROR);
    return cmocka_run_group_tests(tests, certificates_setup, certificates_teardown);
}
