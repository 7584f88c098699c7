#include "kube/event.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/json_builder.h"
#include "base/log.h"
#include "base/text.h"

#define MAX_NOTE_BYTES 1024
#define MAX_INSTANCE_BYTES 128
#define MAX_NAME_BYTES 253
#define RETRIES 8

static char *event_name(const struct pl_kube_event *event, int64_t now_ns)
{
    char stamp[20];

    snprintf(stamp, sizeof(stamp), "%" PRIx64, (uint64_t)now_ns);
    const char *suffix = event->id ?: stamp;
    size_t size = strnlen(event->name, MAX_NAME_BYTES - 1 - strlen(suffix));
    while (size > 0 && strchr(".-", event->name[size - 1]))
        size--;
    return pl_text_format("%.*s.%s", (int)size, event->name, suffix);
}

static char *printable_note(const struct pl_kube_event *event)
{
    char *note = pl_text_printable(event->note ?: "");
    if (note)
        pl_text_truncate(note, MAX_NOTE_BYTES);
    return note;
}

static int build(const struct pl_kube_event *event, char **ret)
{
    int64_t now_ns = pl_realtime_ns();
    PL_AUTO(pl_freep) char *name = event_name(event, now_ns);
    PL_AUTO(pl_freep) char *note = printable_note(event);
    PL_AUTO(pl_freep) char *instance = strndup(event->instance, MAX_INSTANCE_BYTES);
    struct pl_json_builder json = { 0 };

    if (!name || !note || !instance)
        return -ENOMEM;

    pl_json_open_object(&json, NULL);
    pl_json_add_string(&json, "apiVersion", "events.k8s.io/v1");
    pl_json_add_string(&json, "kind", "Event");
    pl_json_open_object(&json, "metadata");
    pl_json_add_string(&json, "name", name);
    if (event->annotation_key) {
        pl_json_open_object(&json, "annotations");
        pl_json_add_string(&json, event->annotation_key, event->annotation_value);
        pl_json_close(&json);
    }
    pl_json_close(&json);
    pl_json_add_string(&json, "eventTime", pl_time_format_micro(now_ns).text);
    pl_json_add_string(&json, "type", event->warning ? "Warning" : "Normal");
    pl_json_add_string(&json, "reason", event->reason);
    pl_json_add_string(&json, "action", event->action);
    pl_json_add_string(&json, "note", note);
    pl_json_add_string(&json, "reportingController", PL_EVENT_CONTROLLER);
    pl_json_add_string(&json, "reportingInstance", instance);
    pl_json_open_object(&json, "regarding");
    pl_json_add_string(&json, "apiVersion", "v1");
    pl_json_add_string(&json, "kind", event->kind);
    pl_json_add_string(&json, "namespace", event->namespace);
    pl_json_add_string(&json, "name", event->name);
    pl_json_add_string(&json, "uid", event->uid);
    return pl_json_finish_text(&json, ret);
}

static void on_posted(const struct pl_kube_response *response, void *context)
{
    (void)context;
    if (response->error < 0 && response->error != -EEXIST)
        pl_warn("an Event was not recorded: %s", response->message);
}

int pl_kube_post_event(struct pl_kube *kube, const struct pl_kube_event *event)
{
    PL_AUTO(pl_freep) char *body = NULL;
    PL_AUTO(pl_freep)
    char *path =
        pl_kube_path("/apis/events.k8s.io/v1/namespaces/%s/events", event->namespace ?: "default");

    int r = build(event, &body);
    if (r < 0)
        return r;
    struct pl_kube_request request = {
        .method = "POST", .path = path, .body = body, .retries = RETRIES, .idempotent = true
    };
    return pl_kube_send(kube, &request, event->done ?: on_posted, event->context, event->slot);
}

/* Through the core group, since events.k8s.io lets no note change. */
int pl_kube_revise_event(struct pl_kube *kube, const struct pl_kube_event *event)
{
    PL_AUTO(pl_freep) char *name = event_name(event, 0);
    PL_AUTO(pl_freep) char *note = printable_note(event);
    PL_AUTO(pl_freep) char *body = NULL;
    struct pl_json_builder json = { 0 };
    if (!name || !note)
        return -ENOMEM;

    pl_json_open_object(&json, NULL);
    pl_json_add_string(&json, "message", note);
    pl_json_open_object(&json, "metadata");
    pl_json_open_object(&json, "annotations");
    pl_json_add_string(&json, event->annotation_key, event->annotation_value);
    int r = pl_json_finish_text(&json, &body);

    PL_AUTO(pl_freep)
    char *path =
        pl_kube_path("/api/v1/namespaces/%s/events/%s", event->namespace ?: "default", name);
    struct pl_kube_request request = { .method = "PATCH",
                                       .path = path,
                                       .body = body,
                                       .content_type = PL_KUBE_MERGE_PATCH,
                                       .retries = RETRIES,
                                       .idempotent = true };
    return r ?: pl_kube_send(kube, &request, event->done ?: on_posted, event->context, event->slot);
}
