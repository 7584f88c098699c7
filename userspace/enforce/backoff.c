#include "enforce/backoff.h"

#include <string.h>

#include "base/clock.h"
#include "base/number.h"

/* The second and third pods wait two minutes between them, so no fourth starts sooner. */
#define FIRST_WAIT_NS (40 * PL_SECOND)
#define MAX_WAIT_NS (5 * PL_MINUTE)
/* A pod that lasts this long is in no loop. */
#define HEALTHY_NS (10 * PL_MINUTE)
#define MAX_ROUNDS 1000000
#define MAX_GRACE_SECONDS (365 * 24 * 3600)

struct pl_offences pl_offences_with(struct pl_offences before, const struct pl_pod *pod,
                                    int64_t now_ns)
{
    if (before.rounds <= 0 || before.time_ns < now_ns - (MAX_WAIT_NS + HEALTHY_NS))
        return (struct pl_offences){ .rounds = 1, .time_ns = now_ns, .first_ns = now_ns };
    /* creationTimestamp has whole seconds. */
    if (pod->created_ns < before.time_ns - before.time_ns % PL_SECOND)
        return before;
    return (struct pl_offences){ pl_min(before.rounds, MAX_ROUNDS) + 1, now_ns, before.first_ns };
}

int64_t pl_backoff_wait_ns(struct pl_offences offences, const struct pl_pod *pod, int64_t now_ns)
{
    if (offences.rounds < 2 || (pod->start_ns ?: now_ns) < now_ns - HEALTHY_NS)
        return 0;
    return pl_min(FIRST_WAIT_NS << pl_min(offences.rounds - 2, 8), MAX_WAIT_NS);
}

static int64_t integer_label(const struct pl_pod *pod, const char *key)
{
    return strtoll(pl_pod_label(pod, key) ?: "0", NULL, 10);
}

int64_t pl_backoff_due_ns(const struct pl_pod *pod)
{
    int64_t due_seconds = pl_max(integer_label(pod, PL_REPLACE_AFTER_LABEL), 0);
    return pl_min(due_seconds, INT64_MAX / PL_SECOND) * PL_SECOND;
}

bool pl_statefulset_has_moved_on(const pl_json *set, const struct pl_pod *pod)
{
    /* With no partition, a rolling update remakes all but the highest old pod as they were. */
    bool is_rolling = pl_json_string_is(set, "spec.updateStrategy.type", "RollingUpdate");
    int64_t kept = is_rolling ? pl_json_integer_or(set, "status.currentReplicas", 0) - 1 : 0;
    int64_t first_to_update =
        pl_json_integer_or(set, "spec.ordinals.start", 0) +
        pl_json_integer_or(set, "spec.updateStrategy.rollingUpdate.partition", kept);

    return pl_json_string(set, "status.updateRevision") &&
           !pl_json_string_is(set, "status.updateRevision",
                              pl_pod_label(pod, PL_REVISION_LABEL) ?: "") &&
           integer_label(pod, "apps.kubernetes.io/pod-index") >= first_to_update;
}

static int parse_seconds(const char *text, int64_t *ret)
{
    int64_t duration_ns;

    if (*text && text[strspn(text, "0123456789")] == '\0')
        *ret = strtoll(text, NULL, 10);
    else if (pl_duration_parse(text, &duration_ns) == 0 && duration_ns >= 0)
        *ret = duration_ns / PL_SECOND + (duration_ns % PL_SECOND != 0);
    else
        return -EINVAL;
    return 0;
}

/* Whoever mistypes it wanted more time, so it reads as the choice that kills less. */
int pl_grace_seconds(const struct pl_pod *pod, int64_t *ret)
{
    int64_t asked = MAX_GRACE_SECONDS;
    int r = parse_seconds(pl_pod_annotation(pod, PL_GRACE_ANNOTATION) ?: "0", &asked);

    *ret = pl_max(1, pl_min(pl_min(asked, MAX_GRACE_SECONDS), pod->termination_grace_seconds));
    return r;
}
