#include "kube/watch.h"

#include <malloc.h>
#include <string.h>

#include <uthash.h>

#include "base/log.h"
#include "base/text.h"
#include "base/timer.h"
#include "kube/backoff.h"
#include "kube/watch_stream.h"

#define DEFAULT_RENEW_SECONDS 300
#define LIST_TIMEOUT_NS PL_MINUTE
/* A watch that lasted this long, or brought an event, shows that the server is well again. */
#define HEALTHY_WATCH_NS (10 * PL_SECOND)
#define HURRY_PERIOD_NS (5 * PL_SECOND)
#define METADATA_TYPE(kind) "application/json;as=" kind ";g=meta.k8s.io;v=v1,application/json"

struct known_object {
    UT_hash_handle hh;
    uint32_t listing; /* the last one that showed it */
    char strings[];   /* namespace, name and UID. The first two are the hash key */
};

struct pl_watch {
    struct pl_kube *kube;
    struct pl_watch_spec spec;
    struct known_object *known;
    uint32_t listing;
    char *version; /* where to watch from; NULL when a list is needed */

    struct pl_kube_call *call;
    struct event *timer;
    struct pl_backoff backoff;
    int64_t not_before_ns; /* by the server's Retry-After */
    int64_t next_hurry_ns;
    struct pl_watch_stream stream;
    int64_t watch_started_ns;
    bool is_retry;
    bool saw_event;
    bool just_listed;

    bool has_synced;
    int failure; /* of the last attempt, or 0 */
};

/* ---- The objects that the consumer knows ---- */

static struct pl_object_key key_of(const struct known_object *object)
{
    const char *name = object->strings + strlen(object->strings) + 1;
    return (struct pl_object_key){ object->strings, name, name + strlen(name) + 1 };
}

static void forget(struct pl_watch *watch, struct known_object *object)
{
    struct pl_object_key key = key_of(object);

    HASH_DEL(watch->known, object);
    if (watch->spec.removed)
        watch->spec.removed(&key, watch->spec.context);
    free(object);
}

static void forget_unlisted(struct pl_watch *watch)
{
    struct known_object *object, *next;

    HASH_ITER (hh, watch->known, object, next)
        if (object->listing != watch->listing)
            forget(watch, object);
}

static int apply(struct pl_watch *watch, const pl_json *object, bool deleted)
{
    const pl_json *metadata = pl_json_member(object, "metadata");
    struct pl_object_key key = { pl_json_string_or(metadata, "namespace", ""),
                                 pl_json_string(metadata, "name"),
                                 pl_json_string_or(metadata, "uid", "") };
    if (!key.name)
        return -EBADMSG;

    size_t key_size = strlen(key.namespace) + 1 + strlen(key.name) + 1;
    PL_AUTO(pl_freep)
    struct known_object *fresh = calloc(1, sizeof(*fresh) + key_size + strlen(key.uid) + 1);
    if (!fresh)
        return -ENOMEM;
    stpcpy(stpcpy(stpcpy(fresh->strings, key.namespace) + 1, key.name) + 1, key.uid);

    struct known_object *known;
    HASH_FIND(hh, watch->known, fresh->strings, (unsigned)key_size, known);
    if (known && (deleted || strcmp(key_of(known).uid, key.uid) != 0))
        forget(watch, PL_MOVE(known));
    if (deleted)
        return 0;
    if (!known) {
        HASH_ADD_KEYPTR(hh, watch->known, fresh->strings, (unsigned)key_size, fresh);
        if (!fresh->hh.tbl)
            return -ENOMEM;
        known = PL_MOVE(fresh);
    }
    known->listing = watch->listing;
    int r = watch->spec.changed ? watch->spec.changed(&key, object, watch->spec.context) : 0;
    return r == -ENOMEM ? r : 0;
}

/* ---- Failing and recovering ---- */

static void retry_later(struct pl_watch *watch, int error, const char *message,
                        int64_t retry_after_ns)
{
    /* An expired version is routine, and a lasting fault is worth one line. */
    bool news = error != watch->failure && error != -ESTALE;
    pl_log(news ? PL_LOG_WARNING : PL_LOG_DEBUG, 0, "watching %s: %s; will keep trying",
           watch->spec.path, message);
    watch->failure = error;
    int64_t wait_ns = pl_backoff_next(&watch->backoff, retry_after_ns);
    watch->not_before_ns = pl_monotonic_ns() + pl_min(retry_after_ns, wait_ns);
    pl_timer_start(watch->timer, wait_ns);
    if (watch->spec.failed)
        watch->spec.failed(error, watch->spec.context);
}

