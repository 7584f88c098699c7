#include "fit/pod.h"

#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/number.h"
#include "base/text.h"
#include "kube/pod_request.h"
#include "kube/workload.h"
#include "report/report.h"

#define DEFAULT_CPU_MILLI 100
#define DEFAULT_MEMORY_MILLI (200 * PL_MIB * 1000)
#define CRITICAL_PRIORITY 2000000000

struct decoder {
    struct pl_table *names;
    const pl_json *object;
    enum pl_fit_view view;
    struct pl_fit_pod *pod;
    struct pl_table seen; /* scalars, with no values of their own */
    struct pl_error *error;
};

pl_amount pl_fit_scalar(const struct pl_fit_resources *resources, const struct pl_fit_name *name)
{
    for (size_t i = 0; i < resources->scalar_count; i++)
        if (resources->scalars[i].name == name)
            return resources->scalars[i].amount;
    return 0;
}

int pl_fit_add_scalar(struct pl_fit_resources *resources, const struct pl_fit_name *name,
                      pl_amount amount)
{
    if (!name)
        return -ENOMEM;
    if (amount == 0)
        return 0;
    for (size_t i = 0; i < resources->scalar_count; i++) {
        if (resources->scalars[i].name == name) {
            resources->scalars[i].amount += amount;
            return 0;
        }
    }
    struct pl_fit_scalar *scalar = PL_APPEND(resources->scalars, resources->scalar_count);
    if (!scalar)
        return -ENOMEM;
    *scalar = (struct pl_fit_scalar){ name, amount };
    return 0;
}

static int read_request(struct decoder *decoder, const char *resource, pl_amount *ret)
{
    struct pl_request_rules rules = { .resizing = decoder->view == PL_FIT_PLACED };
    return pl_pod_request(decoder->object, resource, rules, ret, decoder->error);
}

/* Scoring treats pod-level resources in two ways. A placed pod that has them gets the default only
 * for a resource that it names nowhere. The incoming pod is scored by its containers alone. */
static int read_scored(struct decoder *decoder, const char *resource, pl_amount default_milli,
                       pl_amount *ret_request, pl_amount *ret_scored)
{
    int named = read_request(decoder, resource, ret_request);
    if (named < 0)
        return named;
    bool placed = decoder->view == PL_FIT_PLACED;
    bool exempt = placed && named && pl_pod_has_own_resources(decoder->object);
    struct pl_request_rules rules = {
        .resizing = placed,
        .containers_only = !placed,
        .fallback_milli = exempt ? 0 : default_milli,
    };
    return pl_pod_request(decoder->object, resource, rules, ret_scored, decoder->error);
}

static int read_scalar(const char *name, void *context)
{
    struct decoder *decoder = context;
    if (!pl_resource_is_scalar(name) || pl_table_get(&decoder->seen, name))
        return 0;
    if (pl_table_count(&decoder->seen) == PL_FIT_MAX_SCALARS)
        return pl_fail(decoder->error, -E2BIG, "spec: names more resources than the limit of %d",
                       PL_FIT_MAX_SCALARS);
    if (!pl_table_add(&decoder->seen, name, decoder))
        return -ENOMEM;

    pl_amount request = 0, scored = 0;
    int r = read_scored(decoder, name, 0, &request, &scored);
    if (r < 0)
        return r;
    const struct pl_fit_name *scalar = pl_fit_name(decoder->names, name);
    r = pl_fit_add_scalar(&decoder->pod->requests, scalar, request);
    return r < 0 ? r : pl_fit_add_scalar(&decoder->pod->scored, scalar, scored);
}

