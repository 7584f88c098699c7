#include "extender/extender.h"

#include "fit/ledger.h"
#include "fixture.h"
#include "support/allocation.h"

#define DISK_OF(node, available)                                                                   \
    NODE(node, "ephemeral-storage: 100") REPORT(node, ONE_DISK("100", available, ""))
#define OFFER(pod, size, nodes)                                                                    \
    "{Pod: {metadata: {name: " pod ", uid: " pod "}, spec: {" SCRATCH(size) "}}, " nodes "}"

struct rig {
    struct pl_extender extender;
    struct pl_moment now;
    char reply[16384];
    char woken[1024];
    bool was_read_in_place;
};

static int set_up(void **state)
{
    struct rig *rig = *state = calloc(1, sizeof(*rig));
    pl_extender_init(&rig->extender, &(struct pl_fit_policy){ 0 });
    load(&rig->extender.cluster, DISK_OF("a", "10") DISK_OF("b", "10"));
    return 0;
}

static int tear_down(void **state)
{
    pl_extender_done(&((struct rig *)*state)->extender);
    free(*state);
    return 0;
}

static int answer(struct rig *rig, bool is_filter, struct pl_offer *offer)
{
    PL_AUTO(pl_freep) char *reply = NULL;
    struct pl_error error = { "" };
    size_t size;
    int r = is_filter ? pl_extender_filter(&rig->extender, offer, true, rig->now, &error)
                      : pl_extender_prioritize(&rig->extender, offer, rig->now, &error);
    if (r == 0)
        r = (is_filter ? pl_offer_filter_reply : pl_offer_priority_reply)(offer, &reply, &size);
    snprintf(rig->reply, sizeof(rig->reply), "%s", reply ?: error.text);
    for (char *quote; (quote = strchr(rig->reply, '"'));)
        *quote = '\'';
    return r;
}

/* The reply, with ' for ", or the error. */
static const char *call(struct rig *rig, bool is_filter, const char *yaml)
{
    PL_AUTO(pl_json_freep) pl_json *arguments = parse_yaml(yaml);
    PL_AUTO(pl_offer_done) struct pl_offer offer = { 0 };
    struct pl_error error = { "" };
    if (pl_offer_from_json(arguments, &offer, &error) < 0)
        snprintf(rig->reply, sizeof(rig->reply), "%s", error.text);
    else
        answer(rig, is_filter, &offer);
    return rig->reply;
}

static const char *filter(struct rig *rig, const char *pod, int size, const char *names)
{
    char yaml[4096];
    snprintf(yaml, sizeof(yaml), OFFER("%1$s", "%2$d", "NodeNames: [%3$s]"), pod, size, names);
    return call(rig, true, yaml);
}

static int bind_to(struct rig *rig, const char *pod, const char *node)
{
    struct pl_bind_request request = { { "default", pod, pod }, node };
    return pl_extender_begin_bind(&rig->extender, &request, rig->now, NULL);
}

static void note_woken(const struct pl_fit_key *pod, void *context)
{
    struct rig *rig = context;
    sprintf(strchr(rig->woken, '\0'), "%s ", pod->name);
}

/* The pods that were woken. */
static const char *tick(struct rig *rig, int64_t elapsed_ns)
{
    rig->woken[0] = '\0';
    rig->now.monotonic_ns += elapsed_ns;
    pl_extender_tick(&rig->extender, rig->now, note_woken, rig);
    return rig->woken;
}

static void answers_in_the_form_that_it_was_asked(void **state)
{
    struct rig *rig = *state;
    load(&rig->extender.cluster, DISK_OF("b", "90"));
    assert_string_equal(
        filter(rig, "p", 20, "a, b, 'q\"\\'"),
        "{'NodeNames':['b'],'FailedNodes':{'a':'node(s) had too little disk headroom'},"
        "'FailedAndUnresolvableNodes':{'q\\'\\\\':'node(s) had a disk of unknown size'}}");
    assert_holds(call(rig, true,
                      OFFER("p", "20",
                            "nodenames: null, nodes: {items: [{metadata: {name: a}}, {metadata: "
                            "{name: b}, x: 1}]}")),
                 "{'Nodes':{'items':[{'metadata':{'name':'b'},'x':1}]},'FailedNodes':{'a':");
    assert_string_equal(call(rig, false, OFFER("p", "10", "NodeNames: [a, b]")),
                        "[{'Host':'a','Score':0},{'Host':'b','Score':8}]");
    assert_string_equal(call(rig, false, OFFER("p", "10", "Nodes: {items: null}")), "[]");
}

