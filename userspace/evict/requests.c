#include "evict/requests.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "enforce/backoff.h"

#define POD_PATH "/api/v1/namespaces/%s/pods/%s"
#define MANAGER "?fieldManager=plimsoll"

static int64_t grace_seconds(const struct pl_pod *pod)
{
    int64_t seconds;
    pl_grace_seconds(pod, &seconds);
    return seconds;
}

char *pl_eviction_message(const struct pl_eviction_order *order)
{
    const char *cause = pl_json_string_or(order->snapshot, "message", "");

    if (order->replace_after_ns <= order->now_ns)
        return strdup(cause);
    return pl_text_format("%sPods of this %s keep being evicted, so this one is stopped now and "
                          "replaced in %s, at %s.",
                          cause, order->pod->owner.kind ?: "workload",
                          pl_duration_format(order->replace_after_ns - order->now_ns).text,
                          pl_time_format(order->replace_after_ns).text);
}

static void add_condition(struct pl_json_builder *json, const char *type, const char *reason,
                          const char *message, const char *time)
{
    pl_json_open_object(json, NULL);
    pl_json_add_string(json, "type", type);
    pl_json_add_string(json, "status", "True");
    pl_json_add_string(json, "reason", reason);
    pl_json_add_string(json, "message", message);
    pl_json_add_string(json, "lastTransitionTime", time);
    pl_json_close(json);
}

static void add_wait(struct pl_json_builder *json, int64_t replace_after_ns)
{
    char seconds[24];

    snprintf(seconds, sizeof(seconds), "%" PRId64, replace_after_ns / PL_SECOND);
    pl_json_open_object(json, "labels");
    pl_json_add_string(json, PL_REPLACE_AFTER_LABEL, seconds);
    pl_json_close(json);
}

/* The kubelet keeps this reason and message until it reports the pod Failed. */
static int add_status(struct pl_json_builder *json, const struct pl_eviction_order *order)
{
    PL_AUTO(pl_freep) char *annotation = pl_json_print(order->snapshot);
    PL_AUTO(pl_freep) char *message = pl_eviction_message(order);
    const char *time = pl_json_string(order->snapshot, "time");
    bool relief = pl_cause_is_relief(pl_record_cause(order->snapshot));

    pl_json_open_object(json, NULL);
    pl_json_open_object(json, "metadata");
    pl_json_add_string(json, "uid", order->pod->uid);
    if (order->replace_after_ns > 0)
        add_wait(json, order->replace_after_ns);
    pl_json_open_object(json, "annotations");
    pl_json_add_string(json, PL_EVICTION_ANNOTATION, annotation);
    pl_json_close(json);
    pl_json_close(json);

    pl_json_open_object(json, "status");
    pl_json_add_string(json, "reason", "Evicted");
    pl_json_add_string(json, "message", message);
    pl_json_open_array(json, "conditions");
    add_condition(json, PL_EVICTED_CONDITION, relief ? "NodeLowOnStorage" : "StorageLimitExceeded",
                  message, time);
    /* As with the kubelet, only a pod that goes for the node's sake counts as disrupted. A Job
     * would otherwise retry a disk hog for ever. */
    if (relief)
        add_condition(json, "DisruptionTarget", "EvictionByPlimsoll", message, time);
    return annotation && message ? 0 : -ENOMEM;
}

static void open_patch(struct pl_json_builder *json, const struct pl_pod *pod)
{
    pl_json_open_object(json, NULL);
    pl_json_open_object(json, "metadata");
    pl_json_add_string(json, "uid", pod->uid);
    pl_json_close(json);
}

/* It counts from the pod's start, so it has passed, or soon will. */
static void add_deadline(struct pl_json_builder *json, const struct pl_pod *pod)
{
    open_patch(json, pod);
    pl_json_open_object(json, "spec");
    pl_json_add_integer(json, "activeDeadlineSeconds", 1);
}

/* The kubelet removes a dead pod's containers only when it sees the pod Failed for this reason. It
 * then puts its own reason back. */
static void add_release(struct pl_json_builder *json, const struct pl_pod *pod)
{
    open_patch(json, pod);
    pl_json_open_object(json, "status");
    pl_json_add_string(json, "reason", "Evicted");
}

static void open_operation(struct pl_json_builder *json, const char *verb, const char *path)
{
    pl_json_open_object(json, NULL);
    pl_json_add_string(json, "op", verb);
    pl_json_add_string(json, "path", path);
}

static void open_item_operation(struct pl_json_builder *json, const char *verb, const char *list,
                                size_t index, const char *field)
{
    char path[64];

    snprintf(path, sizeof(path), "/status/%s/%zu/%s", list, index, field);
    open_operation(json, verb, path);
}

static void add_unready(struct pl_json_builder *json, const struct pl_pod *pod)
{
    pl_json_open_array(json, NULL);
    open_operation(json, "test", "/metadata/uid");
    pl_json_add_string(json, "value", pod->uid);
    pl_json_close(json);

    open_item_operation(json, "test", "conditions", pod->ready_condition, "type");
    pl_json_add_string(json, "value", "Ready");
    pl_json_close(json);
    open_item_operation(json, "replace", "conditions", pod->ready_condition, "status");
    pl_json_add_string(json, "value", "False");
    pl_json_close(json);
    for (size_t i = 0; i < pod->container_status_count; i++) {
        open_item_operation(json, "replace", "containerStatuses", i, "ready");
        pl_json_add_bool(json, "value", false);
        pl_json_close(json);
    }

    /* Its address may be another pod's by now. */
    open_operation(json, "add", "/status/podIP");
    pl_json_add_string(json, "value", "");
    pl_json_close(json);
    open_operation(json, "add", "/status/podIPs");
    pl_json_open_array(json, "value");
}