static int read_compute(struct decoder *decoder)
{
    struct pl_fit_pod *pod = decoder->pod;
    pod->scored.storage = pod->requests.storage;
    int r = read_scored(decoder, PL_CPU, DEFAULT_CPU_MILLI, &pod->requests.cpu, &pod->scored.cpu);
    if (r >= 0)
        r = read_scored(decoder, PL_MEMORY, DEFAULT_MEMORY_MILLI, &pod->requests.memory,
                        &pod->scored.memory);
    if (r >= 0)
        r = pl_pod_visit_resources(decoder->object, read_scalar, decoder);
    pl_table_clear(&decoder->seen, NULL);
    if (r < 0)
        return r;

    pl_amount overlay = pl_fit_scalar(&pod->requests, pl_table_get(decoder->names, PL_OLD_OVERLAY));
    pl_amount scratch = pl_fit_scalar(&pod->requests, pl_table_get(decoder->names, PL_OLD_SCRATCH));
    pod->overlay_bytes = pl_amount_clamp(overlay);
    pod->scratch_bytes = pl_max(pod->scratch_bytes, pl_amount_clamp(scratch));
    return 0;
}

static int read_empty_dir(struct decoder *decoder, const pl_json *empty_dir)
{
    pl_amount milli = 0;
    int r = pl_resource_read(empty_dir, "sizeLimit", &milli, decoder->error);
    if (r > 0 && !*pl_json_string_or(empty_dir, "medium", ""))
        decoder->pod->scratch_bytes = pl_amount_clamp(
            decoder->pod->scratch_bytes + pl_resource_round(PL_EPHEMERAL_STORAGE, milli));
    return r;
}

static int read_mount(struct decoder *decoder, const pl_json *entry, struct pl_fit_mount *ret)
{
    const char *namespace = pl_fit_namespace(decoder->object);
    const char *claim = pl_json_string(entry, "persistentVolumeClaim.claimName");
    ret->ephemeral = pl_json_at(entry, "ephemeral") != NULL;
    if (!claim && !ret->ephemeral)
        return pl_fit_volume_from_pod(decoder->names, entry, &ret->volume);

    ret->claim = claim ? pl_fit_claim_key(namespace, claim)
                       : pl_fit_ephemeral_claim_key(decoder->object, entry);
    ret->pod_key_length = (int)(strlen(namespace) + strlen("/") +
                                strlen(pl_json_string_or(decoder->object, "metadata.name", "")));
    return ret->claim ? 0 : -ENOMEM;
}

static void mount_done(struct pl_fit_mount *mount)
{
    free(mount->claim);
    free(mount->volume.handle);
}

static int add_mount(struct decoder *decoder, const pl_json *entry)
{
    struct pl_fit_mount mount = { 0 };
    int r = read_mount(decoder, entry, &mount);
    if (r < 0 || (!mount.claim && !mount.volume.driver))
        return r;
    struct pl_fit_mount *slot = PL_APPEND(decoder->pod->mounts, decoder->pod->mount_count);
    if (!slot) {
        mount_done(&mount);
        return -ENOMEM;
    }
    *slot = mount;
    return 0;
}

static int read_volumes(struct decoder *decoder)
{
    size_t index = 0;
    PL_JSON_FOREACH (entry, pl_json_at(decoder->object, "spec.volumes")) {
        int r = read_empty_dir(decoder, pl_json_at(entry, "emptyDir"));
        if (r < 0)
            return pl_fail(decoder->error, r, "spec.volumes[%zu].emptyDir%s", index,
                           decoder->error->text);
        r = add_mount(decoder, entry);
        if (r < 0)
            return r;
        index++;
    }
    return 0;
}

static bool is_critical(const pl_json *object)
{
    return pl_json_integer_or(object, "spec.priority", 0) >= CRITICAL_PRIORITY ||
           pl_json_string_is(object, "spec.priorityClassName", "system-node-critical") ||
           pl_json_string_is(object, "spec.priorityClassName", "system-cluster-critical");
}

static const char *start_time(const pl_json *object)
{
    const char *time = pl_json_string(object, "status.startTime");
    PL_JSON_FOREACH (condition, pl_json_at(object, "status.conditions"))
        if (!time && pl_json_string_is(condition, "type", "PodScheduled"))
            time = pl_json_string(condition, "lastTransitionTime");
    return time ?: pl_json_string_or(object, "metadata.creationTimestamp", "");
}

