#include "evict/history.h"

#include "base/clock.h"
#include "base/json_builder.h"
#include "base/text.h"
#include "kube/event.h"

#define NAME_PREFIX "plimsoll-evictions."
#define PATH "/api/v1/namespaces/%s/events/" NAME_PREFIX "%s"
#define REVISION_ANNOTATION "plimsoll.dev/revision"
#define READ_TIMEOUT_NS (5 * PL_SECOND)
#define WRITE_RETRIES 4

static const char *revision_of(const struct pl_pod *pod)
{
    return pl_pod_label(pod, PL_REVISION_LABEL) ?: "";
}

int pl_history_read(struct pl_kube *kube, const struct pl_pod *pod, pl_kube_done *done,
                    void *context, struct pl_kube_call **slot)
{
    PL_AUTO(pl_freep) char *path = pl_kube_path(PATH, pod->namespace, pod->owner.uid);
    struct pl_kube_request request = { .path = path, .timeout_ns = READ_TIMEOUT_NS };
    return pl_kube_send(kube, &request, done, context, slot);
}

struct pl_offences pl_history_offences(const pl_json *event, const struct pl_pod *pod)
{
    const pl_json *revision =
        pl_json_member(pl_json_at(event, "metadata.annotations"), REVISION_ANNOTATION);
    struct pl_offences offences = { .rounds = pl_json_integer_or(event, "count", 0) };

    if (!pl_json_string_is(revision, "", revision_of(pod)) ||
        pl_time_parse(pl_json_string_or(event, "firstTimestamp", ""), &offences.first_ns) < 0 ||
        pl_time_parse(pl_json_string_or(event, "lastTimestamp", ""), &offences.time_ns) < 0)
        return (struct pl_offences){ 0 };
    return offences;
}

static void add_owner(struct pl_json_builder *json, const struct pl_pod *pod)
{
    pl_json_open_object(json, "involvedObject");
    pl_json_add_string(json, "apiVersion", pod->owner.api_version);
    pl_json_add_string(json, "kind", pod->owner.kind);
    pl_json_add_string(json, "namespace", pod->namespace);
    pl_json_add_string(json, "name", pod->owner.name);
    pl_json_add_string(json, "uid", pod->owner.uid);
    pl_json_close(json);
}

int pl_history_write(struct pl_kube *kube, const struct pl_pod *pod, struct pl_offences offences,
                     const char *message)
{
    PL_AUTO(pl_freep) char *name = pl_text_format(NAME_PREFIX "%s", pod->owner.uid);
    PL_AUTO(pl_freep) char *note = pl_text_format("Pod %s was evicted: %s", pod->name, message);
    PL_AUTO(pl_freep) char *body = NULL;
    struct pl_json_builder json = { 0 };
    if (!name || !note)
        return -ENOMEM;

    pl_json_open_object(&json, NULL);
    pl_json_add_string(&json, "apiVersion", "v1");
    pl_json_add_string(&json, "kind", "Event");
    pl_json_add_string(&json, "type", "Warning");
    pl_json_add_string(&json, "reason", "PodEvicted");
    pl_json_add_string(&json, "message", note);
    pl_json_add_integer(&json, "count", offences.rounds);
    pl_json_add_string(&json, "firstTimestamp", pl_time_format(offences.first_ns).text);
    pl_json_add_string(&json, "lastTimestamp", pl_time_format(offences.time_ns).text);
    pl_json_add_string(&json, "reportingComponent", PL_EVENT_CONTROLLER);
    add_owner(&json, pod);
    pl_json_open_object(&json, "metadata");
    pl_json_add_string(&json, "name", name);
    pl_json_open_object(&json, "annotations");
    pl_json_add_string(&json, REVISION_ANNOTATION, revision_of(pod));
    int r = pl_json_finish_text(&json, &body);

    PL_AUTO(pl_freep)
    char *path =
        pl_kube_path(PATH "?fieldManager=plimsoll&force=true", pod->namespace, pod->owner.uid);
    struct pl_kube_request request = { .method = "PATCH",
                                       .path = path,
                                       .body = body,
                                       .content_type = PL_KUBE_APPLY_PATCH,
                                       .retries = WRITE_RETRIES,
                                       .idempotent = true };
    return r ?: pl_kube_send(kube, &request, NULL, NULL, NULL);
}
