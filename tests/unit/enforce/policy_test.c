#include "enforce/policy.h"

#include "base/clock.h"
#include "kube/selector.h"
#include "support/allocation.h"
#include "support/quoted_json.h"

#define STARTED "'startTime':'1970-01-01T01:00:00Z'"
#define NOW_NS (PL_HOUR + 10 * PL_MINUTE)
#define ANNOTATED(key, value) "'annotations':{'" key "':'" value "'}"
#define EXPRESSION(fields) "{'matchExpressions':[{'key':'app'," fields "}]}"

static void selectors_follow_the_api(void **state)
{
    static const struct {
        const char *selector, *labels;
        bool matches;
    } cases[] = {
        { "null", "{'app':'web'}", false },
        { "{}", "null", true },
        { "{'matchLabels':{'a.b/c':'web'}}", "{'a.b/c':'web','x':'y'}", true },
        { "{'matchLabels':{'app':'web'}}", "{'App':'web'}", false },
        { "{'matchLabels':{'app':''}}", "{}", false },
        { "{'matchLabels':{'app':'web','tier':'1'}}", "{'app':'web'}", false },
        { EXPRESSION("'operator':'In','values':['db','web']"), "{'app':'web'}", true },
        { EXPRESSION("'operator':'In','values':['db']"), "{}", false },
        { EXPRESSION("'operator':'NotIn','values':['web']"), "{'app':'web'}", false },
        { EXPRESSION("'operator':'NotIn','values':['web']"), "{}", true },
        { EXPRESSION("'operator':'Exists'"), "{'app':''}", true },
        { EXPRESSION("'operator':'Exists'"), "{}", false },
        { EXPRESSION("'operator':'DoesNotExist'"), "{'app':''}", false },
        { EXPRESSION("'operator':'DoesNotExist'"), "null", true },
        { EXPRESSION("'operator':'Gt'"), "{'app':'1'}", false },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        PL_AUTO(pl_json_freep) pl_json *selector = quoted_json("%s", cases[i].selector);
        PL_AUTO(pl_json_freep) pl_json *labels = quoted_json("%s", cases[i].labels);
        if (pl_selector_matches(selector, labels) != cases[i].matches)
            fail_msg("%s on %s", cases[i].selector, cases[i].labels);
    }
}

static void annotations_block(void **state)
{
    static const struct {
        const char *metadata, *status;
        bool blocked;
    } cases[] = {
        { ANNOTATED(PL_DO_NOT_DISRUPT_ANNOTATION, "true"), STARTED, true },
        { ANNOTATED(PL_DO_NOT_DISRUPT_ANNOTATION, "false"), STARTED, false },
        { ANNOTATED(PL_DO_NOT_DISRUPT_ANNOTATION, "10m1s"), STARTED, true },
        { ANNOTATED(PL_DO_NOT_DISRUPT_ANNOTATION, "10m"), STARTED, false },
        { ANNOTATED(PL_DO_NOT_DISRUPT_ANNOTATION, "1s"), NULL, true },
        { ANNOTATED(PL_DO_NOT_DISRUPT_ANNOTATION, "-1h"), NULL, false },
        { ANNOTATED(PL_DO_NOT_DISRUPT_ANNOTATION, "2562047h"), STARTED, true },
        { ANNOTATED(PL_DO_NOT_EVICT_ANNOTATION, "true"), NULL, true },
        { ANNOTATED(PL_DO_NOT_EVICT_ANNOTATION, "true"), "'phase':'Failed'", false },
        { ANNOTATED(PL_DO_NOT_EVICT_ANNOTATION, "true") ",'deletionTimestamp':'x'", NULL, false },
        { ANNOTATED(PL_SAFE_TO_EVICT_ANNOTATION, "false"), NULL, true },
        { ANNOTATED(PL_SAFE_TO_EVICT_ANNOTATION, "true"), NULL, false },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        PL_AUTO(pl_pod_freep)
        struct pl_pod *pod = quoted_pod(cases[i].metadata, NULL, cases[i].status);
        if (!!pl_blocker(pod, &(struct pl_budgets){ 0 }, NOW_NS) != cases[i].blocked)
            fail_msg("%s", cases[i].metadata);
    }
}

static pl_json *budget_json(const char *spec, int allowed, int observed_generation)
{
    return quoted_json("{'metadata':{'name':'web','uid':'b-1','generation':2},'spec':{%s},"
                       "'status':{'disruptionsAllowed':%d,'observedGeneration':%d}}",
                       spec, allowed, observed_generation);
}

