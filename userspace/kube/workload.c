#include "kube/workload.h"

#include <string.h>

#include "base/text.h"

/* A CronJob ends its Jobs' names with their time, in minutes since 1970. */
#define SCHEDULED_TIME_DIGITS 8

static const char *grandparent_kind(const pl_json *pod, const char *kind, const char *suffix)
{
    const pl_json *hash = pl_json_member(pl_json_at(pod, "metadata.labels"), "pod-template-hash");
    if (strcmp(kind, "ReplicaSet") == 0 && pl_json_string_is(hash, "", suffix))
        return "Deployment";
    if (strcmp(kind, "Job") == 0 && strlen(suffix) == SCHEDULED_TIME_DIGITS &&
        strspn(suffix, "0123456789") == SCHEDULED_TIME_DIGITS)
        return "CronJob";
    return NULL;
}

const pl_json *pl_controller_reference(const pl_json *object)
{
    PL_JSON_FOREACH (owner, pl_json_at(object, "metadata.ownerReferences"))
        if (pl_json_is_true(owner, "controller"))
            return owner;
    return NULL;
}

int pl_pod_workload(const pl_json *pod, char **ret)
{
    const pl_json *owner = pl_controller_reference(pod);
    *ret = NULL;
    if (!owner)
        return 0;

    const char *kind = pl_json_string_or(owner, "kind", "");
    const char *name = pl_json_string_or(owner, "name", "");
    const char *dash = strrchr(name, '-');
    const char *above = dash ? grandparent_kind(pod, kind, dash + 1) : NULL;
    *ret = pl_text_format("%s/%s/%.*s", pl_json_string_or(pod, "metadata.namespace", "default"),
                          above ?: kind, above ? (int)(dash - name) : (int)strlen(name), name);
    return *ret ? 0 : -ENOMEM;
}