static void notices_nodes_that_go_and_come(void **state)
{
    struct rig *rig = *state;
    assert_holds(filter(rig, "p", 1, "a, b, c"), "['a','b']");
    unload(&rig->extender.cluster, "Node", "a");
    unload(&rig->extender.cluster, "NodeStorageReport", "a");
    assert_holds(filter(rig, "p", 1, "a, b, c"), "['b']");
    load(&rig->extender.cluster, DISK_OF("c", "10"));
    assert_holds(filter(rig, "p", 1, "a, b, c"), "['b','c']");
}

static void names_what_is_wrong_with_a_call(void **state)
{
    assert_holds(call(*state, true, "[]"), "Pod: is missing");
    assert_holds(call(*state, true, OFFER("p", "1", "")), "must be a list");
    assert_holds(call(*state, true, OFFER("p", "1", "NodeNames: [a, 2]")), "node 2 has no name");
    assert_holds(call(*state, true, OFFER("p", "lots", "NodeNames: [a]")), "sizeLimit");
    assert_holds(call(*state, true,
                      "{Pod: {metadata: {uid: p}, spec: {" MOUNTING("v") "}}, NodeNames: [a]}"),
                 "has not shown claim default/v yet");
}

static void bind_vetoes_the_excess_of_a_burst(void **state)
{
    for (char pod[] = "p"; *pod <= 't'; (*pod)++)
        assert_holds(filter(*state, pod, 3, "a, b"), "['a','b']");
    for (char pod[] = "p"; *pod <= 't'; (*pod)++)
        assert_int_equal(bind_to(*state, pod, "a"), *pod <= 'r' ? 0 : -ENOSPC);
    assert_ok(bind_to(*state, "s", "b"));
    assert_int_equal(bind_to(*state, "stranger", "b"), -ENOENT);
}

static void a_pod_is_counted_once_all_the_way_to_the_report(void **state)
{
    struct rig *rig = *state;
    static const char *const steps[] = {
        "",
        POD("p", SCRATCH("6")),
        POD_ON("a", "p", SCRATCH("6")),
        REPORT("a", "includedPods: [p], emptyDirPeaks: [{uid: p, usedBytes: 2}], " ONE_DISK(
                        "100", "8", "")),
    };
    filter(rig, "p", 6, "a, b");
    assert_ok(bind_to(rig, "p", "a"));
    for (size_t i = 0; i < PL_COUNT(steps); i++) {
        load(&rig->extender.cluster, "%s", steps[i]);
        tick(rig, PL_MINUTE);
        assert_holds(filter(rig, "q", 4, "a, b"), "['a','b']");
        assert_holds(filter(rig, "q", 5, "a, b"), "['b']");
        assert_int_equal(pl_fit_ledger_count(&rig->extender.cluster), i < 2);
    }
    assert_int_equal(bind_to(rig, "p", "b"), -EEXIST);
}

static void a_failed_bind_gives_its_place_back(void **state)
{
    struct rig *rig = *state;
    filter(rig, "p", 6, "a, b");
    filter(rig, "q", 6, "a, b");
    assert_ok(bind_to(rig, "p", "a"));
    pl_extender_end_bind(&rig->extender, "p", PL_BIND_REJECTED, rig->now);
    assert_ok(bind_to(rig, "q", "a"));

    pl_extender_end_bind(&rig->extender, "q", PL_BIND_UNKNOWN, rig->now);
    tick(rig, PL_SECOND);
    assert_int_equal(bind_to(rig, "p", "a"), -ENOSPC);
    tick(rig, PL_MINUTE);
    assert_ok(bind_to(rig, "p", "a"));

    tick(rig, PL_HOUR);
    assert_int_equal(pl_table_count(&rig->extender.cluster.residents), 0);
}

static void holds_the_only_choice_from_filter_on(void **state)
{
    struct rig *rig = *state;
    load(&rig->extender.cluster, POD("p", SCRATCH("6")) POD("q", SCRATCH("6")));
    assert_holds(filter(rig, "p", 6, "a"), "['a']");
    assert_holds(filter(rig, "p", 6, "a"), "['a']");
    assert_holds(filter(rig, "q", 6, "a"), "'NodeNames':[]");
    assert_string_equal(tick(rig, PL_SECOND), "");
    assert_string_equal(tick(rig, PL_MINUTE), "q ");
}