static void used_up_budgets_block(void **state)
{
    static const struct {
        const char *spec;
        int allowed, observed_generation;
        bool blocked;
    } cases[] = {
        { "'selector':{}", 1, 2, false },
        { "'selector':{}", 1, 1, true },
        { "'selector':{'matchLabels':{'app':'db'}}", 0, 2, false },
        { "'selector':{},'unhealthyPodEvictionPolicy':'AlwaysAllow'", 0, 2, false },
        { "", 0, 2, false },
        { "'selector':{'matchLabels':{'app':'web'}}", 0, 2, true },
    };
    PL_AUTO(pl_budgets_done) struct pl_budgets budgets = { 0 };
    PL_AUTO(pl_pod_freep)
    struct pl_pod *unready = quoted_pod("'labels':{'app':'web'}", NULL, "'phase':'Running'");

    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        PL_AUTO(pl_json_freep)
        pl_json *budget =
            budget_json(cases[i].spec, cases[i].allowed, cases[i].observed_generation);
        assert_ok(pl_budgets_put(&budgets, budget));
        assert_int_equal(!!pl_blocker(unready, &budgets, NOW_NS), cases[i].blocked);
    }
    assert_string_equal(pl_blocker(unready, &budgets, NOW_NS), "PodDisruptionBudget web");
    pl_budgets_remove(&budgets, "b-1");
    assert_null(pl_blocker(unready, &budgets, NOW_NS));
}

static int put_budget(void *object)
{
    PL_AUTO(pl_budgets_done) struct pl_budgets budgets = { 0 };
    return pl_budgets_put(&budgets, object) ?: pl_budgets_put(&budgets, object);
}

static void budgets_survive_failed_allocations(void **state)
{
    PL_AUTO(pl_json_freep) pl_json *budget = budget_json("'selector':{}", 0, 2);
    fail_each_allocation(put_budget, budget);
}

static pl_json *labelled(const char *mode)
{
    return quoted_json("{'metadata':{'labels':{'%s':'%s'}},"
                       "'status':{'allocatable':{'ephemeral-storage':'1Gi'}}}",
                       mode ? PL_MODE_LABEL : "other", mode ?: "");
}

static void labels_choose_the_mode(void **state)
{
    static const struct {
        enum pl_mode flag;
        const char *node, *namespace, *expected;
    } cases[] = {
        { PL_MODE_ENFORCE, NULL, NULL, "enforce" },
        { PL_MODE_OBSERVE, NULL, NULL, "observe" },
        { PL_MODE_OBSERVE, NULL, "enforce", "enforce" },
        { PL_MODE_OBSERVE, "enforce", NULL, "enforce" },
        { PL_MODE_ENFORCE, "enforce", "observe", "observe" },
        { PL_MODE_ENFORCE, "observe", "enforce", "observe" },
        { PL_MODE_ENFORCE, NULL, "Observe", "observe" },
        { PL_MODE_ENFORCE, "off", "enforce", "observe" },
    };
    PL_AUTO(pl_pod_freep)
    struct pl_pod *pod =
        quoted_pod("'labels':{'" PL_MODE_LABEL
                   "':'observe'}," ANNOTATED("kubernetes.io/config.source", "file"),
                   NULL, NULL);

    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        PL_AUTO(pl_json_freep) pl_json *node_object = labelled(cases[i].node);
        PL_AUTO(pl_json_freep) pl_json *namespace_object = labelled(cases[i].namespace);
        struct pl_node_policy node = { .default_mode = cases[i].flag };
        struct pl_labels namespace = pl_labels_of(namespace_object);
        pl_node_policy_update(&node, node_object);

        struct pl_facts facts = { .pod = pod, .namespace = &namespace, .node = &node };
        assert_string_equal(pl_mode_name(pl_policy_of(&facts).mode), cases[i].expected);
    }
}

