#include "doctor/gaps.h"

#include <inttypes.h>

#include "node/gaps.h"

static const struct pl_advice advice_by_kind[PL_GAP_KIND_COUNT] = {
    [PL_GAP_KUBELET_UNKNOWN] = { PL_GRADE_WARNING,
                                 "headroom leaves out the kubelet's thresholds, and relief is off",
                                 "let the agent reach the kubelet's port, or give it "
                                 "--kubelet-config" },
    [PL_GAP_UNSTOPPABLE] = { PL_GRADE_FAILURE,
                             "an evicted pod goes on writing for its grace period",
                             "use cgroup v2 on Linux 5.14 or later, or let the pod's AppArmor "
                             "profile take the agent's signals" },
    [PL_GAP_UNMEASURED] = { PL_GRADE_WARNING, "those files are left to the kubelet",
                            "use containerd or CRI-O on overlayfs, with the chart's capabilities" },
    [PL_GAP_UNFENCED] = { PL_GRADE_WARNING,
                          "a writer is stopped by the agent, and not at the limit",
                          "keep the kubelet's cgroupsPerQOS on, and read the agent's log" },
    [PL_GAP_UNREFUSED] = { PL_GRADE_WARNING, "a pod that asks for failed writes is evicted instead",
                           "use ext4 or XFS, on Linux 5.15 or later with BPF trampolines" },
};

static const struct pl_advice *advice_for(const pl_json *gap)
{
    static const struct pl_advice newer = { PL_GRADE_WARNING, "this program does not know",
                                            "use the agent's release of plimsoll" };

    for (enum pl_gap_kind kind = 0; kind < PL_GAP_KIND_COUNT; kind++)
        if (pl_json_string_is(gap, "kind", pl_gap_kind_name(kind)))
            return &advice_by_kind[kind];
    return &newer;
}

int64_t pl_checkup_gaps(struct pl_checkup *checkup, const pl_json *node)
{
    static const struct pl_advice unlisted = { PL_GRADE_WARNING, "more pods are affected",
                                               "see to those above, and run this again" };
    const char *name = pl_json_string_or(node, "name", "");
    const pl_json *gaps = pl_json_at(node, "gaps");
    int64_t count = pl_json_integer_or(node, "gapCount", 0);

    PL_JSON_FOREACH (gap, gaps) {
        const char *pod = pl_json_string(gap, "pod"), *cause = pl_json_string_or(gap, "cause", "");
        if (pod)
            pl_checkup_note(checkup, "gaps", advice_for(gap), "node %s, pod %s/%s: %s", name,
                            pl_json_string_or(gap, "namespace", ""), pod, cause);
        else
            pl_checkup_note(checkup, "gaps", advice_for(gap), "node %s: %s", name, cause);
    }
    if (count > (int64_t)pl_json_count(gaps))
        pl_checkup_note(checkup, "gaps", &unlisted, "node %s has %" PRId64 " in all", name, count);
    return count;
}