static void wakes_a_pod_only_for_room_where_it_was_refused(void **state)
{
    struct rig *rig = *state;
    load(&rig->extender.cluster, POD("p", SCRATCH("20")) POD("q", SCRATCH("50")));
    filter(rig, "p", 20, "a");
    filter(rig, "q", 50, "a");
    load(&rig->extender.cluster, DISK_OF("a", "19") DISK_OF("b", "90"));
    assert_string_equal(tick(rig, PL_SECOND), "");
    load(&rig->extender.cluster, DISK_OF("a", "20"));
    assert_string_equal(tick(rig, PL_SECOND), "p ");
    assert_string_equal(tick(rig, PL_SECOND), "");

    assert_string_equal(tick(rig, PL_MINUTE), "p ");
    assert_string_equal(tick(rig, PL_MINUTE), "p ");
    load(&rig->extender.cluster, DISK_OF("a", "21"));
    assert_string_equal(tick(rig, PL_MINUTE), "");

    load(&rig->extender.cluster, POD_ON("b", "p", SCRATCH("20")));
    unload(&rig->extender.cluster, "Pod", "q");
    tick(rig, PL_MINUTE);
    assert_int_equal(pl_table_count(&rig->extender.waiters.by_uid), 0);
}

static void asks_for_another_sample_until_none_is_new(void **state)
{
    struct rig *rig = *state;
    char names[1024] = "";
    load(&rig->extender.cluster, POD("p", SCRATCH("20")));
    for (int i = 0; i < 100; i++) {
        load(&rig->extender.cluster, DISK_OF("n%1$d", "1"), i);
        sprintf(strchr(names, '\0'), "n%d,", i);
    }
    filter(rig, "p", 20, names);
    assert_string_equal(tick(rig, PL_SECOND), "p ");
    filter(rig, "p", 20, names);
    assert_string_equal(tick(rig, PL_MINUTE), "");
}

static void wakes_the_pods_that_an_earlier_run_refused(void **state)
{
#define REFUSED(name, message)                                                                     \
    OBJECT("Pod", name ", uid: " name,                                                             \
           "status: {conditions: [{reason: Unschedulable, message: " message "}]}")
    static const char *const pods[] = { REFUSED("p", "1 node(s) had too little disk headroom."),
                                        REFUSED("q", "1 Insufficient cpu.") };
    struct rig *rig = *state;
    struct pl_error error;
    for (size_t i = 0; i < PL_COUNT(pods); i++) {
        PL_AUTO(pl_json_freep) pl_json *pod = parse_yaml(pods[i]);
        assert_ok(pl_extender_observe(&rig->extender, pl_fit_kind_named("Pod"), pod, true, rig->now,
                                      &error));
    }
    assert_string_equal(tick(rig, PL_SECOND), "p ");
}

static void observe_pod(struct rig *rig, const char *yaml)
{
    PL_AUTO(pl_json_freep) pl_json *pod = parse_yaml(yaml);
    assert_ok(
        pl_extender_observe(&rig->extender, pl_fit_kind_named("Pod"), pod, false, rig->now, NULL));
}

/* The nodes and victims that are kept, with ' for ". */
static const char *preempt(struct rig *rig, const char *yaml)
{
    PL_AUTO(pl_json_freep) pl_json *arguments = parse_yaml(yaml);
    PL_AUTO(pl_freep) char *text = NULL;
    struct pl_json_builder reply = { 0 };
    assert_ok(pl_extender_preempt(&rig->extender, arguments, rig->now, &reply, NULL));
    assert_ok(pl_json_finish_text(&reply, &text));
    snprintf(rig->reply, sizeof(rig->reply), "%s", strchr(text + 1, '{'));
    for (char *quote; (quote = strchr(rig->reply, '"'));)
        *quote = '\'';
    return rig->reply;
}

static void preempts_only_where_the_pod_then_fits(void **state)
{
#define VICTIMS                                                                                    \
    "NodeNameToMetaVictims: {a: {Pods: [{UID: x}], NumPDBViolations: 1}, b: {Pods: [{UID: z}]}}"
    struct rig *rig = *state;
    load(&rig->extender.cluster, POD("p", SCRATCH("11")) POD_ON("a", "x", SCRATCH("6")) POD_ON(
                                     "b", "z", ASKING("")) POD_ON("b", "stays", SCRATCH("1")));
    assert_string_equal(preempt(rig, OFFER("p", "10", VICTIMS)),
                        "{'a':{'Pods':[{'UID':'x'}],'NumPDBViolations':1}}}");
    assert_string_equal(preempt(rig, OFFER("p", "11", VICTIMS)), "{}}");
    assert_holds(
        preempt(rig, OFFER("p", "9", "NodeNameToVictims: {b: {Pods: [{metadata: {uid: z}}]}}")),
        "[{'UID':'z'}]");
    assert_holds(filter(rig, "q", 5, "a, b"), "['b']");

    /* It holds 4 and is promised 2 more. */
    load(&rig->extender.cluster,
         POD_ON("a", "x", ASKING("ephemeral-storage: 6"))
             REPORT("a", "includedPods: [x], " ONE_DISK("100", "6", "promisedBytes: 2")));
    assert_holds(preempt(rig, OFFER("p", "10", VICTIMS)), "'a'");
    assert_string_equal(preempt(rig, OFFER("p", "11", VICTIMS)), "{}}");
    load(&rig->extender.cluster, DISK_OF("b", "12"));
    assert_string_equal(tick(rig, PL_SECOND), "p ");
}

