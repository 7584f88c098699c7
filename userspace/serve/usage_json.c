#include "serve/usage_json.h"

#include "api/figures.h"
#include "base/text.h"
#include "base/version.h"
#include "serve/roles.h"

static void add_unless_unlimited(struct pl_json_builder *json, const char *key, int64_t value)
{
    if (value != PL_UNLIMITED)
        pl_json_add_integer(json, key, value);
}

static void add_limits(struct pl_json_builder *json, const struct pl_view_pod *pod)
{
    const struct pl_view_limit *nearest = pl_figures_nearest_limit(pod);

    pl_json_open_array(json, "limits");
    for (size_t i = 0; i < pod->limit_count; i++) {
        const struct pl_view_limit *each = &pod->limits[i];
        pl_json_open_object(json, NULL);
        pl_limit_add_json(json, each->limit);
        pl_json_add_integer(json, "used", each->used);
        pl_json_add_integer(json, "peak", each->peak);
        pl_json_add_integer(json, "growthPerSecond", each->growth_per_second);
        add_unless_unlimited(json, "fence", each->fence);
        add_unless_unlimited(json, "quota", each->quota);
        pl_json_add_integer(json, "refusals", each->refusals);
        pl_json_add_bool(json, "nearest", each == nearest);
        pl_json_close(json);
    }
    pl_json_close(json);
}

static void add_containers(struct pl_json_builder *json, const struct pl_view_pod *pod)
{
    pl_json_open_array(json, "containers");
    for (size_t i = 0; i < pod->container_count; i++) {
        const struct pl_view_container *container = &pod->containers[i];
        pl_json_open_object(json, NULL);
        pl_json_add_string(json, "name", container->name);
        pl_json_add_bool(json, "running", container->running);
        pl_json_add_integer(json, "usedBytes", container->used_bytes);
        pl_json_add_integer(json, "peakBytes", container->peak_bytes);
        add_unless_unlimited(json, "limitBytes", container->limit_bytes);
        pl_json_add_integer(json, "inodes", container->inodes);
        pl_json_add_integer(json, "growthBytesPerSecond", container->growth_bytes_per_second);
        pl_json_close(json);
    }
    pl_json_close(json);
}

static void add_scopes(struct pl_json_builder *json, const struct pl_view_pod *pod)
{
    struct pl_scope_figures scope;

    pl_json_open_array(json, "scopes");
    for (size_t i = 0; pl_figures_next_scope(pod, &i, &scope);) {
        pl_json_open_object(json, NULL);
        pl_json_add_string(json, "kind", pl_scope_kind_name(scope.info->kind));
        pl_json_add_string(json, "name", *scope.info->name ? scope.info->name : NULL);
        pl_json_add_integer(json, "heldBytes", scope.usage.bytes);
        pl_json_add_integer(json, "usedBytes", scope.enforced_bytes);
        pl_json_add_integer(json, "kubeletBytes", scope.kubelet_bytes);
        pl_json_add_integer(json, "unlinkedBytes", scope.usage.unlinked_bytes);
        pl_json_add_integer(json, "peakBytes", scope.usage.peak_bytes);
        add_unless_unlimited(json, "limitBytes", scope.limit_bytes);
        pl_json_add_integer(json, "inodes", scope.usage.inodes);
        pl_json_add_integer(json, "growthBytesPerSecond", scope.growth_bytes_per_second);
        pl_json_add_string(json, "meter", pl_figures_meter(&scope));
        pl_json_add_string(json, "state", pl_scope_state_name(scope.usage.state));
        pl_json_add_string(json, "whyWalked", scope.usage.why_walked);
        pl_json_close(json);
    }
    pl_json_close(json);
}

static void add_pod(struct pl_json_builder *json, const char *node, const struct pl_view_pod *pod,
                    bool with_labels)
{
    pl_json_open_object(json, NULL);
    pl_json_add_string(json, "namespace", pod->pod->namespace);
    pl_json_add_string(json, "name", pod->pod->name);
    pl_json_add_string(json, "uid", pod->pod->uid);
    pl_json_add_string(json, "node", node);
    pl_json_add_copy(json, "labels", with_labels ? pod->pod->labels : NULL);
    pl_json_add_string(json, "mode", pod->mode);
    pl_json_add_string(json, "modeReason", pod->mode_reason);
    pl_json_add_string(json, "state", pod->state);
    pl_json_add_string(json, "blocker", pod->blocker);
    pl_json_add_string(json, "onLimit", pod->refusal_errno ? "refuse" : "evict");
    pl_json_add_string(json, "errno", pod->refusal_errno);
    pl_json_add_string(json, "whyNoRefusal", pod->why_no_refusal);
    pl_json_add_integer(json, "refusals", pod->refusals);
    pl_json_add_integer(json, "heldBytes", pod->held_bytes);
    pl_json_add_integer(json, "usedBytes", pod->used_bytes);
    pl_json_add_integer(json, "kubeletBytes", pod->kubelet_bytes);
    pl_json_add_integer(json, "unlinkedBytes", pod->unlinked_bytes);
    pl_json_add_integer(json, "memoryBytes", pod->memory_bytes);
    pl_json_add_integer(json, "peakBytes", pod->peak_bytes);
    add_unless_unlimited(json, "limitBytes", pod->limit_bytes);
    pl_json_add_integer(json, "inodes", pod->inodes);
    pl_json_add_integer(json, "growthBytesPerSecond", pod->growth_bytes_per_second);
    pl_json_add_integer(json, "outsideBytes", pod->outside_bytes);
    pl_json_add_integer(json, "outsideGrowthBytesPerSecond", pod->outside_growth_bytes_per_second);
    add_limits(json, pod);
    add_containers(json, pod);
    add_scopes(json, pod);
    pl_json_close(json);
}

