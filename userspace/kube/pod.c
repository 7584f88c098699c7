#include "kube/pod.h"

#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/json_builder.h"
#include "base/number.h"
#include "base/text.h"
#include "kube/pod_request.h"
#include "kube/workload.h"

#define STORAGE "ephemeral-storage"

/* A pod's annotations can reach 256 KiB, so the others are not kept. */
static const char *const kept_annotations[] = {
    PL_EVICTION_ANNOTATION,     PL_GRACE_ANNOTATION,         PL_DO_NOT_DISRUPT_ANNOTATION,
    PL_DO_NOT_EVICT_ANNOTATION, PL_SAFE_TO_EVICT_ANNOTATION, PL_ON_LIMIT_KEY,
    PL_ERRNO_ANNOTATION,
};

bool pl_name_is_plain(const char *name)
{
    return name && *name && *name != '.' && !strchr(name, '/');
}

static int copy_name(char **slot, const char *name)
{
    return pl_name_is_plain(name) ? pl_text_assign(slot, name) : -EINVAL;
}

/* Returns 1 if the quantity is there and 0 if it is not. */
static int read_size(const pl_json *object, const char *path, struct pl_quantity *ret)
{
    int r = pl_quantity_from_json(pl_json_at(object, path), ret);
    if (r == -ENOENT)
        return 0;
    return r < 0 || ret->nanos < 0 ? -EINVAL : 1;
}

static int64_t time_or_zero(const pl_json *object, const char *path)
{
    int64_t time_ns;
    return pl_time_parse(pl_json_string_or(object, path, ""), &time_ns) < 0 ? 0 : time_ns;
}

static int decode_owner(struct pl_pod_owner *owner, const pl_json *reference)
{
    if (!reference)
        return 0;
    return pl_text_assign(&owner->api_version, pl_json_string_or(reference, "apiVersion", ""))
        ?: pl_text_assign(&owner->kind, pl_json_string_or(reference, "kind", ""))
        ?: pl_text_assign(&owner->name, pl_json_string_or(reference, "name", ""))
        ?: pl_text_assign(&owner->uid, pl_json_string_or(reference, "uid", ""));
}

static int decode_identity(struct pl_pod *pod, const pl_json *metadata)
{
    const pl_json *annotations = pl_json_at(metadata, "annotations");
    const char *uid = pl_json_string(metadata, "uid");
    const pl_json *mirror = pl_json_member(annotations, "kubernetes.io/config.mirror");
    const char *static_uid = pl_json_string(mirror, "");

    /* kubernetes.io/config.source is left alone: any tenant could write it on its own pod, and the
     * kubelet overwrites it. The API server refuses to let a pod gain the mirror annotation. */
    pod->is_static = mirror;
    pod->terminating = pl_json_at(metadata, "deletionTimestamp");
    pod->deletion_grace_seconds = pl_json_integer_or(metadata, "deletionGracePeriodSeconds", 0);
    pod->created_ns = time_or_zero(metadata, "creationTimestamp");

    int r = copy_name(&pod->namespace, pl_json_string(metadata, "namespace"));
    r = r ?: copy_name(&pod->name, pl_json_string(metadata, "name"));
    r = r ?: copy_name(&pod->uid, uid);
    /* A static pod's UID is a bare hash, so a forged mirror cannot claim another pod's files. */
    bool is_hash = pl_name_is_plain(static_uid) && !strchr(static_uid, '-');
    return r ?: copy_name(&pod->node_uid, is_hash ? static_uid : uid);
}

static int decode_labels(struct pl_pod *pod, const pl_json *metadata)
{
    const pl_json *labels = pl_json_at(metadata, "labels");
    if (labels && !(pod->labels = pl_json_copy(labels)))
        return -ENOMEM;

    struct pl_json_builder json = { 0 };
    pl_json_open_object(&json, NULL);
    for (size_t i = 0; i < PL_COUNT(kept_annotations); i++)
        pl_json_add_copy(&json, kept_annotations[i],
                         pl_json_member(pl_json_at(metadata, "annotations"), kept_annotations[i]));
    return pl_json_finish(&json, &pod->annotations);
}