static void add_deletion(struct pl_json_builder *json, enum pl_request kind,
                         const struct pl_pod *pod)
{
    pl_json_open_object(json, NULL);
    if (kind != PL_REQUEST_DELETE) {
        pl_json_add_string(json, "apiVersion", "policy/v1");
        pl_json_add_string(json, "kind", "Eviction");
        pl_json_open_object(json, "metadata");
        pl_json_add_string(json, "namespace", pod->namespace);
        pl_json_add_string(json, "name", pod->name);
        pl_json_close(json);
        pl_json_open_object(json, "deleteOptions");
    }
    /* Never 0, which would remove the object before its processes have stopped. */
    pl_json_add_integer(json, "gracePeriodSeconds", grace_seconds(pod));
    pl_json_open_object(json, "preconditions");
    pl_json_add_string(json, "uid", pod->uid);
}

int pl_eviction_request(enum pl_request kind, const struct pl_eviction_order *order,
                        struct pl_eviction_request *ret)
{
    static const struct {
        const char *verb, *content_type, *suffix;
    } forms[PL_REQUEST_COUNT] = {
        [PL_REQUEST_CONDITION] = { "PATCH", PL_KUBE_STRATEGIC_PATCH, "/status" MANAGER },
        [PL_REQUEST_DEADLINE] = { "PATCH", PL_KUBE_STRATEGIC_PATCH, MANAGER },
        [PL_REQUEST_UNREADY] = { "PATCH", PL_KUBE_JSON_PATCH, "/status" MANAGER },
        [PL_REQUEST_RELEASE] = { "PATCH", PL_KUBE_STRATEGIC_PATCH, "/status" MANAGER },
        [PL_REQUEST_DRY_RUN] = { "POST", "application/json", "/eviction?dryRun=All" },
        [PL_REQUEST_EVICT] = { "POST", "application/json", "/eviction" },
        [PL_REQUEST_DELETE] = { "DELETE", "application/json", "" },
    };
    const struct pl_pod *pod = order->pod;
    PL_AUTO(pl_json_discard) struct pl_json_builder json = { 0 };
    int r = 0;

    if (kind == PL_REQUEST_CONDITION)
        r = add_status(&json, order);
    else if (kind == PL_REQUEST_DEADLINE)
        add_deadline(&json, pod);
    else if (kind == PL_REQUEST_UNREADY)
        add_unready(&json, pod);
    else if (kind == PL_REQUEST_RELEASE)
        add_release(&json, pod);
    else
        add_deletion(&json, kind, pod);

    PL_AUTO(pl_freep) char *body = NULL;
    PL_AUTO(pl_freep) char *pod_path = pl_kube_path(POD_PATH, pod->namespace, pod->name);
    PL_AUTO(pl_freep)
    char *path = pod_path ? pl_text_format("%s%s", pod_path, forms[kind].suffix) : NULL;
    r = r ?: pl_json_finish_text(&json, &body);
    if (r < 0 || !path)
        return r ?: -ENOMEM;
    *ret = (struct pl_eviction_request){ forms[kind].verb, forms[kind].content_type, PL_MOVE(path),
                                         PL_MOVE(body) };
    return 0;
}

void pl_eviction_request_done(struct pl_eviction_request *request)
{
    free(request->path);
    free(request->body);
    *request = (struct pl_eviction_request){ 0 };
}

int pl_eviction_annotation(const struct pl_pod *pod, const char *node, pl_json **ret_snapshot)
{
    const char *text = pl_pod_annotation(pod, PL_EVICTION_ANNOTATION);
    if (!text || !pod->has_evicted_condition)
        return -ENOENT;

    PL_AUTO(pl_json_freep) pl_json *copy = NULL;
    int r = pl_json_parse(text, strlen(text), &copy, NULL);
    if (r == -ENOMEM)
        return r;
    if (r < 0 || !pl_json_string_is(copy, "uid", pod->uid))
        return -ENOENT;

    r = pl_record_restore(copy, pod, node, ret_snapshot);
    return r == -EINVAL ? -ENOENT : r;
}

bool pl_eviction_shows(const struct pl_pod *pod, enum pl_request kind)
{
    return pod->terminating && pod->deletion_grace_seconds == grace_seconds(pod) &&
           pod->evicted_by_api == (kind == PL_REQUEST_EVICT);
}

static bool is_refused_by_budget(const struct pl_kube_response *response)
{
    PL_JSON_FOREACH (cause, pl_json_at(response->json, "details.causes"))
        if (pl_json_string_is(cause, "reason", "DisruptionBudget"))
            return true;
    return false;
}

static bool is_refusal(const struct pl_kube_response *response)
{
    switch (response->status) {
    case 429:
        return is_refused_by_budget(response);
    case 500:
        return strstr(response->body, "more than one PodDisruptionBudget");
    case 401:
    case 404:
    case 408:
    case 409:
        return false;
    default:
        return response->status / 100 == 4 && !response->premature;
    }
}

enum pl_eviction_event_type pl_eviction_answer(const struct pl_kube_response *response)
{
    if (response->error == 0)
        return PL_EVENT_ACCEPTED;
    return is_refusal(response) ? PL_EVENT_REFUSED : PL_EVENT_FAILED;
}
