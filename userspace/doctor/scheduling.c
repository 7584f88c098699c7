#include "controller/taint.h"
#include "doctor/checkup.h"

#define DEPLOYMENTS "/apis/apps/v1/namespaces/%s/deployments?labelSelector=%s"

static void check_replicas(struct pl_checkup *checkup, const pl_json *deployment, const char *check,
                           bool needs_standby, const char *effect)
{
    const struct pl_advice down = { PL_GRADE_FAILURE, effect,
                                    "scale its Deployment up, or read its pods' events and logs" };
    static const struct pl_advice alone = { PL_GRADE_WARNING,
                                            "no replica stands by in case that one fails",
                                            "run two replicas, and see that both can start" };
    int64_t ready = pl_json_integer_or(deployment, "status.readyReplicas", 0);
    const struct pl_advice *advice = ready == 0 ? &down : NULL;

    if (ready == 1 && needs_standby)
        advice = &alone;
    pl_checkup_note(checkup, check, advice, "replicas that are ready: %d of %d", (int)ready,
                    (int)pl_json_integer_or(deployment, "spec.replicas", 0));
}

/* check_coverage() has said so if the nodes cannot be listed. */
static void check_abandoned_taints(struct pl_checkup *checkup, struct pl_kube *kube)
{
    static const struct pl_advice abandoned = { PL_GRADE_FAILURE,
                                                "it takes no new pods, however much disk it has",
                                                "run `plimsoll controller --lift-taints`" };
    PL_AUTO(pl_json_freep) pl_json *nodes = NULL;
    struct pl_error error;

    pl_kube_list(kube, "/api/v1/nodes", &nodes, &error);
    PL_JSON_FOREACH (node, nodes)
        if (pl_has_disk_taint(pl_json_at(node, "spec.taints")))
            pl_checkup_note(checkup, "taints", &abandoned,
                            "node %s is tainted, and no controller runs",
                            pl_json_string_or(node, "metadata.name", ""));
}

void pl_checkup_scheduling(struct pl_checkup *checkup, const struct pl_agents *agents)
{
    static const struct pl_advice unread = { PL_GRADE_WARNING,
                                             "an extender that is down goes unnoticed",
                                             "have the Role plimsoll-usage-reader bound to you" };
    PL_AUTO(pl_freep)
    char *path = pl_kube_path(DEPLOYMENTS, agents->namespace, "app.kubernetes.io/name=plimsoll");
    PL_AUTO(pl_json_freep) pl_json *deployments = NULL;
    struct pl_error error;
    bool has_controller = false;

    if (pl_kube_list(agents->kube, path, &deployments, &error) < 0) {
        pl_checkup_note(checkup, "extender", &unread, "%s", error.text);
        return;
    }
    PL_JSON_FOREACH (deployment, deployments) {
        if (pl_json_string_is(deployment, "metadata.name", "plimsoll-extender"))
            check_replicas(
                checkup, deployment, "extender", true,
                "pods that name its scheduler stay Pending, and others are placed unchecked");
        if (pl_json_string_is(deployment, "metadata.name", "plimsoll-controller")) {
            /* One is enough for history, which the reports keep while it restarts. */
            check_replicas(checkup, deployment, "controller",
                           pl_json_integer_or(deployment, "spec.replicas", 0) > 1,
                           "no history is kept, and full nodes are not tainted");
            has_controller = pl_json_integer_or(deployment, "status.readyReplicas", 0) > 0;
        }
    }
    if (!has_controller)
        check_abandoned_taints(checkup, agents->kube);
}