static int decode_containers(struct pl_pod *pod, const pl_json *list, enum pl_container_role role)
{
    PL_JSON_FOREACH (item, list) {
        struct pl_pod_container *container = PL_APPEND(pod->containers, pod->container_count);
        if (!container)
            return -ENOMEM;
        bool restarts = pl_json_string_is(item, "restartPolicy", "Always");
        container->role = role == PL_CONTAINER_INIT && restarts ? PL_CONTAINER_SIDECAR : role;

        int r = copy_name(&container->name, pl_json_string(item, "name"));
        r = r ?: read_size(item, "resources.limits." STORAGE, &container->limit);
        if (r < 0)
            return r;
        container->has_limit = r;
        if (read_size(item, "resources.requests." STORAGE, &container->request) < 0)
            return -EINVAL;
    }
    return 0;
}

static int decode_volumes(struct pl_pod *pod, const pl_json *list)
{
    PL_JSON_FOREACH (item, list) {
        const pl_json *empty_dir = pl_json_at(item, "emptyDir");
        if (!empty_dir && !pl_json_at(item, "configMap"))
            continue;
        struct pl_pod_volume *volume = PL_APPEND(pod->volumes, pod->volume_count);
        if (!volume)
            return -ENOMEM;
        if (!empty_dir)
            volume->kind = PL_POD_VOLUME_CONFIG_MAP;
        else if (*pl_json_string_or(empty_dir, "medium", ""))
            volume->kind = PL_POD_VOLUME_MEMORY;
        volume->is_tmpfs = pl_json_string_is(empty_dir, "medium", "Memory");

        int r = copy_name(&volume->name, pl_json_string(item, "name"));
        r = r ?: read_size(empty_dir, "sizeLimit", &volume->size_limit);
        if (r < 0)
            return r;
    }
    return 0;
}

static struct pl_quantity larger(struct pl_quantity a, struct pl_quantity b)
{
    return b.nanos > a.nanos ? b : a;
}

/* The terms are added in the kubelet's order, which decides how the sum is spelt in its message. */
static void total_limits(struct pl_pod *pod)
{
    struct pl_quantity steady = { 0 }, sidecars = { 0 }, peak = { 0 };

    for (size_t i = 0; i < pod->container_count; i++) {
        pod->has_limit |= pod->containers[i].has_limit;
        if (pod->containers[i].role == PL_CONTAINER_APP)
            steady = pl_quantity_add(steady, pod->containers[i].limit);
    }
    for (size_t i = 0; i < pod->container_count; i++) {
        const struct pl_pod_container *container = &pod->containers[i];
        if (container->role == PL_CONTAINER_SIDECAR) {
            steady = pl_quantity_add(steady, container->limit);
            sidecars = pl_quantity_add(sidecars, container->limit);
        } else if (container->role == PL_CONTAINER_INIT) {
            peak = larger(peak, pl_quantity_add(container->limit, sidecars));
        }
    }
    pod->limit = larger(steady, peak);
    if (pod->limit.nanos > 0)
        pod->limit = pl_quantity_add(pod->limit, pod->overhead);
}

static int decode_spec(struct pl_pod *pod, const pl_json *spec)
{
    pod->priority = pl_json_integer_or(spec, "priority", 0);
    pod->termination_grace_seconds = pl_json_integer_or(spec, "terminationGracePeriodSeconds", 30);

    int r = decode_containers(pod, pl_json_at(spec, "initContainers"), PL_CONTAINER_INIT);
    r = r ?: decode_containers(pod, pl_json_at(spec, "containers"), PL_CONTAINER_APP);
    r = r ?: decode_volumes(pod, pl_json_at(spec, "volumes"));
    r = r ?: read_size(spec, "overhead." STORAGE, &pod->overhead);
    if (r < 0)
        return r;
    total_limits(pod);
    return 0;
}

static int decode_request(struct pl_pod *pod, const pl_json *object)
{
    pl_amount request;
    int r = pl_pod_request(object, STORAGE, (struct pl_request_rules){ 0 }, &request, NULL);
    if (r < 0)
        return r == -ENOMEM ? r : -EINVAL;
    pod->request_bytes = request > INT64_MAX ? INT64_MAX : (int64_t)request;
    return 0;
}

