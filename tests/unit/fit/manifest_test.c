#include "fixture.h"

#define ONE_CORE NODE("a", "cpu: 1, ephemeral-storage: 1Gi")
#define TOO_BIG "template: {spec: {" ASKING("cpu: 2") "}}"
#define ONE_SLOT                                                                                   \
    ONE_CORE CSI_NODE("a", "allocatable: {count: 1}") OBJECT(                                      \
        "StorageClass", "c, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}",   \
        "provisioner: csi")

static void finds_the_pod_in_a_workload(void **state)
{
    static const char *const manifests[] = {
        OBJECT("Service", "w", "") OBJECT("Deployment", "w", "spec: {" TOO_BIG "}"),
        OBJECT("StatefulSet", "w", "spec: {" TOO_BIG "}"),
        OBJECT("Job", "w", "spec: {" TOO_BIG "}"),
        OBJECT("CronJob", "w", "spec: {jobTemplate: {spec: {" TOO_BIG "}}}"),
        "{kind: List, items: [{kind: DaemonSet, spec: {" TOO_BIG "}}]}",
        "{kind: PodList, items: [{spec: {" ASKING("cpu: 2") "}}]}",
    };
    for (size_t i = 0; i < PL_COUNT(manifests); i++)
        assert_outcome("Insufficient cpu!", ONE_CORE, manifests[i]);
}

static void does_not_guess_between_workloads(void **state)
{
    const char *two = OBJECT("Job", "w", "spec: {" TOO_BIG "}") POD("p", ASKING(""));
    assert_outcome("holds 2 workloads; choose one with --name: Job/w, Pod/p", ONE_CORE, two);
    assert_outcome("fits", ONE_CORE, two, "p");
    assert_outcome("Insufficient cpu!", ONE_CORE, two, "job/w");
    assert_outcome("holds no workload named x, only Job/w, Pod/p", ONE_CORE, two, "x");
}

static void counts_claims_that_do_not_exist_yet(void **state)
{
#define REPLICA(claims)                                                                            \
    OBJECT("StatefulSet", "w",                                                                     \
           "spec: {template: {spec: {" ASKING("") "}}, volumeClaimTemplates: [" claims "]}")
    assert_outcome("fits", ONE_SLOT, REPLICA("{metadata: {name: x}}"));
    assert_outcome("node(s) exceed max volume count", ONE_SLOT,
                   REPLICA("{metadata: {name: x}}, {metadata: {name: z}}"));
    assert_outcome("persistentvolumeclaim \"v\" not found!", ONE_SLOT, POD("p", MOUNTING("v")));
    assert_outcome("fits", ONE_SLOT,
                   POD("p", MOUNTING("v")) OBJECT("PersistentVolumeClaim", "v", ""));
}

static void binds_a_new_claim_only_if_something_can(void **state)
{
#define WITH_CLAIM(spec)                                                                           \
    POD("p", MOUNTING("v")) OBJECT("PersistentVolumeClaim", "v", "spec: {" spec "}")
#define UNBOUND "pod has unbound immediate PersistentVolumeClaims!"
    const char *volume =
        ONE_CORE OBJECT("PersistentVolume", "w", "spec: {storageClassName: manual}");
    assert_outcome(UNBOUND, ONE_CORE, WITH_CLAIM(""));
    assert_outcome(UNBOUND, ONE_SLOT, WITH_CLAIM("storageClassName: ''"));
    assert_outcome(UNBOUND, ONE_SLOT, WITH_CLAIM("storageClassName: manual"));
    assert_outcome("fits", volume, WITH_CLAIM("storageClassName: manual"));
    assert_outcome(UNBOUND, volume, WITH_CLAIM("storageClassName: manual, volumeMode: Block"));
}

#define MARKED(spec) OBJECT("Node", "a", "spec: {" spec "}, status: {allocatable: {pods: 1}}")
#define WORKLOAD(kind, spec)                                                                       \
    OBJECT(kind, "w", "spec: {template: {spec: {" ASKING("") ", " spec "}}}")

