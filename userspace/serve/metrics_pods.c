#include "serve/metrics_pods.h"

#include <string.h>

#include "api/figures.h"
#include "base/array.h"

/* The UID keeps apart two pods of one name, as after a forced deletion. */
#define POD_LABELS(each)                                                                           \
    "namespace", (each)->pod->namespace, "pod", (each)->pod->name, "uid", (each)->pod->uid

#define POD(field) write_pod, offsetof(struct pl_view_pod, field)
#define CONTAINER(field) write_containers, offsetof(struct pl_view_container, field)
#define VOLUME(field) write_volumes, offsetof(struct pl_scope_figures, field)
#define SCOPE(field) write_scopes, offsetof(struct pl_scope_figures, field)

/* What has no limit has no series for it. */
static void write_figure(struct pl_prometheus *text, const char *const *labels, const void *figures,
                         size_t offset)
{
    int64_t value;
    memcpy(&value, (const char *)figures + offset, sizeof(value));
    if (value != PL_UNLIMITED)
        pl_prometheus_integer(text, labels, value);
}

static void write_pod(struct pl_prometheus *text, const struct pl_view_pod *pod, size_t offset)
{
    write_figure(text, PL_LABELS(POD_LABELS(pod)), pod, offset);
}

static void write_containers(struct pl_prometheus *text, const struct pl_view_pod *pod,
                             size_t offset)
{
    for (size_t i = 0; i < pod->container_count; i++)
        write_figure(text, PL_LABELS(POD_LABELS(pod), "container", pod->containers[i].name),
                     &pod->containers[i], offset);
}

static void write_volumes(struct pl_prometheus *text, const struct pl_view_pod *pod, size_t offset)
{
    struct pl_scope_figures scope;
    for (size_t i = 0; pl_figures_next_scope(pod, &i, &scope);) {
        bool in_memory = scope.info->kind == PL_SCOPE_MEMORY_DIR;
        if (in_memory || scope.info->kind == PL_SCOPE_EMPTY_DIR)
            write_figure(text,
                         PL_LABELS(POD_LABELS(pod), "volume", scope.info->name, "medium",
                                   in_memory ? "memory" : "disk"),
                         &scope, offset);
    }
}

static void write_scopes(struct pl_prometheus *text, const struct pl_view_pod *pod, size_t offset)
{
    struct pl_scope_figures scope;
    for (size_t i = 0; pl_figures_next_scope(pod, &i, &scope);)
        write_figure(text,
                     PL_LABELS(POD_LABELS(pod), "kind", pl_scope_kind_name(scope.info->kind),
                               "name", scope.info->name),
                     &scope, offset);
}

static void write_meters(struct pl_prometheus *text, const struct pl_view_pod *pod)
{
    struct pl_scope_figures scope;
    for (size_t i = 0; pl_figures_next_scope(pod, &i, &scope);)
        pl_prometheus_integer(text,
                              PL_LABELS(POD_LABELS(pod), "kind",
                                        pl_scope_kind_name(scope.info->kind), "name",
                                        scope.info->name, "meter", pl_figures_meter(&scope),
                                        "reason", scope.usage.why_walked),
                              1);
}

static void write_state(struct pl_prometheus *text, const struct pl_view_pod *pod)
{
    pl_prometheus_integer(text, PL_LABELS(POD_LABELS(pod), "mode", pod->mode, "state", pod->state),
                          1);
}

static void write_ratio(struct pl_prometheus *text, const struct pl_view_pod *pod)
{
    const struct pl_view_limit *nearest = pl_figures_nearest_limit(pod);
    if (nearest)
        pl_prometheus_real(text, PL_LABELS(POD_LABELS(pod)),
                           pl_figures_ratio(nearest->used, nearest->limit->value));
}

static void write_inode_limit(struct pl_prometheus *text, const struct pl_view_pod *pod)
{
    for (size_t i = 0; i < pod->limit_count; i++)
        if (pod->limits[i].limit->cause == PL_CAUSE_INODES)
            pl_prometheus_integer(text, PL_LABELS(POD_LABELS(pod)), pod->limits[i].limit->value);
}

static void write_refusals(struct pl_prometheus *text, const struct pl_view_pod *pod)
{
    if (pod->refusal_errno || pod->refusals > 0)
        pl_prometheus_integer(text, PL_LABELS(POD_LABELS(pod)), pod->refusals);
}

// clang-format off
static const struct {
    const char *name;
    const char *help;
    void (*write)(struct pl_prometheus *text, const struct pl_view_pod *pod, size_t offset);
    size_t offset;
} figures[] = {
    { "pod_used_bytes", "Disk space that counts against the pod's limit.", POD(used_bytes) },
    { "pod_held_bytes", "All disk space that the pod holds, enforced or not.", POD(held_bytes) },
    { "pod_kubelet_bytes", "What the kubelet would count, if it looked now.", POD(kubelet_bytes) },
    { "pod_unlinked_bytes", "Space in files that are deleted but still open.", POD(unlinked_bytes) },
    { "pod_peak_bytes", "The most that the pod has used.", POD(peak_bytes) },
    { "pod_limit_bytes", "The pod's ephemeral-storage limit.", POD(limit_bytes) },
    { "pod_inodes", "Inodes that the pod uses.", POD(inodes) },
    { "container_used_bytes", "Space that counts against the container's limit.", CONTAINER(used_bytes) },
    { "container_peak_bytes", "The peaks of its layer and its logs, added up.", CONTAINER(peak_bytes) },
    { "container_limit_bytes", "The container's ephemeral-storage limit.", CONTAINER(limit_bytes) },
    { "container_inodes", "Inodes that the container uses.", CONTAINER(inodes) },
    { "volume_used_bytes", "Space held in an emptyDir.", VOLUME(usage.bytes) },
    { "volume_peak_bytes", "The most that the emptyDir has held.", VOLUME(usage.peak_bytes) },
    { "volume_limit_bytes", "The emptyDir's sizeLimit.", VOLUME(limit_bytes) },
    { "volume_inodes", "Inodes in the emptyDir.", VOLUME(usage.inodes) },
    { "scope_held_bytes", "Space held in one scope of a pod.", SCOPE(usage.bytes) },
    { "scope_kubelet_bytes", "What the kubelet would count there.", SCOPE(kubelet_bytes) },
};

static const struct {
    const char *name;
    const char *help;
    void (*write)(struct pl_prometheus *text, const struct pl_view_pod *pod);
} derived[] = {
    { "scope_meter_info", "Which meter counts a scope and, if it is walked, why.", write_meters },
    { "pod_info", "The pod's mode, and how it stands with its limits.", write_state },
    { "pod_limit_ratio", "The largest share that the pod uses of any of its limits.", write_ratio },
    { "pod_limit_inodes", "The pod's inode limit.", write_inode_limit },
    { "pod_refusals_total", "Calls that failed at a quota, for a pod under on-limit=refuse.", write_refusals },
};
// clang-format on

void pl_metrics_write_pods(struct pl_prometheus *text, const struct pl_view *view)
{
    for (size_t f = 0; f < PL_COUNT(figures); f++) {
        pl_prometheus_family(text, figures[f].name, figures[f].help);
        for (size_t i = 0; i < view->pod_count; i++)
            figures[f].write(text, &view->pods[i], figures[f].offset);
    }
    for (size_t f = 0; f < PL_COUNT(derived); f++) {
        pl_prometheus_family(text, derived[f].name, derived[f].help);
        for (size_t i = 0; i < view->pod_count; i++)
            derived[f].write(text, &view->pods[i]);
    }
}