static void add_filesystems(struct pl_json_builder *json, const struct pl_report *report)
{
    pl_json_open_array(json, "filesystems");
    for (size_t i = 0; report && i < report->filesystem_count; i++) {
        const struct pl_report_filesystem *fs = &report->filesystems[i];
        pl_json_open_object(json, NULL);
        pl_json_add_string(json, "device", fs->device);
        pl_json_add_string(json, "roles", pl_roles_format(fs->roles).text);
        pl_json_add_integer(json, "capacityBytes", fs->capacity_bytes);
        pl_json_add_integer(json, "availableBytes", fs->available_bytes);
        pl_json_add_integer(json, "thresholdBytes", fs->threshold_bytes);
        pl_json_add_integer(json, "podBytes", fs->pod_bytes);
        pl_json_add_integer(json, "otherBytes", fs->other_bytes);
        pl_json_add_integer(json, "promisedBytes", fs->promised_bytes);
        pl_json_add_integer(json, "inodes", fs->inodes - fs->inodes_free);
        pl_json_add_integer(json, "growthBytesPerSecond", fs->growth_bytes_per_second);
        pl_report_add_split(json, fs);
        pl_json_close(json);
    }
    pl_json_close(json);
}

static void add_growers(struct pl_json_builder *json, const struct pl_view *view)
{
    pl_json_open_array(json, "growers");
    for (size_t i = 0; i < view->grower_count; i++) {
        pl_json_open_object(json, NULL);
        pl_grower_add_json(json, &view->growers[i]);
        pl_json_close(json);
    }
    pl_json_close(json);
}

static bool is_asked_for(const struct pl_usage_query *query, const char *namespace,
                         const char *name)
{
    return (!query->namespace || pl_text_equal(query->namespace, namespace)) &&
           (!query->pod || pl_text_equal(query->pod, name));
}

static void add_pods(struct pl_json_builder *json, const char *node, const struct pl_view_pod *pods,
                     size_t count, const struct pl_usage_query *query)
{
    for (size_t i = 0; i < count; i++)
        if (is_asked_for(query, pods[i].pod->namespace, pods[i].pod->name))
            add_pod(json, node, &pods[i], query->privileged);
}

void pl_usage_json(struct pl_json_builder *json, const struct pl_view *view,
                   const struct pl_usage_query *query)
{
    pl_json_open_object(json, NULL);
    pl_json_open_object(json, "node");
    pl_json_add_string(json, "name", view->node_name);
    pl_json_add_string(json, "version", PL_VERSION);
    pl_json_add_string(json, "mode", view->mode);
    pl_json_add_string(json, "notReady", view->not_ready);
    add_filesystems(json, view->report);
    if (view->report && view->report->log_retention_bytes)
        pl_json_add_integer(json, "logRetentionBytes", view->report->log_retention_bytes);
    if (!query->namespace && !query->pod)
        add_growers(json, view);
    pl_json_add_string(json, "growersProblem", view->growers_problem);
    pl_json_add_string(json, "imagesProblem", view->images_problem);
    if (view->report)
        pl_gaps_add_json(json, &view->report->gaps);
    pl_json_close(json);

    pl_json_open_array(json, "pods");
    add_pods(json, view->node_name, view->finished_pods, view->finished_pod_count, query);
    add_pods(json, view->node_name, view->pods, view->pod_count, query);
    pl_json_close(json);

    if (!query->privileged)
        return;
    pl_json_open_array(json, "evictions");
    PL_JSON_FOREACH (record, view->report ? view->report->evictions : NULL)
        if (is_asked_for(query, pl_json_string(record, "namespace"), pl_json_string(record, "pod")))
            pl_json_add_copy(json, NULL, record);
}

void pl_files_json(struct pl_json_builder *json, const struct pl_survey_file *files, size_t count)
{
    pl_json_open_object(json, NULL);
    pl_json_open_array(json, "files");
    for (size_t i = 0; i < count; i++) {
        pl_json_open_object(json, NULL);
        pl_json_add_string(json, "part", files[i].scope);
        pl_json_add_string(json, "path", files[i].path);
        pl_json_add_integer(json, "bytes", files[i].bytes);
        pl_json_add_bool(json, "unlinked", files[i].unlinked);
        if (files[i].holder.pid != 0) {
            pl_json_open_object(json, "holder");
            pl_json_add_integer(json, "pid", files[i].holder.pid);
            pl_json_add_string(json, "name", files[i].holder.name);
            pl_json_close(json);
        }
        pl_json_close(json);
    }
}