static void end_wait(struct pl_watch *watch)
{
    if (evtimer_pending(watch->timer, NULL))
        pl_timer_start(watch->timer, watch->not_before_ns - pl_monotonic_ns());
}

static void recovered(struct pl_watch *watch)
{
    if (watch->failure < 0 && watch->failure != -ESTALE)
        pl_info("watching %s again", watch->spec.path);
    watch->failure = 0;
}

/* ---- Watching ---- */

static int on_event(const char *type, const pl_json *object, void *context)
{
    struct pl_watch *watch = context;
    int r = 0;

    if (!strcmp(type, "ERROR")) {
        int64_t code = pl_json_integer_or(object, "code", 0);
        return code == 429 ? -EBUSY : code == 410 || code == 504 ? -ESTALE : -EPROTO;
    }
    if (!strcmp(type, "ADDED") || !strcmp(type, "MODIFIED") || !strcmp(type, "DELETED"))
        r = apply(watch, object, !strcmp(type, "DELETED"));
    const char *version = pl_json_string(object, "metadata.resourceVersion");
    if (r == 0 && version)
        r = pl_text_assign(&watch->version, version);
    watch->saw_event |= r == 0;
    return r;
}

static int on_bytes(const char *bytes, size_t size, void *context)
{
    struct pl_watch *watch = context;

    recovered(watch);
    return pl_watch_stream_feed(&watch->stream, bytes, size);
}

/* Whether watching from the same version again could succeed, and would miss nothing. */
static bool keeps_its_place(const struct pl_kube_response *response)
{
    switch (response->error) {
    case -ECONNREFUSED:
    case -ETIMEDOUT:
    case -EIO:
    case -EBUSY:
    case -EACCES:
        return true;
    case -EREMOTEIO:
        return response->status != 504; /* the version is ahead of the server's */
    default:
        return false;
    }
}

static void on_watch_end(const struct pl_kube_response *response, void *context)
{
    struct pl_watch *watch = context;
    bool lasted = pl_monotonic_ns() - watch->watch_started_ns >= HEALTHY_WATCH_NS;
    bool healthy = watch->failure == 0 && (watch->saw_event || lasted);

    pl_watch_stream_reset(&watch->stream);
    if (healthy)
        watch->backoff = (struct pl_backoff){ 0 };
    if (response->error == 0) {
        pl_timer_start(watch->timer, healthy ? 0 : pl_backoff_next(&watch->backoff, 0));
        return;
    }
    if (!keeps_its_place(response)) {
        free(PL_MOVE(watch->version));
        pl_kube_count_relist(watch->kube);
    }
    retry_later(watch, response->error, response->message, response->retry_after_ns);
    /* A server that has restarted expires every watch, and this one has done its waiting. */
    if (watch->is_retry && response->error == -ESTALE)
        end_wait(watch);
}

static int start_watch(struct pl_watch *watch)
{
    int64_t renew_ns = (watch->spec.renew_seconds ?: DEFAULT_RENEW_SECONDS) * PL_SECOND;
    int64_t seconds = pl_jitter(renew_ns, 2 * renew_ns) / PL_SECOND;
    PL_AUTO(pl_freep) char *version = pl_kube_path("%s", watch->version);
    if (!version)
        return -ENOMEM;

    PL_AUTO(pl_freep)
    char *path = pl_text_format(
        "%s%cwatch=true&allowWatchBookmarks=true&resourceVersion=%s&timeoutSeconds=%d",
        watch->spec.path, strchr(watch->spec.path, '?') ? '&' : '?', version, (int)seconds);
    struct pl_kube_request request = {
        .path = path,
        .accept = watch->spec.metadata_only ? METADATA_TYPE("PartialObjectMetadata") : NULL,
        .timeout_ns = seconds * PL_SECOND + renew_ns / 10,
        .stream = on_bytes,
    };
    watch->watch_started_ns = pl_monotonic_ns();
    watch->is_retry = watch->failure < 0;
    watch->saw_event = false;
    return pl_kube_send(watch->kube, &request, on_watch_end, watch, &watch->call);
}

