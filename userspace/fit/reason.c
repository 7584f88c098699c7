#include "fit/reason.h"

#include <inttypes.h>
#include <string.h>

#include "base/quantity.h"
#include "base/text.h"

#define NO_VOLUME_TO_BIND "node(s) didn't find available persistent volumes to bind"

static const struct {
    const char *name;
    const char *reason;
} causes[PL_FIT_CAUSE_COUNT] = {
    [PL_FIT_FITS] = { "fits", NULL },
    [PL_FIT_POD_REFUSED] = { "pod", NULL },
    [PL_FIT_NODE_NAME] = { "nodeName", "node(s) didn't match the requested node name" },
    [PL_FIT_NOT_NAMED] = { "nodeAffinity", "node(s) didn't satisfy plugin(s) [NodeAffinity]" },
    [PL_FIT_CORDONED] = { "cordoned", "node(s) were unschedulable" },
    [PL_FIT_TAINTED] = { "taint", "node(s) had untolerated taint(s)" },
    [PL_FIT_NODE_AFFINITY] = { "nodeAffinity",
                               "node(s) didn't match Pod's node affinity/selector" },
    [PL_FIT_TOO_MANY_PODS] = { "podCount", "Too many pods" },
    [PL_FIT_INSUFFICIENT] = { "resource", NULL },
    [PL_FIT_VOLUME_COUNT] = { "volumeCount", "node(s) exceed max volume count" },
    [PL_FIT_PINNED_ELSEWHERE] = { "selectedNode", NO_VOLUME_TO_BIND },
    [PL_FIT_VOLUME_AFFINITY] = { "volumeAffinity",
                                 "node(s) didn't match PersistentVolume's node affinity" },
    [PL_FIT_NO_VOLUME] = { "noVolume", NO_VOLUME_TO_BIND },
    [PL_FIT_VOLUME_SIZE] = { "volumeSize", "node(s) did not have enough free storage" },
    [PL_FIT_VOLUME_GONE] = { "volumeGone", "node(s) unavailable due to one or more pvc(s) bound "
                                           "to non-existent pv(s)" },
    [PL_FIT_NO_REPORT] = { "noReport", "node(s) had no fresh storage report" },
    [PL_FIT_DISK_UNKNOWN] = { "diskUnknown", "node(s) had a disk of unknown size" },
    [PL_FIT_DISK] = { "disk", "node(s) had too little disk headroom" },
    [PL_FIT_IMAGE_DISK] = { "imageDisk", "node(s) had too little image disk headroom" },
    [PL_FIT_INODES] = { "inodes", "node(s) had too few free inodes" },
    [PL_FIT_DRIVER_ABSENT] = { "driverAbsent", "node(s) lacked a CSI driver that the pod needs" },
    [PL_FIT_SLOTS] = { "slots", "node(s) had too few free attach slots" },
    [PL_FIT_CAPACITY] = { "capacity",
                          "node(s) had too little storage for all of the pod's claims" },
};

const char *pl_fit_cause_reason(enum pl_fit_cause cause)
{
    return causes[cause].reason;
}

const char *pl_fit_cause_name(enum pl_fit_cause cause)
{
    return causes[cause].name;
}

const char *pl_fit_freshness_name(enum pl_fit_freshness freshness)
{
    static const char *const names[PL_FIT_FRESHNESS_COUNT] = { "fresh", "stale", "missing" };
    return names[freshness];
}

char *pl_fit_reason(const struct pl_fit_finding *finding)
{
    if (finding->cause == PL_FIT_INSUFFICIENT)
        return pl_text_format("Insufficient %s", finding->subject);
    return strdup(causes[finding->cause].reason ?: finding->subject);
}

struct pl_fit_memory_text pl_fit_memory_text(struct pl_fit_memory memory)
{
    struct pl_fit_memory_text result = { "" };
    const char *what =
        memory.kind == PL_FIT_LAST_LIMIT ? "the limit was last seen" : "an attach failed";
    int minutes = memory.age_seconds / 60;
    if (memory.kind == PL_FIT_NO_MEMORY)
        return result;
    if (memory.age_seconds < 0)
        snprintf(result.text, sizeof(result.text), "; %s", what);
    else if (minutes == 0)
        snprintf(result.text, sizeof(result.text), "; %s under 1m ago", what);
    else
        snprintf(result.text, sizeof(result.text), "; %s %d%c ago", what,
                 minutes < 120 ? minutes : minutes / 60, minutes < 120 ? 'm' : 'h');
    return result;
}

static bool is_in_bytes(const struct pl_fit_finding *finding)
{
    const char *name = finding->subject;
    if (finding->cause != PL_FIT_INSUFFICIENT)
        return finding->cause == PL_FIT_DISK || finding->cause == PL_FIT_IMAGE_DISK ||
               finding->cause == PL_FIT_CAPACITY;
    return strcmp(name, PL_MEMORY) == 0 || strcmp(name, PL_EPHEMERAL_STORAGE) == 0 ||
           pl_resource_is_huge_pages(name) || pl_resource_is_old_storage(name);
}

static struct pl_quantity_text spell(const struct pl_fit_finding *finding, pl_amount amount)
{
    int64_t value = pl_amount_clamp(amount);
    if (is_in_bytes(finding))
        return pl_size_format(value);
    bool in_milli = finding->cause == PL_FIT_INSUFFICIENT && strcmp(finding->subject, PL_CPU) == 0;
    bool whole_cores = in_milli && value % 1000 == 0;
    struct pl_quantity_text result;
    snprintf(result.text, sizeof(result.text), "%" PRId64 "%s", whole_cores ? value / 1000 : value,
             in_milli && !whole_cores ? "m" : "");
    return result;
}

static char *describe_shortage(const struct pl_fit_finding *finding, const char *label)
{
    return pl_text_format("%s%sneeds %s, %s of %s left, short by %s%s", label, *label ? ": " : "",
                          spell(finding, finding->needed).text, spell(finding, finding->left).text,
                          spell(finding, finding->total).text,
                          spell(finding, finding->needed - finding->left).text,
                          pl_fit_memory_text(finding->memory).text);
}

char *pl_fit_figures(const struct pl_fit_finding *finding)
{
    switch (finding->cause) {
    case PL_FIT_TOO_MANY_PODS:
    case PL_FIT_INSUFFICIENT:
        return describe_shortage(finding, "");
    case PL_FIT_VOLUME_COUNT:
    case PL_FIT_DISK:
    case PL_FIT_IMAGE_DISK:
    case PL_FIT_INODES:
    case PL_FIT_SLOTS:
    case PL_FIT_CAPACITY:
        return describe_shortage(finding, finding->subject);
    case PL_FIT_PINNED_ELSEWHERE:
        return *finding->subject ? pl_text_format("a claim's selected-node is %s", finding->subject)
                                 : strdup("its claims agree on no selected-node");
    case PL_FIT_NO_VOLUME:
        return pl_text_format("no free volume for claim %s, and its class makes none here",
                              finding->subject);
    case PL_FIT_VOLUME_SIZE:
        return pl_text_format("claim %s", finding->subject);
    case PL_FIT_NODE_NAME:
    case PL_FIT_TAINTED:
    case PL_FIT_NODE_AFFINITY:
    case PL_FIT_VOLUME_AFFINITY:
    case PL_FIT_DRIVER_ABSENT:
        return strdup(finding->subject);
    case PL_FIT_DISK_UNKNOWN:
        return strdup("no report, and no allocatable ephemeral-storage");
    default:
        return strdup("");
    }
}
