/* What the agent serves, from a view written out by hand. */
#include "report/report.h"
#include "serve/metrics.h"
#include "serve/usage_json.h"
#include "support/allocation.h"
#include "support/contents.h"
#include "support/quoted_json.h"

#define WEB "{node=\"n1\",namespace=\"shop\",pod=\"web\",uid=\"u-1\""

static struct pl_pod web = { .namespace = "shop", .name = "web", .uid = "u-1" };
static const struct pl_limit volume_limit = { PL_CAUSE_EMPTY_DIR, .subject = "data",
                                              .value = 1000 };
static const struct pl_limit pod_limit = { PL_CAUSE_POD, .value = INT64_C(9007199254740993) };

static struct pl_view_limit limits[] = {
    { &pod_limit, .used = 950, .fence = PL_UNLIMITED, .quota = PL_UNLIMITED },
    { &volume_limit, .used = 900, .fence = 1008, .quota = 990, .refusals = 2 },
};
/* The container "data" shares its name with the volume, and has run before. */
static struct pl_view_scope scopes[] = {
    { { PL_SCOPE_LAYER, "data", .exited = true }, { .bytes = 70, .state = PL_SCOPE_EXACT } },
    { { PL_SCOPE_EMPTY_DIR, "data" }, { 900, 600, 3, 920, PL_SCOPE_EXACT }, 900, 300 },
    { { PL_SCOPE_LAYER, "data" }, { 50, 0, 1, 50, PL_SCOPE_WALKED, "a \"b\"\\\n\xff" }, 50, 50 },
};
static struct pl_view_container containers[] = { { "data", .limit_bytes = PL_UNLIMITED } };
static struct pl_report_driver drivers[] = {
    { "counted", .limit = 4, .free_slots = 3 },
    { "endless", .limit = PL_UNLIMITED, .free_slots = PL_UNLIMITED },
    { "unseen", .limit = PL_REPORT_UNKNOWN, .free_slots = PL_REPORT_UNKNOWN },
};
static struct pl_report report = { .drivers = drivers, .driver_count = PL_COUNT(drivers) };
static struct pl_view_pod pod = {
    &web,
    "enforce",
    .state = "warning",
    .limit_bytes = INT64_C(9007199254740993),
    .limits = limits,
    PL_COUNT(limits),
    containers,
    PL_COUNT(containers),
    scopes,
    PL_COUNT(scopes),
};
static const struct pl_view view = { "n1", "enforce", .report = &report, .pods = &pod,
                                     .pod_count = 1 };

static char *render(const struct pl_view *what)
{
    char *text = NULL;
    assert_ok(pl_metrics_render(what, (int64_t[PL_AUTH_VERDICT_COUNT]){ 0 }, &text));
    return text;
}

static void a_containers_runs_share_one_series(void **state)
{
    PL_AUTO(pl_freep) char *text = render(&view);
    const char *series = "plimsoll_scope_held_bytes" WEB ",kind=\"layer\",name=\"data\"} ";

    assert_holds(text, series);
    assert_int_equal(strtol(strstr(text, series) + strlen(series), NULL, 10), 120);
    assert_null(strstr(strstr(text, series) + 1, series));
    assert_holds(text, "scope_kubelet_bytes" WEB ",kind=\"layer\",name=\"data\"} 50\n");
    assert_holds(text, "scope_kubelet_bytes" WEB ",kind=\"emptyDir\",name=\"data\"} 300\n");
}

static void limits_are_exact_or_absent(void **state)
{
    PL_AUTO(pl_freep) char *text = render(&view);

    assert_holds(text, "plimsoll_pod_limit_bytes" WEB "} 9007199254740993\n");
    assert_holds(text, "plimsoll_pod_limit_ratio" WEB "} 0.9\n");
    assert_holds(text, "csi_free_slots{node=\"n1\",driver=\"counted\"} 3\n# HELP");
    assert_null(strstr(text, "container_limit_bytes{"));
}

static void label_values_stay_text(void **state)
{
    PL_AUTO(pl_freep) char *text = render(&view);
    assert_holds(text, "meter=\"walk\",reason=\"a \\\"b\\\"\\\\\\n\\\\xff\"} 1\n");
    assert_holds(text, "kind=\"emptyDir\",name=\"data\",meter=\"bpf\"} 1\n");
}

static void an_agent_that_knows_nothing_yet_still_has_metrics(void **state)
{
    PL_AUTO(pl_freep) char *text = render(&(struct pl_view){ "n1", "unknown", "no Node" });
    assert_holds(text, "plimsoll_agent_ready{node=\"n1\"} 0\n");
    assert_holds(text, "# TYPE plimsoll_evictions_total counter\n");
}

static char *usage_text(struct pl_usage_query query)
{
    struct pl_json_builder json = { 0 };
    char *text = NULL;
    pl_usage_json(&json, &view, &query);
    pl_json_finish_text(&json, &text);
    return text;
}

static void labels_and_records_are_for_the_privileged(void **state)
{
    web.labels = quoted_json("{'team':'hidden'}");
    report.evictions =
        quoted_json("[{'namespace':'shop','path':'hidden-file'},{'namespace':'bank'}]");
    PL_AUTO(pl_freep) char *open = usage_text((struct pl_usage_query){ 0 });
    PL_AUTO(pl_freep) char *local = usage_text((struct pl_usage_query){ "shop", NULL, true });
    PL_AUTO(pl_freep) char *other = usage_text((struct pl_usage_query){ "shop", "db" });
    pl_json_free(PL_MOVE(web.labels));
    pl_json_free(PL_MOVE(report.evictions));

    assert_holds(open, "\"fence\":1008,\"quota\":990,\"refusals\":2,\"nearest\":true");
    assert_null(strstr(open, "hidden"));
    assert_holds(local, "\"team\":\"hidden\"");
    assert_holds(local, "\"path\":\"hidden-file\"}]");
    assert_holds(other, "\"pods\":[]");
}

static int serve_usage(void *context)
{
    PL_AUTO(pl_freep) char *text = usage_text((struct pl_usage_query){ 0 });
    return text ? 0 : -ENOMEM;
}

static void usage_survives_failed_allocations(void **state)
{
    fail_each_allocation(serve_usage, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_containers_runs_share_one_series),
        cmocka_unit_test(limits_are_exact_or_absent),
        cmocka_unit_test(label_values_stay_text),
        cmocka_unit_test(an_agent_that_knows_nothing_yet_still_has_metrics),
        cmocka_unit_test(labels_and_records_are_for_the_privileged),
        cmocka_unit_test(usage_survives_failed_allocations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