/* ---- Listing ---- */

static pl_kube_done on_page;

static int request_page(struct pl_watch *watch, const char *token)
{
    PL_AUTO(pl_freep) char *path = pl_kube_page_path(watch->spec.path, token);
    struct pl_kube_request request = {
        .path = path,
        .accept = watch->spec.metadata_only ? METADATA_TYPE("PartialObjectMetadataList") : NULL,
        .timeout_ns = LIST_TIMEOUT_NS,
        .retries = token ? 3 : 0, /* a later page is worth more than starting over */
    };
    return pl_kube_send(watch->kube, &request, on_page, watch, &watch->call);
}

static int take_page(struct pl_watch *watch, const pl_json *page)
{
    const char *version = pl_json_string(page, "metadata.resourceVersion");
    const char *token = pl_json_string_or(page, "metadata.continue", "");

    if (!version)
        return -EBADMSG;
    PL_JSON_FOREACH (item, pl_json_member(page, "items")) {
        int r = apply(watch, item, false);
        if (r < 0)
            return r;
    }
    if (*token)
        return request_page(watch, token);

    int r = pl_text_assign(&watch->version, version);
    if (r < 0)
        return r;
    forget_unlisted(watch);
    recovered(watch);
    watch->has_synced = true;
    watch->just_listed = true;
    pl_timer_start(watch->timer, 0);
    if (watch->spec.synced)
        watch->spec.synced(watch->spec.context);
    return 0;
}

static void on_page(const struct pl_kube_response *response, void *context)
{
    struct pl_watch *watch = context;

    if (response->error == -ENOENT && watch->spec.is_custom) {
        watch->listing++;
        forget_unlisted(watch);
    }
    int r = response->error ?: take_page(watch, response->json);
    if (r < 0)
        retry_later(watch, r, response->error ? response->message : strerror(-r),
                    response->retry_after_ns);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct pl_watch *watch = context;

    (void)fd, (void)what;
    /* A parsed page is many times the size of what consumers keep of it. */
    if (watch->just_listed)
        malloc_trim(0);
    watch->just_listed = false;

    if (!watch->version)
        watch->listing++;
    int r = watch->version ? start_watch(watch) : request_page(watch, NULL);
    if (r < 0)
        retry_later(watch, r, strerror(-r), 0);
}

int pl_watch_new(struct pl_kube *kube, const struct pl_watch_spec *spec, struct pl_watch **ret)
{
    PL_AUTO(pl_watch_freep) struct pl_watch *watch = calloc(1, sizeof(*watch));
    if (!watch)
        return -ENOMEM;
    watch->kube = kube;
    watch->spec = *spec;
    watch->spec.path = spec->path ? strdup(spec->path) : NULL;
    watch->stream = (struct pl_watch_stream){ .event = on_event, .context = watch };
    watch->timer = evtimer_new(pl_kube_base(kube), on_timer, watch);
    if (!watch->spec.path || !watch->timer)
        return -ENOMEM;
    pl_timer_start(watch->timer, 0);
    *ret = PL_MOVE(watch);
    return 0;
}

void pl_watch_free(struct pl_watch *watch)
{
    if (!watch)
        return;
    watch->spec.removed = NULL;
    watch->listing++;
    forget_unlisted(watch);
    pl_kube_cancel(&watch->call);
    pl_event_free(watch->timer);
    pl_watch_stream_reset(&watch->stream);
    free(watch->version);
    free((char *)watch->spec.path);
    free(watch);
}

void pl_watch_hurry(struct pl_watch *watch)
{
    int64_t now_ns = pl_monotonic_ns();
    bool is_well = watch->failure == 0 && !evtimer_pending(watch->timer, NULL);

    if (is_well || now_ns < watch->next_hurry_ns)
        return;
    watch->next_hurry_ns = now_ns + HURRY_PERIOD_NS;
    watch->backoff = (struct pl_backoff){ 0 };
    end_wait(watch);
}

bool pl_watch_has_synced(const struct pl_watch *watch)
{
    return watch->has_synced;
}

bool pl_watch_is_current(const struct pl_watch *watch)
{
    return watch->has_synced && watch->failure == 0;
}