static void the_pod_then_its_namespace_then_the_flag_choose_refusal(void **state)
{
    static const struct {
        int flag;
        const char *labels, *metadata;
        int error, has_typo;
    } cases[] = {
        { false, "", NULL, 0 },
        { true, "", NULL, EDQUOT },
        { true, "'" PL_ON_LIMIT_KEY "':'evict'", NULL, 0 },
        { false, "'" PL_ON_LIMIT_KEY "':'refuse'", ANNOTATED(PL_ON_LIMIT_KEY, "Evict"), 0 },
        { false, "'" PL_ON_LIMIT_KEY "':'evict'", ANNOTATED(PL_ON_LIMIT_KEY, "refuse"), EDQUOT },
        { false, "", ANNOTATED(PL_ON_LIMIT_KEY, "refuze"), EDQUOT, true },
        { true, "", ANNOTATED(PL_ERRNO_ANNOTATION, "enospc"), ENOSPC },
        { true, "", ANNOTATED(PL_ERRNO_ANNOTATION, "EIO"), EDQUOT, true },
        { false, "", ANNOTATED(PL_ERRNO_ANNOTATION, "ENOSPC"), 0 },
        { true, "'" PL_MODE_LABEL "':'observe'", NULL, 0 },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        PL_AUTO(pl_pod_freep) struct pl_pod *pod = quoted_pod(cases[i].metadata, NULL, NULL);
        PL_AUTO(pl_json_freep)
        pl_json *object = quoted_json("{'metadata':{'labels':{%s}}}", cases[i].labels);
        struct pl_labels namespace = pl_labels_of(object);
        struct pl_node_policy node = { .refuses_by_default = cases[i].flag,
                                       .known = true,
                                       .isolation = true };

        struct pl_facts facts = { .pod = pod, .namespace = &namespace, .node = &node };
        assert_int_equal(pl_policy_of(&facts).refusal_error, cases[i].error);
        assert_int_equal(pl_refusal_typo(pod) != NULL, cases[i].has_typo);
    }
}

static void waits_for_what_it_does_not_know(void **state)
{
    PL_AUTO(pl_pod_freep)
    struct pl_pod *pod = quoted_pod(ANNOTATED(PL_DO_NOT_EVICT_ANNOTATION, "true"), NULL, NULL);
    struct pl_node_policy node = { 0 };
    struct pl_labels namespace = { 0 };
    struct pl_facts facts = { .pod = pod, .node = &node };

    assert_int_equal(pl_policy_of(&facts).mode, PL_MODE_UNKNOWN);
    node.known = true;
    assert_int_equal(pl_policy_of(&facts).mode, PL_MODE_OFF);
    node.enforce_without_isolation = true;
    assert_int_equal(pl_policy_of(&facts).mode, PL_MODE_UNKNOWN);
    facts.namespace = &namespace;
    assert_int_equal(pl_policy_of(&facts).mode, PL_MODE_ENFORCE);
    assert_null(pl_policy_of(&facts).blocker);
    namespace.honor_blockers = true;
    assert_int_equal(pl_policy_of(&facts).mode, PL_MODE_UNKNOWN);
    facts.budgets = &(struct pl_budgets){ 0 };
    assert_string_equal(pl_policy_of(&facts).blocker, PL_DO_NOT_EVICT_ANNOTATION);
}

static enum pl_mode mode_of(const char *metadata, const char *spec, const char *own_uid)
{
    PL_AUTO(pl_pod_freep) struct pl_pod *pod = quoted_pod(metadata, spec, NULL);
    struct pl_node_policy node = { .own_pod_uid = own_uid, .known = true, .isolation = true };
    return pl_policy_of(&(struct pl_facts){ pod, &(struct pl_labels){ 0 }, .node = &node }).mode;
}

static void exempts_what_the_kubelet_does_and_itself(void **state)
{
    assert_int_equal(mode_of(NULL, "'priority':1999999999", "u-2"), PL_MODE_ENFORCE);
    assert_int_equal(mode_of(NULL, "'priority':2000000000", NULL), PL_MODE_EXEMPT);
    assert_int_equal(mode_of(ANNOTATED("kubernetes.io/config.mirror", "ab"), NULL, NULL),
                     PL_MODE_EXEMPT);
    assert_int_equal(mode_of(NULL, NULL, "u-1"), PL_MODE_EXEMPT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(selectors_follow_the_api),
        cmocka_unit_test(annotations_block),
        cmocka_unit_test(used_up_budgets_block),
        cmocka_unit_test(budgets_survive_failed_allocations),
        cmocka_unit_test(labels_choose_the_mode),
        cmocka_unit_test(the_pod_then_its_namespace_then_the_flag_choose_refusal),
        cmocka_unit_test(waits_for_what_it_does_not_know),
        cmocka_unit_test(exempts_what_the_kubelet_does_and_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
