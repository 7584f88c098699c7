#include "enforce/limits.h"

#include "base/number.h"
#include "enforce/counting.h"
#include "support/allocation.h"
#include "support/quoted_json.h"

#define LIMIT(size) "'resources':{'limits':{'ephemeral-storage':'" size "'}}"
#define APP(name, size) "{'name':'" name "'," LIMIT(size) "}"
#define SIDECAR(name, size) "{'name':'" name "','restartPolicy':'Always'," LIMIT(size) "}"
#define EMPTY_DIR(name, fields) "{'name':'" name "','emptyDir':{" fields "}}"
#define OVERHEAD "'overhead':{'ephemeral-storage':'1Mi'}"

static const struct pl_limit_defaults no_defaults = { PL_UNLIMITED, PL_UNLIMITED };

static struct pl_limits limits_of(const char *spec, struct pl_limit_defaults defaults)
{
    PL_AUTO(pl_pod_freep) struct pl_pod *pod = quoted_pod(NULL, spec, NULL);
    struct pl_limits limits;
    assert_ok(pl_limits_of(pod, &defaults, &limits));
    return limits;
}

static void assert_limits(const char *spec, struct pl_limit_defaults defaults, const char *expected)
{
    PL_AUTO(pl_limits_done) struct pl_limits limits = limits_of(spec, defaults);
    char text[512] = "";

    for (size_t i = 0; i < limits.count; i++)
        sprintf(text + strlen(text), "%s%s=%s", i ? " " : "",
                limits.items[i].subject ?: pl_cause_name(limits.items[i].cause),
                limits.items[i].text.text);
    assert_string_equal(text, expected);
}

static void follows_the_kubelets_formula(void **state)
{
    static const char *const cases[][2] = {
        { "'containers':[{'name':'a'}]", "" },
        { "'containers':[" APP("a", "1.5Gi") "]", "pod=1536Mi a=1536Mi" },
        { "'containers':[{'name':'a'}," APP("b", "100Mi") "]", "pod=100Mi b=100Mi" },
        { "'containers':[" APP("a", "1G") "," APP("b", "1Gi") "]", "pod=2073741824 a=1G b=1Gi" },
        { "'containers':[" APP("a", "0") "]," OVERHEAD, "pod=0" },
        { "'containers':[{'name':'a'}]," OVERHEAD, "" },
        { "'containers':[" APP("a", "2Mi") "]," OVERHEAD, "pod=3Mi a=2Mi" },
        { "'initContainers':[" APP("i", "5Mi") "],'containers':[" APP("a", "2Mi") "]",
          "pod=5Mi a=2Mi" },
        { "'initContainers':[" APP("i", "5Mi") "],'containers':[{'name':'a'}]", "pod=5Mi" },
        { "'initContainers':[" SIDECAR("s", "1Mi") "," APP("i", "5Mi") "," SIDECAR(
              "t", "2Mi") "],"
                          "'containers':[" APP("a", "2Mi") "]",
          "pod=6Mi s=1Mi t=2Mi a=2Mi" },
        { "'containers':[" APP("a", "9Mi") "],'volumes':[" EMPTY_DIR(
              "z",
              "'sizeLimit':'"
              "2Mi'") "," EMPTY_DIR("free",
                                    "") "," EMPTY_DIR("zero",
                                                      "'sizeLimit':'0'") "," EMPTY_DIR("m",
                                                                                       "'medium':'"
                                                                                       "Memory','"
                                                                                       "sizeLimit':"
                                                                                       "'1Mi'") "]",
          "z=2Mi m=1Mi pod=9Mi a=9Mi" },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++)
        assert_limits(cases[i][0], no_defaults, cases[i][1]);
}

static void defaults_fill_in_and_take_nothing_away(void **state)
{
    struct pl_limit_defaults defaults = { .pod_bytes = PL_GIB, .pod_inodes = 2048 };

    assert_limits("'containers':[{'name':'a'}]", defaults, "pod=1Gi inodes=2048");
    assert_limits("'containers':[" APP("a", "5Gi") "]", defaults, "pod=5Gi a=5Gi inodes=2048");
    assert_limits("'volumes':[" EMPTY_DIR("d", "'sizeLimit':'9Gi'") "," EMPTY_DIR(
                      "m", "'medium':'Memory','sizeLimit':'1Gi'") "]",
                  defaults, "d=9Gi m=1Gi pod=10Gi inodes=2048");
}

static const char busy_spec[] = "'initContainers':[" APP("setup", "2Gi") "],'containers':[" APP(
    "app", "1Gi") ",{'name':'b'}],"
                  "'volumes':[" EMPTY_DIR(
                      "cache", "'sizeLimit':'0.1Gi'") ",{'name':'c','configMap':{}}]," OVERHEAD;

static void speaks_as_the_kubelet_does(void **state)
{
    PL_AUTO(pl_limits_done) struct pl_limits limits = limits_of(busy_spec, no_defaults);

    assert_string_equal(limits.items[0].message,
                        "Usage of EmptyDir volume \"cache\" exceeds the limit \"107374182400m\". ");
    assert_int_equal(limits.items[0].value, 107374182);
    assert_string_equal(
        limits.items[1].message,
        "Pod ephemeral local storage usage exceeds the total limit of containers 2049Mi. ");
    assert_string_equal(limits.items[1].derivation,
                        "app 1Gi + b 0 (no limit), or init container setup 2Gi with the sidecars "
                        "before it, whichever is most, plus overhead 1Mi");
    assert_string_equal(limits.items[2].message,
                        "Container app exceeded its local ephemeral storage limit \"1Gi\". ");
}

