#include "agent/sample.h"

#include "base/array.h"
#include "disk/monitor.h"
#include "pods/gaps.h"

struct scope_counts {
    size_t probed;
    size_t walked;
};

static void add_scopes(struct pl_sample_pod *pod, const struct pl_pod_usage *pod_usage,
                       struct scope_counts *counts)
{
    for (size_t i = 0; pod_usage && i < pod_usage->scope_count; i++) {
        unsigned role = pl_role_of_scope(pod_usage->scopes[i].info.kind);
        struct pl_usage usage = pl_scope_read(pod_usage->scopes[i].counter);
        if (!role)
            continue;

        if (role == PL_ROLE_IMAGEFS) {
            pod->layer_bytes += usage.bytes;
        } else if (role == PL_ROLE_LOGS) {
            pod->log_bytes += usage.bytes;
        } else {
            pod->volume_bytes += usage.bytes;
            pod->volume_peak_bytes += usage.peak_bytes;
        }
        *(usage.state == PL_SCOPE_WALKED ? &counts->walked : &counts->probed) += 1;
    }
}

int pl_agent_sample(const struct pl_tracker *tracker, struct pl_sample *sample)
{
    struct scope_counts counts = { 0 };
    if (!pl_watch_has_synced(tracker->pod_watch))
        return -EAGAIN;

    for (struct pl_tracked_pod *each = tracker->pods; each; each = each->hh.next) {
        if (pl_pod_has_ended(each->object) && !each->usage)
            continue;
        struct pl_sample_pod *pod = PL_APPEND(sample->pods, sample->pod_count);
        if (!pod)
            return -ENOMEM;
        *pod = (struct pl_sample_pod){
            .uid = each->uid,
            .namespace = each->object->namespace,
            .name = each->object->name,
            .ended = pl_pod_has_ended(each->object),
            .request_bytes = each->object->request_bytes,
            .empty_dir_limit_bytes = pl_pod_empty_dir_bytes(each->object),
            .limit_bytes = pl_limits_value(&each->limits, PL_CAUSE_POD, NULL),
        };
        add_scopes(pod, each->usage, &counts);
    }
    if (counts.probed > 0)
        sample->meter = counts.walked > 0 ? "mixed" : "bpf";
    else
        sample->meter = counts.walked > 0 || !pl_meter_has_probes(tracker->meter) ? "walk" : "bpf";
    sample->layer_path = tracker->view->layer_path;
    return pl_tracker_gaps(tracker, &sample->gaps);
}
