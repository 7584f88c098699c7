#include "agent/state.h"

#include "base/array.h"

struct tally {
    size_t probed;
    size_t walked;
};

static void add_holdings(struct pl_sample_pod *pod, const struct pl_account *account,
                         struct tally *tally)
{
    for (size_t i = 0; account && i < account->holding_count; i++) {
        enum pl_part_kind kind = account->holdings[i].part.kind;
        struct pl_usage usage = pl_scope_read(account->holdings[i].scope);
        if (kind == PL_PART_MEMORY_DIR)
            continue;

        if (kind == PL_PART_LAYER || kind == PL_PART_IMAGE_VOLUME)
            pod->layer_bytes += usage.bytes;
        else if (kind == PL_PART_LOGS)
            pod->log_bytes += usage.bytes;
        else
            pod->volume_bytes += usage.bytes;
        *(usage.state == PL_SCOPE_WALKED ? &tally->walked : &tally->probed) += 1;
    }
}

static bool has_probes(struct pl_meter *meter)
{
    struct pl_meter_health health = pl_meter_health(meter);
    for (size_t i = 0; i < PL_FILESYSTEM_COUNT; i++)
        if (!health.probes[i].problem)
            return true;
    return false;
}

int pl_agent_sample(struct pl_sample *sample, void *context)
{
    struct pl_agent *agent = context;
    struct tally tally = { 0 };
    if (!agent->pod_watch || !pl_watch_has_synced(agent->pod_watch))
        return -EAGAIN;

    for (struct pl_resident *each = agent->residents; each; each = each->hh.next) {
        if (pl_pod_has_ended(each->pod) && !each->account)
            continue;
        struct pl_sample_pod *pod = PL_APPEND(sample->pods, sample->pod_count);
        if (!pod)
            return -ENOMEM;
        *pod = (struct pl_sample_pod){
            .uid = each->uid,
            .namespace = each->pod->namespace,
            .name = each->pod->name,
            .ended = pl_pod_has_ended(each->pod),
            .request_bytes = each->pod->request_bytes,
            .empty_dir_limit_bytes = pl_pod_empty_dir_bytes(each->pod),
            .limit_bytes = pl_limits_value(&each->limits, PL_CAUSE_POD, NULL),
        };
        add_holdings(pod, each->account, &tally);
    }
    if (tally.probed > 0)
        sample->meter = tally.walked > 0 ? "mixed" : "bpf";
    else
        sample->meter = tally.walked > 0 || !has_probes(agent->meter) ? "walk" : "bpf";
    sample->layer_path = agent->layer_path;
    return 0;
}