static void refuses_names_that_would_leave_the_pods_directory(void **state)
{
    static const char *const specs[] = {
        "'containers':[{'name':'../x'}]",
        "'containers':[{}]",
        "'volumes':[" EMPTY_DIR("..", "") "]",
        "'containers':[" APP("a", "-1") "]",
        "'volumes':[" EMPTY_DIR("d", "'sizeLimit':'1GB'") "]",
    };
    for (size_t i = 0; i < PL_COUNT(specs); i++) {
        PL_AUTO(pl_json_freep) pl_json *object = quoted_pod_json(NULL, specs[i], NULL);
        struct pl_pod *pod;
        assert_int_equal(pl_pod_from_json(object, &pod), -EINVAL);
    }
}

static void a_mirror_names_only_a_static_pods_files(void **state)
{
    PL_AUTO(pl_pod_freep)
    struct pl_pod *mirror =
        quoted_pod("'annotations':{'kubernetes.io/config.mirror':'9f86d081'}", NULL, NULL);
    PL_AUTO(pl_pod_freep)
    struct pl_pod *forged =
        quoted_pod("'annotations':{'kubernetes.io/config.mirror':'u-2'}", NULL, NULL);

    assert_string_equal(mirror->node_uid, "9f86d081");
    assert_string_equal(forged->node_uid, "u-1");
}

static int decode_and_work_out(void *object)
{
    PL_AUTO(pl_pod_freep) struct pl_pod *pod = NULL;
    PL_AUTO(pl_limits_done) struct pl_limits limits = { 0 };
    return pl_pod_from_json(object, &pod)
               ?: pl_limits_of(pod, &(struct pl_limit_defaults){ PL_GIB, 1000 }, &limits);
}

static void survives_failed_allocations(void **state)
{
    PL_AUTO(pl_json_freep)
    pl_json *object = quoted_pod_json(
        "'labels':{'a':'b'},'annotations':{'karpenter.sh/do-not-evict':'true'}", busy_spec, NULL);
    fail_each_allocation(decode_and_work_out, object);
}

/* One letter for each of: its emptyDir's limit, the pod's, its container's. */
static void assert_shares(struct pl_scope_info scope, struct pl_counting counting,
                          const char *expected)
{
    char shares[] = {
        "-LA"[pl_scope_share(&scope, PL_CAUSE_EMPTY_DIR, "x", counting)],
        "-LA"[pl_scope_share(&scope, PL_CAUSE_POD, NULL, counting)],
        "-LA"[pl_scope_share(&scope, PL_CAUSE_CONTAINER, "x", counting)],
        '\0',
    };
    assert_string_equal(shares, expected);
}

static void each_part_counts_where_it_should(void **state)
{
    static const struct {
        struct pl_scope_info info;
        const char *held, *kubelet;
    } cases[] = {
        { { PL_SCOPE_EMPTY_DIR, "x" }, "AA-", "LL-" },
        { { PL_SCOPE_EMPTY_DIR, "other" }, "-A-", "-L-" },
        { { PL_SCOPE_MEMORY_DIR, "x" }, "A--", "L--" },
        { { PL_SCOPE_CONFIG_MAP, "x" }, "-A-", "-L-" },
        { { PL_SCOPE_LAYER, "x" }, "-AA", "-LL" },
        { { PL_SCOPE_LAYER, "other" }, "-A-", "-L-" },
        { { PL_SCOPE_LAYER, "x", .exited = true }, "---", "---" },
        { { PL_SCOPE_LAYER, "x", .on_image_disk = true }, "-AA", "-L-" },
        { { PL_SCOPE_LOGS, "x" }, "-LL", "-LL" },
        { { PL_SCOPE_LOGS, "x", .exited = true }, "---", "---" },
        { { PL_SCOPE_LOGS, "" }, "-L-", "-L-" },
        { { PL_SCOPE_HOSTS, "" }, "-A-", "-L-" },
        { { PL_SCOPE_TERMINATION_LOG, "x" }, "-AA", "---" },
        { { PL_SCOPE_SANDBOX_FILES, "" }, "-A-", "---" },
        { { PL_SCOPE_IMAGE_VOLUME, "x" }, "---", "---" },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        assert_shares(cases[i].info, (struct pl_counting){ PL_COUNT_HELD }, cases[i].held);
        assert_shares(cases[i].info, (struct pl_counting){ PL_COUNT_KUBELET }, cases[i].kubelet);
    }
    assert_shares((struct pl_scope_info){ PL_SCOPE_IMAGE_VOLUME, "x" },
                  (struct pl_counting){ .image_volumes = true }, "-AA");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(follows_the_kubelets_formula),
        cmocka_unit_test(defaults_fill_in_and_take_nothing_away),
        cmocka_unit_test(speaks_as_the_kubelet_does),
        cmocka_unit_test(refuses_names_that_would_leave_the_pods_directory),
        cmocka_unit_test(a_mirror_names_only_a_static_pods_files),
        cmocka_unit_test(survives_failed_allocations),
        cmocka_unit_test(each_part_counts_where_it_should),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
