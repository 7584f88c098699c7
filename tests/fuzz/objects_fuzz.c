/* Reads one JSON value as each object that the agent decodes, and judges what comes out. */
#include <assert.h>

#include "api/record.h"
#include "enforce/backoff.h"
#include "enforce/judge.h"
#include "evict/requests.h"
#include "node/container.h"

static void read_annotation(const struct pl_pod *pod)
{
    PL_AUTO(pl_json_freep) pl_json *snapshot = NULL;
    PL_AUTO(pl_eviction_request_done) struct pl_eviction_request request = { 0 };

    if (pl_eviction_annotation(pod, "node", &snapshot) < 0)
        return;
    assert(pl_record_cause(snapshot) < PL_CAUSE_COUNT);
    assert(pl_eviction_request(PL_REQUEST_CONDITION, &(struct pl_eviction_order){ pod, snapshot },
                               &request) == 0);
    free(pl_record_note(snapshot));
}

static void judge_at_its_limits(const struct pl_pod *pod, const pl_json *object)
{
    PL_AUTO(pl_limits_done) struct pl_limits limits = { 0 };
    PL_AUTO(pl_budgets_done) struct pl_budgets budgets = { 0 };
    struct pl_node_policy node = { .enforce_without_isolation = true };
    struct pl_labels labels = pl_labels_of(object);

    assert(pl_limits_of(pod, &(struct pl_limit_defaults){ PL_GIB, 1000 }, &limits) == 0);
    pl_budgets_put(&budgets, object);
    pl_node_policy_update(&node, object);

    PL_AUTO(pl_freep) struct pl_reading *readings = calloc(limits.count, sizeof(*readings));
    for (size_t i = 0; i < limits.count; i++)
        readings[i].used = limits.items[i].value;
    struct pl_judge_input at_limits = {
        .limits = &limits,
        .readings = readings,
        .policy = pl_policy_of(&(struct pl_facts){ pod, &labels, &budgets, &node, 0 }),
        .warn_percent = 85,
    };
    assert(pl_judge(&at_limits).action <= PL_ACTION_WARN);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    PL_AUTO(pl_json_freep) pl_json *object = NULL;
    PL_AUTO(pl_pod_freep) struct pl_pod *pod = NULL;
    PL_AUTO(pl_container_freep) struct pl_container *container = NULL;

    if (pl_json_parse((const char *)data, size, &object, NULL) < 0)
        return 0;
    if (pl_container_from_config("c1", object, &container) == 0)
        assert(pl_name_is_plain(container->pod_uid) && *container->cgroup == '/');
    if (pl_pod_from_json(object, &pod) == 0) {
        int64_t grace_seconds;
        pl_grace_seconds(pod, &grace_seconds);
        assert(grace_seconds >= 1 && pl_backoff_due_ns(pod) >= 0);
        pod->has_evicted_condition = true;
        read_annotation(pod);
        judge_at_its_limits(pod, object);
    }
    return 0;
}