static void decode_conditions(struct pl_pod *pod, const pl_json *conditions)
{
    size_t index = 0;

    PL_JSON_FOREACH (condition, conditions) {
        bool holds = pl_json_string_is(condition, "status", "True");
        if (pl_json_string_is(condition, "type", "Ready")) {
            pod->ready = holds;
            pod->ready_condition = index;
            pod->failing = pl_json_string_is(condition, "reason", "PodFailed");
        } else if (pl_json_string_is(condition, "type", PL_EVICTED_CONDITION)) {
            pod->has_evicted_condition = holds;
        } else if (pl_json_string_is(condition, "type", "DisruptionTarget")) {
            pod->evicted_by_api = pl_json_string_is(condition, "reason", "EvictionByEvictionAPI");
        }
        index++;
    }
}

static void note_running(struct pl_pod *pod, const pl_json *statuses)
{
    PL_JSON_FOREACH (status, statuses)
        for (size_t i = 0; i < pod->container_count; i++)
            if (pl_json_string_is(status, "name", pod->containers[i].name))
                pod->containers[i].running = pl_json_at(status, "state.running");
}

static void decode_status(struct pl_pod *pod, const pl_json *status)
{
    if (pl_json_string_is(status, "phase", "Running"))
        pod->phase = PL_POD_RUNNING;
    else if (pl_json_string_is(status, "phase", "Succeeded"))
        pod->phase = PL_POD_SUCCEEDED;
    else if (pl_json_string_is(status, "phase", "Failed"))
        pod->phase = PL_POD_FAILED;
    pod->evicted_by_kubelet = pl_json_string_is(status, "reason", "Evicted");
    pod->start_ns = time_or_zero(status, "startTime");
    pod->has_address = *pl_json_string_or(status, "podIP", "");

    decode_conditions(pod, pl_json_at(status, "conditions"));
    note_running(pod, pl_json_at(status, "initContainerStatuses"));
    note_running(pod, pl_json_at(status, "containerStatuses"));
    PL_JSON_FOREACH (container, pl_json_at(status, "containerStatuses")) {
        pod->container_status_count++;
        pod->has_ready_container |= pl_json_is_true(container, "ready");
    }
}

int pl_pod_from_json(const pl_json *object, struct pl_pod **ret)
{
    PL_AUTO(pl_pod_freep) struct pl_pod *pod = calloc(1, sizeof(*pod));
    if (!pod)
        return -ENOMEM;

    int r = decode_identity(pod, pl_json_at(object, "metadata"));
    r = r ?: decode_labels(pod, pl_json_at(object, "metadata"));
    r = r ?: decode_owner(&pod->owner, pl_controller_reference(object));
    r = r ?: pl_workload_of_pod(object, &pod->workload);
    r = r ?: decode_spec(pod, pl_json_at(object, "spec"));
    r = r ?: decode_request(pod, object);
    if (r == 0 && pl_json_string_is(object, "status.reason", "Evicted"))
        r = pl_text_assign(&pod->eviction_message, pl_json_string(object, "status.message"));
    if (r < 0)
        return r;
    decode_status(pod, pl_json_at(object, "status"));
    *ret = PL_MOVE(pod);
    return 0;
}

void pl_pod_free(struct pl_pod *pod)
{
    if (!pod)
        return;
    for (size_t i = 0; i < pod->container_count; i++)
        free(pod->containers[i].name);
    for (size_t i = 0; i < pod->volume_count; i++)
        free(pod->volumes[i].name);
    free(pod->containers);
    free(pod->volumes);
    pl_json_free(pod->labels);
    pl_json_free(pod->annotations);
    pl_workload_done(&pod->workload);
    free(pod->owner.api_version);
    free(pod->owner.kind);
    free(pod->owner.name);
    free(pod->owner.uid);
    free(pod->namespace);
    free(pod->name);
    free(pod->uid);
    free(pod->node_uid);
    free(pod->eviction_message);
    free(pod);
}

const char *pl_pod_annotation(const struct pl_pod *pod, const char *key)
{
    return pl_json_string(pl_json_member(pod->annotations, key), "");
}

const char *pl_pod_label(const struct pl_pod *pod, const char *key)
{
    return pl_json_string(pl_json_member(pod->labels, key), "");
}

bool pl_pod_has_ended(const struct pl_pod *pod)
{
    return pod->phase == PL_POD_SUCCEEDED || pod->phase == PL_POD_FAILED;
}

int64_t pl_pod_empty_dir_bytes(const struct pl_pod *pod)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < pod->volume_count; i++)
        if (pod->volumes[i].kind == PL_POD_VOLUME_DISK)
            bytes = pl_add_saturating(bytes, pl_quantity_value(pod->volumes[i].size_limit));
    return bytes;
}