static void gives_a_daemon_its_controllers_tolerations(void **state)
{
    const char *cordoned = MARKED("unschedulable: true");
    const char *offline =
        MARKED("taints: [{key: node.kubernetes.io/network-unavailable, effect: NoSchedule}]");
    assert_outcome("node(s) were unschedulable!", cordoned, WORKLOAD("Job", ""));
    assert_outcome("fits", cordoned, WORKLOAD("DaemonSet", ""));
    assert_outcome("node(s) had untolerated taint(s)!", offline, WORKLOAD("DaemonSet", ""));
    assert_outcome("fits", offline, WORKLOAD("DaemonSet", "hostNetwork: true"));
}

static void leaves_a_pod_with_a_node_name_to_the_kubelet(void **state)
{
    const char *pod = WORKLOAD("Job", "nodeName: a");
    assert_outcome("fits", MARKED("unschedulable: true, taints: [{key: k, effect: NoSchedule}]"),
                   pod);
    assert_outcome("node(s) had untolerated taint(s)!",
                   MARKED("taints: [{key: k, effect: NoExecute}]"), pod);
    assert_outcome("node(s) didn't match the requested node name!", ONE_CORE,
                   WORKLOAD("Job", "nodeName: b"));
    assert_outcome("fits", ONE_CORE, POD_ON("b", "saved", ASKING("")));
}

static void does_not_count_a_saved_pod_against_itself(void **state)
{
    const char *cluster = ONE_CORE POD_ON("a", "p", ASKING("cpu: 1"));
    assert_outcome("fits", cluster, POD_ON("a", "p", ASKING("cpu: 1")));
    assert_outcome("Insufficient cpu", cluster, POD("q", ASKING("cpu: 1")));
}

static void passes_over_a_node_of_another_group(void **state)
{
    assert_outcome("fits", ONE_CORE OBJECT("Node", "a", "apiVersion: longhorn.io/v1beta2"),
                   POD("p", ASKING("cpu: 1")));
}

static void names_the_place_of_a_mistake(void **state)
{
    static const char *const cases[][2] = {
        { "hello", "document 1: is not a Kubernetes object" },
        { "{metadata: {name: p}}", "document 1: kind: is missing" },
        { OBJECT("pod", "p", ""), "kind: write Pod" },
        { OBJECT("Service", "s", ""), "holds no Pod" },
        { OBJECT("Service", "s", "") OBJECT("Job", "w", "spec: {}"),
          "document 2 (Job w): spec.template.spec.containers: is missing" },
        { POD("p", ASKING("memory: 1GB")),
          "spec.containers[0].resources.requests.memory: \"1GB\" is not a size: write 1Gi" },
        { POD("p", ASKING("cpu: two")), "requests.cpu: \"two\" is not a quantity" },
        { POD("p", ASKING("cpu: -1")), "must not be negative" },
        { POD("p", ASKING("memory: 1,5Gi")), "requests.5Gi: is not a resource" },
        { POD("p", ASKING("ephemeral_storage: 1")), "ephemeral_storage: is not a resource" },
        { POD("p", SCRATCH("10 Gi")), "spec.volumes[0].emptyDir.sizeLimit: \"10 Gi\"" },
        { POD("p", "containers: {name: c}"), "spec.containers: must be a list" },
        { POD("p", "containers: [{resource: {}}]"), "did you mean resources?" },
        { POD("p", "containers: [{resources: {limit: {}}}]"), "did you mean limits?" },
        { POD("p", "containers: [{limits: {}}]"), "[0].limits: belongs under resources" },
        { POD("p", "containers: [{resources: {limits: [{cpu: 1}]}}]"), "must be a mapping" },
        { POD("p", ASKING("") ", volumes: [{emptyDir: null, sizeLimit: 1}]"),
          "belongs under emptyDir" },
        { POD("p", ASKING("") ", resources: {limits: {ephemeral-storage: 1}}"), "cannot name" },
        { POD("p", "containers: [{ports: [{resources: {}}]}]"),
          "ports[0].resources: belongs under the container" },
        { POD("p", "containers: [{initContainers: []}]"), "belongs under the pod's spec" },
        { POD("p", ASKING("") ", initContainers: [{restartPolicy: always}]"),
          "restartPolicy: write Always" },
        { POD("p", ASKING("") ", nodeSelector: {gpu: true}"),
          "nodeSelector: each value must be text" },
        { POD("p", ASKING("") ", toleration: []"), "did you mean tolerations?" },
        { POD("p", ASKING("") ", nodeAffinity: {}"), "belongs under affinity" },
        { POD("p", ASKING(""))
              OBJECT("PersistentVolumeClaim", "v", "spec: {resources: {requests: {storage: 1GB}}}"),
          "(PersistentVolumeClaim v): spec.resources.requests.storage: \"1GB\" is not a size" },
        { POD("p", MOUNTING("7")), "claimName: must be text" },
        { OBJECT("Pod", "p, namespace: 2024", ""), "metadata.namespace: must be text" },
        { OBJECT("Job", "w", "spec: {volumes: [], " TOO_BIG "}"),
          "(Job w): spec.volumes: belongs under the template's spec" },
        { OBJECT("CronJob", "w", "spec: {jobTemplate: {spec: {volumes: [], " TOO_BIG "}}}"),
          "spec.jobTemplate.spec.volumes: belongs under" },
        { OBJECT("StatefulSet", "w", "spec: {volumeClaimTemplate: [], " TOO_BIG "}"),
          "did you mean volumeClaimTemplates?" },
        { OBJECT("StatefulSet", "w", "spec: {template: {spec: {volumeClaimTemplates: []}}}"),
          "belongs under the StatefulSet's spec" },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        struct outcome outcome = ask((struct question){ ONE_CORE, cases[i][0] });
        assert_holds(outcome.text, cases[i][1]);
    }
}

