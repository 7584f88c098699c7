#include "doctor/checkup.h"

#define DEPLOYMENTS "/apis/apps/v1/namespaces/%s/deployments?labelSelector=%s"

static void check_replicas(struct pl_checkup *checkup, const pl_json *deployment, const char *check,
                           const char *effect)
{
    const struct pl_advice down = { PL_GRADE_FAILURE, effect,
                                    "scale its Deployment up, or read its pods' events and logs" };
    static const struct pl_advice alone = { PL_GRADE_WARNING,
                                            "no replica stands by in case that one fails",
                                            "run two replicas, and see that both can start" };
    int64_t ready = pl_json_integer_or(deployment, "status.readyReplicas", 0);

    pl_checkup_note(checkup, check,
                    ready == 0   ? &down
                    : ready == 1 ? &alone
                                 : NULL,
                    "replicas that are ready: %d of %d", (int)ready,
                    (int)pl_json_integer_or(deployment, "spec.replicas", 0));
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

    if (pl_kube_list(agents->kube, path, &deployments, &error) < 0)
        pl_checkup_note(checkup, "extender", &unread, "%s", error.text);
    PL_JSON_FOREACH (deployment, deployments)
        if (pl_json_string_is(deployment, "metadata.name", "plimsoll-extender"))
            check_replicas(
                checkup, deployment, "extender",
                "pods that name its scheduler stay Pending, and others are placed unchecked");
}