static void holds_a_nominated_pods_place(void **state)
{
#define NOMINATED(node)                                                                            \
    OBJECT("Pod", "p, uid: p", "spec: {" SCRATCH("6") "}, status: {nominatedNodeName: " node "}")
    struct rig *rig = *state;
    observe_pod(rig, NOMINATED("a"));
    assert_holds(filter(rig, "q", 6, "a, b"), "['b']");
    filter(rig, "p", 6, "");
    assert_holds(filter(rig, "q", 6, "a, b"), "['b']");
    observe_pod(rig, NOMINATED("null"));
    assert_holds(filter(rig, "q", 6, "a, b"), "['a','b']");

    assert_ok(bind_to(rig, "p", "a"));
    observe_pod(rig, NOMINATED("b"));
    assert_holds(filter(rig, "q", 6, "a, b"), "['b']");
}

static void binds_only_as_the_settled_leader(void **state)
{
    struct rig *rig = *state;
    struct pl_leadership *leadership = &rig->extender.leadership;
    leadership->host_name = "pod-1";
    filter(rig, "p", 1, "a, b");
    assert_int_equal(bind_to(rig, "p", "a"), -EAGAIN);
    pl_leadership_observe(leadership, "pod-10_x", rig->now.monotonic_ns);
    tick(rig, PL_MINUTE);
    assert_int_equal(bind_to(rig, "p", "a"), -EAGAIN);

    pl_leadership_observe(leadership, "", rig->now.monotonic_ns);
    pl_leadership_observe(leadership, "pod-1_x", rig->now.monotonic_ns);
    assert_int_equal(bind_to(rig, "p", "a"), -EAGAIN);
    tick(rig, PL_HANDOVER_NS);
    assert_ok(bind_to(rig, "p", "a"));
}

static void a_shortlist_goes_round_the_nodes_that_fit(void **state)
{
    struct rig *rig = *state;
    rig->extender.shortlist = 2;
    load(&rig->extender.cluster, DISK_OF("c", "1") DISK_OF("d", "10"));
    assert_string_equal(filter(rig, "p", 5, "a, b, c, d"), "{'NodeNames':['a','b']}");
    assert_string_equal(filter(rig, "p", 5, "a, b, c, d"), "{'NodeNames':['a','d']}");
    assert_holds(filter(rig, "p", 5, "a, c, d"), "['a','d'],'FailedNodes':{'c'");
    assert_holds(call(rig, true,
                      "{NodeNames: [a, b, c, d], Pod: {spec: {affinity: {nodeAffinity: "
                      "{preferredDuringSchedulingIgnoredDuringExecution: [{}]}}}}}"),
                 "['a','b','c','d']");
}

static void a_shortlist_finds_the_few_nodes_with_room(void **state)
{
    struct rig *rig = *state;
    rig->extender.shortlist = 2;
    for (int i = 1; i < 300; i++) {
        PL_AUTO(pl_freep) char *names = NULL;
        size_t size;
        FILE *out = open_memstream(&names, &size);
        for (int place = 0; place < 300; place++)
            fputs(place == i ? "a," : place == i - 1 ? "b," : "x,", out);
        fclose(out);
        assert_holds(filter(rig, "p", 5, names), "{'NodeNames':['b','a']");
    }
}

/* The filter's reply or the error, for a body that is written with ' for ". */
static int post(struct rig *rig, const char *quoted)
{
    PL_AUTO(pl_offer_done) struct pl_offer offer = { 0 };
    size_t size = strlen(quoted);
    char body[size + 1];
    for (size_t i = 0; i < size; i++)
        body[i] = (char)(quoted[i] == '\'' ? '"' : quoted[i]);
    struct pl_error error = { "" };
    int r = pl_offer_parse(body, size, &offer, &error);
    rig->was_read_in_place = offer.names != NULL;
    snprintf(rig->reply, sizeof(rig->reply), "%s", error.text);
    return r ?: answer(rig, true, &offer);
}

