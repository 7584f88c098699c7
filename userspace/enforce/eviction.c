#include "enforce/eviction.h"

#include <string.h>

#include "base/json_builder.h"
#include "base/text.h"
#include "enforce/record.h"

/* 0 would remove the object before its processes have stopped. */
#define GRACE_SECONDS 1

static int print_mark(const pl_json *findings, int64_t attempt, char **ret)
{
    struct pl_json_builder json = { 0 };
    pl_json_open_object(&json, NULL);
    PL_JSON_FOREACH (member, findings)
        pl_json_add_copy(&json, pl_json_key(member), member);
    pl_json_add_integer(&json, "attempt", attempt);
    return pl_json_finish_text(&json, ret);
}

/* As with the kubelet, only a pod that goes for the node's sake counts as disrupted. A Job would
 * otherwise retry a disk hog for ever. */
static void add_disruption(struct pl_json_builder *json, const pl_json *findings)
{
    if (!pl_cause_is_relief(pl_record_cause(findings)))
        return;
    pl_json_open_array(json, "conditions");
    pl_json_open_object(json, NULL);
    pl_json_add_string(json, "type", "DisruptionTarget");
    pl_json_add_string(json, "status", "True");
    pl_json_add_string(json, "reason", "EvictionByPlimsoll");
    pl_json_add_string(json, "message", pl_json_string(findings, "message"));
    pl_json_add_string(json, "lastTransitionTime", pl_json_string(findings, "time"));
}

static int print_status_patch(const struct pl_pod *pod, const pl_json *findings, int64_t attempt,
                              char **ret)
{
    PL_AUTO(pl_freep) char *mark = NULL;
    int r = print_mark(findings, attempt, &mark);
    if (r < 0)
        return r;

    struct pl_json_builder json = { 0 };
    pl_json_open_object(&json, NULL);
    pl_json_open_object(&json, "metadata");
    pl_json_add_string(&json, "uid", pod->uid);
    pl_json_open_object(&json, "annotations");
    pl_json_add_string(&json, PL_EVICTION_ANNOTATION, mark);
    pl_json_close(&json);
    pl_json_close(&json);
    pl_json_open_object(&json, "status");
    pl_json_add_string(&json, "phase", "Failed");
    pl_json_add_string(&json, "reason", "Evicted");
    pl_json_add_string(&json, "message", pl_json_string(findings, "message"));
    add_disruption(&json, findings);
    return pl_json_finish_text(&json, ret);
}

static int print_deletion(enum pl_method method, const struct pl_pod *pod, char **ret)
{
    struct pl_json_builder json = { 0 };

    pl_json_open_object(&json, NULL);
    if (method == PL_METHOD_API) {
        pl_json_add_string(&json, "apiVersion", "policy/v1");
        pl_json_add_string(&json, "kind", "Eviction");
        pl_json_open_object(&json, "metadata");
        pl_json_add_string(&json, "namespace", pod->namespace);
        pl_json_add_string(&json, "name", pod->name);
        pl_json_close(&json);
        pl_json_open_object(&json, "deleteOptions");
    }
    pl_json_add_integer(&json, "gracePeriodSeconds", GRACE_SECONDS);
    pl_json_open_object(&json, "preconditions");
    pl_json_add_string(&json, "uid", pod->uid);
    return pl_json_finish_text(&json, ret);
}

int pl_eviction_request(enum pl_method method, const struct pl_pod *pod, const pl_json *findings,
                        int64_t attempt, struct pl_eviction_request *ret)
{
    PL_AUTO(pl_freep) char *body = NULL;
    int r = method == PL_METHOD_STATUS ? print_status_patch(pod, findings, attempt, &body)
                                       : print_deletion(method, pod, &body);
    if (r < 0)
        return r;

    struct pl_eviction_request request = { .content_type = "application/json" };
    if (method == PL_METHOD_STATUS) {
        request.verb = "PATCH";
        request.content_type = PL_KUBE_STRATEGIC_PATCH;
        request.path = pl_kube_path("/api/v1/namespaces/%s/pods/%s/status?fieldManager=plimsoll",
                                    pod->namespace, pod->name);
    } else if (method == PL_METHOD_API) {
        request.verb = "POST";
        request.path =
            pl_kube_path("/api/v1/namespaces/%s/pods/%s/eviction", pod->namespace, pod->name);
    } else {
        request.verb = "DELETE";
        request.path = pl_kube_path("/api/v1/namespaces/%s/pods/%s", pod->namespace, pod->name);
    }
    if (!request.path)
        return -ENOMEM;
    request.body = PL_MOVE(body);
    *ret = request;
    return 0;
}

void pl_eviction_request_done(struct pl_eviction_request *request)
{
    free(request->path);
    free(request->body);
    *request = (struct pl_eviction_request){ 0 };
}

int pl_eviction_mark(const struct pl_pod *pod, const char *node, pl_json **ret_findings,
                     int64_t *ret_attempt)
{
    const char *text = pl_pod_annotation(pod, PL_EVICTION_ANNOTATION);
    if (!text)
        return -ENOENT;

    PL_AUTO(pl_json_freep) pl_json *mark = NULL;
    int r = pl_json_parse(text, strlen(text), &mark, NULL);
    if (r == -ENOMEM)
        return r;
    if (r < 0 || !pl_json_string_is(mark, "uid", pod->uid))
        return -ENOENT;

    r = pl_record_restore(mark, pod, node, ret_findings);
    if (r < 0)
        return r == -EINVAL ? -ENOENT : r;
    *ret_attempt = pl_json_integer_or(mark, "attempt", 0);
    return 0;
}

static bool is_refused_by_budget(const struct pl_kube_response *response)
{
    PL_JSON_FOREACH (cause, pl_json_at(response->json, "details.causes"))
        if (pl_json_string_is(cause, "reason", "DisruptionBudget"))
            return true;
    return false;
}

enum pl_answer pl_eviction_answer(enum pl_method method, const struct pl_kube_response *response)
{
    if (response->error == 0)
        return PL_ANSWER_ACCEPTED;
    if (response->premature)
        return PL_ANSWER_RETRY;

    switch (response->status) {
    case 404:
        return PL_ANSWER_GONE;
    case 409: /* for a patch this can also be a lost race with another writer */
        return method == PL_METHOD_STATUS ? PL_ANSWER_RETRY : PL_ANSWER_GONE;
    case 429:
        return is_refused_by_budget(response) ? PL_ANSWER_REFUSED : PL_ANSWER_RETRY;
    case 500:
        return strstr(response->body, "more than one PodDisruptionBudget") ? PL_ANSWER_REFUSED
                                                                           : PL_ANSWER_RETRY;
    case 401:
    case 408:
        return PL_ANSWER_RETRY;
    default:
        return response->status / 100 == 4 ? PL_ANSWER_REFUSED : PL_ANSWER_RETRY;
    }
}