static void refuses_a_cluster_that_would_look_emptier_than_it_is(void **state)
{
    static const char *const cases[][2] = {
        { "{kind: NodeList, items: [{}]}",
          "document 1, item 1 (Node without a name): metadata.name" },
        { ONE_CORE OBJECT("pod.", "x", ""), "document 2 (pod. x): kind: write Pod" },
        { ONE_CORE OBJECT("Ｐｏｄ", "x", ""), "(Ｐｏｄ x): kind: may hold only ASCII" },
        { "{kind: list, items: []}", "kind: write List" },
        { "{apiVersion: v1, items: []}", "cut short" },
        { "{kind: PodList, metadata: {continue: x}, items: []}", "one page of a longer list" },
        { ONE_CORE POD_ON("a", "x", "containers: [{resources: {request: {cpu: 1}}}]"),
          "(Pod x): spec.containers[0].resources.request: is not a field" },
        { ONE_CORE POD("x", "nodename: a"), "did you mean nodeName?" },
        { ONE_CORE POD("x", "nodeName: 1"), "nodeName: must be text" },
        { ONE_CORE OBJECT("Pod", "x", "nodeName: a"), "nodeName: belongs under spec" },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        struct outcome outcome = ask((struct question){ cases[i][0], POD("p", ASKING("")) });
        assert_holds(outcome.text, cases[i][1]);
    }
    /* What an API server has accepted may have fields of a later release. */
    assert_outcome("fits", ONE_CORE OBJECT("Pod", "x, resourceVersion: '1'", "spec: {volume: 1}"),
                   POD("p", ASKING("")));
}

static void notices_a_pod_on_a_node_that_is_not_there(void **state)
{
    PL_AUTO(pl_fit_cluster_done) struct pl_fit_cluster cluster = { 0 };
    load(&cluster, ONE_CORE POD_ON("a", "p", ASKING("")) POD("q", ASKING("")) CSI_NODE("c", ""));
    assert_null(pl_fit_cluster_absent_node(&cluster));
    load(&cluster, POD_ON("b", "r", ASKING("")));
    assert_string_equal(pl_fit_cluster_absent_node(&cluster), "b");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_the_pod_in_a_workload),
        cmocka_unit_test(does_not_guess_between_workloads),
        cmocka_unit_test(counts_claims_that_do_not_exist_yet),
        cmocka_unit_test(binds_a_new_claim_only_if_something_can),
        cmocka_unit_test(gives_a_daemon_its_controllers_tolerations),
        cmocka_unit_test(leaves_a_pod_with_a_node_name_to_the_kubelet),
        cmocka_unit_test(does_not_count_a_saved_pod_against_itself),
        cmocka_unit_test(passes_over_a_node_of_another_group),
        cmocka_unit_test(names_the_place_of_a_mistake),
        cmocka_unit_test(refuses_a_cluster_that_would_look_emptier_than_it_is),
        cmocka_unit_test(notices_a_pod_on_a_node_that_is_not_there),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