static int read_ceiling(const struct decoder *decoder)
{
    struct pl_fit_pod *pod = decoder->pod;
    pl_amount requested =
        pl_amount_max(pod->requests.storage,
                      pl_fit_scalar(&pod->requests, pl_table_get(decoder->names, PL_OLD_SCRATCH)));
    pod->ceiling_bytes = pl_max(0, pl_amount_clamp(pod->scratch_bytes - requested));
    if (pod->ceiling_bytes == 0 || !pl_json_at(decoder->object, "spec.nodeName"))
        return 0;
    if (pl_time_parse(start_time(decoder->object), &pod->started_ns) < 0)
        pod->started_ns = 0;
    PL_AUTO(pl_workload_done) struct pl_workload workload = { 0 };
    if (pl_workload_of_pod(decoder->object, &workload) == 0)
        pod->workload = pl_text_format("%s/%s/%s", pl_fit_namespace(decoder->object), workload.kind,
                                       workload.name);
    return pod->workload ? 0 : -ENOMEM;
}

int pl_fit_pod_from_json(struct pl_table *names, const pl_json *object, enum pl_fit_view view,
                         struct pl_fit_pod *ret, struct pl_error *error)
{
    struct pl_fit_pod pod = {
        .spec = view == PL_FIT_INCOMING ? pl_json_at(object, "spec") : NULL,
        .has_sidecar = pl_pod_has_sidecar(object),
        .critical = is_critical(object),
    };
    struct decoder decoder = {
        .names = names, .object = object, .view = view, .pod = &pod, .error = error
    };

    int r = read_volumes(&decoder);
    if (r >= 0)
        r = read_request(&decoder, PL_EPHEMERAL_STORAGE, &pod.requests.storage);
    if (r >= 0 && view != PL_FIT_STORAGE)
        r = read_compute(&decoder);
    if (r >= 0)
        r = read_ceiling(&decoder);
    if (r < 0) {
        pl_fit_pod_done(&pod);
        return r == -ENOMEM ? pl_fail(error, r, "%m") : r;
    }
    *ret = pod;
    return 0;
}

void pl_fit_pod_done(struct pl_fit_pod *pod)
{
    for (size_t i = 0; i < pod->mount_count; i++)
        mount_done(&pod->mounts[i]);
    free(pod->mounts);
    free(pod->workload);
    free(pod->requests.scalars);
    free(pod->scored.scalars);
    *pod = (struct pl_fit_pod){ 0 };
}

int64_t pl_fit_pod_need(const struct pl_fit_pod *pod, unsigned roles)
{
    pl_amount by_old_names = (pl_amount)pod->scratch_bytes + pod->overlay_bytes;
    int64_t request = pl_amount_clamp(pl_amount_max(pod->requests.storage, by_old_names));
    return pl_report_promise(roles, request, pod->scratch_bytes);
}

const char *pl_fit_namespace(const pl_json *object)
{
    const char *namespace = pl_json_string_or(object, "metadata.namespace", "");
    return *namespace ? namespace : "default";
}

char *pl_fit_claim_key(const char *namespace, const char *name)
{
    return pl_text_format("%s/%s", namespace, name);
}

bool pl_fit_claim_key_is(const char *key, const pl_json *reference)
{
    const char *rest = pl_text_after(key, pl_json_string_or(reference, "namespace", ""));
    return pl_text_equal(pl_text_after(rest, "/"), pl_json_string_or(reference, "name", ""));
}

char *pl_fit_ephemeral_claim_key(const pl_json *pod, const pl_json *volume)
{
    return pl_text_format("%s/%s-%s", pl_fit_namespace(pod),
                          pl_json_string_or(pod, "metadata.name", ""),
                          pl_json_string_or(volume, "name", ""));
}