#define HEAD "{'Pod':{'metadata':{'uid':'p'}},'Nodes':null"

/* A space after the body takes it to the general parser, which must agree. */
static void reads_names_in_place_only_where_that_is_safe(void **state)
{
    static const struct {
        const char *body;
        bool in_place;
        const char *reply;
    } cases[] = {
        { HEAD ",'NodeNames':['a']}", true, "{'NodeNames':['a']," },
        { HEAD ",'NodeNames':['a-long-name.first','b','','a,b',',','a']}", true,
          "['a-long-name.first','b','','a,b',',','a']" },
        { HEAD ",'NodeNames':[]}", false, "{'NodeNames':[]," },
        { HEAD ",'NodeNames':['\\u0061', 'b']}", false, "['a','b']" },
        { HEAD ",'NodeNames':['a\\',\\'b']}", false, "['a\\',\\'b']" },
        { HEAD ",'NodeNames':['a'],'x':['b']}", false, "['a']" },
        { HEAD ",'nodenames':['b'],'NodeNames':['a']}", false, "['b']" },
        { "{'Pod':{'x':1,'NodeNames':['a']}", false, "unreadable JSON" },
        { "{'Nodes':null,'NodeNames':['a']}", false, "Pod: is missing" },
        { HEAD ",'NodeNames':[']}", false, "unreadable JSON" },
        { HEAD ",'NodeNames':['a'']}", false, "unreadable JSON" },
        { HEAD ",'NodeNames':['a',']}", false, "unreadable JSON" },
        { HEAD ",'NodeNames':['a''b']}", false, "unreadable JSON" },
        { HEAD ",'NodeNames':['a',1,'b']}", false, "node 2 has no name" },
        { HEAD ",'NodeNames':['a'", false, "unreadable JSON" },
        { "", false, "unreadable JSON" },
    };
    struct rig *rig = *state;
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        char spaced[256];
        snprintf(spaced, sizeof(spaced), "%s ", cases[i].body);
        post(rig, cases[i].body);
        assert_holds(rig->reply, cases[i].reply);
        assert_int_equal(rig->was_read_in_place, cases[i].in_place);
        post(rig, spaced);
        assert_holds(rig->reply, cases[i].reply);
        assert_false(rig->was_read_in_place);
    }
}

struct attempt {
    struct rig *rig;
    const char *body;
};

static int filter_and_bind(void *context)
{
    const struct attempt *attempt = context;
    int r = post(attempt->rig, attempt->body);
    return r < 0 ? r : bind_to(attempt->rig, "p", "a");
}

static void survives_failed_allocations(void **state)
{
#define NEEDY "{'Pod':{'metadata':{'uid':'p'},'spec':{'volumes':[{'emptyDir':{'sizeLimit':1}}]}}"
    static const char *const bodies[] = { NEEDY ",'NodeNames':['unknown','a','b']}",
                                          NEEDY ", 'NodeNames': ['unknown', 'a', 'b']}" };
    for (size_t i = 0; i < PL_COUNT(bodies); i++)
        fail_each_allocation(filter_and_bind, &(struct attempt){ *state, bodies[i] });
}

#define RIGGED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(answers_in_the_form_that_it_was_asked),
        RIGGED(notices_nodes_that_go_and_come),
        RIGGED(names_what_is_wrong_with_a_call),
        RIGGED(bind_vetoes_the_excess_of_a_burst),
        RIGGED(a_pod_is_counted_once_all_the_way_to_the_report),
        RIGGED(a_failed_bind_gives_its_place_back),
        RIGGED(holds_the_only_choice_from_filter_on),
        RIGGED(wakes_a_pod_only_for_room_where_it_was_refused),
        RIGGED(asks_for_another_sample_until_none_is_new),
        RIGGED(wakes_the_pods_that_an_earlier_run_refused),
        RIGGED(preempts_only_where_the_pod_then_fits),
        RIGGED(holds_a_nominated_pods_place),
        RIGGED(binds_only_as_the_settled_leader),
        RIGGED(a_shortlist_goes_round_the_nodes_that_fit),
        RIGGED(a_shortlist_finds_the_few_nodes_with_room),
        RIGGED(reads_names_in_place_only_where_that_is_safe),
        RIGGED(survives_failed_allocations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
