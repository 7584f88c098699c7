#include "report/publisher.h"

#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "kube/backoff.h"
#include "kube/watch.h"
#include "report/cadence.h"

#define MANAGER "?fieldManager=plimsoll-agent"
#define WRITE_TIMEOUT_NS (15 * PL_SECOND)

struct pl_publisher {
    struct pl_kube *kube;
    const char *node_name;
    pl_publisher_recall *recall;
    void *context;
    struct pl_watch *watch; /* of the object's metadata, to see it deleted */

    bool has_recalled;
    char *owner_uid;            /* of the Node that the object was last given to */
    bool exists;                /* with that owner */
    struct pl_report_gist sent; /* stands for the stored status, unless `is_stale` */
    bool is_stale;
    struct pl_cadence cadence;

    struct pl_kube_call *call;
    struct pl_backoff backoff;
    int64_t not_before_ns;
    int failure;
    struct pl_reporter_counters counters;
};

static void back_off(struct pl_publisher *publisher, int error, const char *message,
                     int64_t retry_after_ns)
{
    pl_log(error == publisher->failure ? PL_LOG_DEBUG : PL_LOG_WARNING, 0,
           "cannot publish the node's report: %s%s; will keep trying", message,
           error == -ENOENT ? ". Is the NodeStorageReport CRD installed?" : "");
    publisher->failure = error;
    publisher->counters.write_errors_total++;
    publisher->not_before_ns =
        pl_monotonic_ns() + pl_backoff_next(&publisher->backoff, retry_after_ns);
}

static void back_off_after(struct pl_publisher *publisher, const struct pl_kube_response *response)
{
    back_off(publisher, response->error, response->message, response->retry_after_ns);
}

/* Frees `path`. */
static int send_request(struct pl_publisher *publisher, char *path, const char *patch_type,
                        const char *patch, pl_kube_done *done)
{
    struct pl_kube_request request = { .method = patch ? "PATCH" : "GET",
                                       .path = path,
                                       .body = patch,
                                       .content_type = patch_type,
                                       .timeout_ns = WRITE_TIMEOUT_NS };

    int r = pl_kube_send(publisher->kube, &request, done, publisher, &publisher->call);
    free(path);
    return r;
}

/* ---- Step 1: read what is stored ---- */

static void on_stored(const struct pl_kube_response *response, void *context)
{
    struct pl_publisher *publisher = context;
    PL_AUTO(pl_report_freep) struct pl_report *stored = NULL;
    struct pl_error cause;
    int r = 0;

    if (response->error < 0 && response->error != -ENOENT) {
        back_off_after(publisher, response);
        return;
    }
    if (response->error == 0)
        r = pl_report_from_json(response->json, &stored, &cause)
                ?: publisher->recall(stored, response->json, publisher->context);
    if (r == -EBADMSG)
        pl_warn("replacing the stored report, in which %s", cause.text);
    else if (r < 0)
        back_off(publisher, r, strerror(-r), 0);
    publisher->has_recalled = r == 0 || r == -EBADMSG;
}

static int read_stored(struct pl_publisher *publisher)
{
    return send_request(publisher, pl_kube_path(PL_REPORTS_PATH "/%s", publisher->node_name), NULL,
                        NULL, on_stored);
}

/* ---- Step 2: create the object, or give it to a new Node ---- */

static void on_created(const struct pl_kube_response *response, void *context)
{
    struct pl_publisher *publisher = context;

    publisher->exists = response->error == 0;
    publisher->is_stale = true;
    if (response->error < 0)
        back_off_after(publisher, response);
}

static int create(struct pl_publisher *publisher, const char *node_uid)
{
    struct pl_json_builder json = { 0 };
    PL_AUTO(pl_freep) char *body = NULL;

    pl_json_open_object(&json, NULL);
    pl_json_add_string(&json, "apiVersion", PL_REPORT_API_VERSION);
    pl_json_add_string(&json, "kind", PL_REPORT_KIND);
    pl_json_open_object(&json, "metadata");
    pl_json_add_string(&json, "name", publisher->node_name);
    pl_json_open_array(&json, "ownerReferences");
    pl_json_open_object(&json, NULL);
    pl_json_add_string(&json, "apiVersion", "v1");
    pl_json_add_string(&json, "kind", "Node");
    pl_json_add_string(&json, "name", publisher->node_name);
    pl_json_add_string(&json, "uid", node_uid);

    publisher->exists = false;
    return pl_json_finish_text(&json, &body)
        ?: pl_text_assign(&publisher->owner_uid, node_uid)
        ?: send_request(publisher, pl_kube_path(PL_REPORTS_PATH "/%s" MANAGER "&force=true", publisher->node_name),
                        PL_KUBE_APPLY_PATCH, body, on_created);
}

/* ---- Step 3: write the status ---- */

static void on_written(const struct pl_kube_response *response, void *context)
{
    struct pl_publisher *publisher = context;

    if (response->error < 0) {
        publisher->is_stale = true;
        publisher->exists &= response->error != -ENOENT;
        back_off_after(publisher, response);
        return;
    }
    if (publisher->failure < 0)
        pl_info("the node's report is published again");
    publisher->failure = 0;
    publisher->backoff = (struct pl_backoff){ 0 };
    pl_cadence_wrote(&publisher->cadence, pl_monotonic_ns());
    publisher->counters.writes_total++;
    publisher->counters.last_written_ns = pl_realtime_ns();
}

/* A JSON patch, because an apply patch is read as YAML, which refuses characters that a tenant can
 * put in the name of a process. */
static int write_status(struct pl_publisher *publisher, const struct pl_report *report)
{
    PL_AUTO(pl_freep) char *status = NULL;

    int r = pl_report_print_status(report, &status);
    if (r < 0)
        return r;
    PL_AUTO(pl_freep)
    char *patch = pl_text_format("[{\"op\":\"add\",\"path\":\"/status\",\"value\":%s}]", status);
    if (!patch)
        return -ENOMEM;
    return send_request(publisher,
                        pl_kube_path(PL_REPORTS_PATH "/%s/status" MANAGER, publisher->node_name),
                        PL_KUBE_JSON_PATCH, patch, on_written);
}

static int write_if_due(struct pl_publisher *publisher, const struct pl_report *report)
{
    struct pl_report_gist gist = pl_report_gist(report);
    enum pl_change change =
        publisher->is_stale ? PL_CHANGE_FACTS : pl_report_change(&publisher->sent, &gist);

    if (!pl_cadence_is_due(&publisher->cadence, change, pl_monotonic_ns()))
        return 0;
    int r = write_status(publisher, report);
    publisher->sent = gist;
    publisher->is_stale = r < 0;
    return r;
}

void pl_publisher_offer(struct pl_publisher *publisher, const struct pl_report *report)
{
    int r;

    if (publisher->call || pl_monotonic_ns() < publisher->not_before_ns)
        return;
    if (!publisher->has_recalled)
        r = read_stored(publisher);
    else if (!publisher->exists || !pl_text_equal(publisher->owner_uid, report->node_uid))
        r = create(publisher, report->node_uid);
    else
        r = write_if_due(publisher, report);
    if (r < 0)
        back_off(publisher, r, strerror(-r), 0);
}

void pl_publisher_invalidate(struct pl_publisher *publisher)
{
    publisher->is_stale = true;
}

bool pl_publisher_is_behind(const struct pl_publisher *publisher)
{
    return publisher->is_stale || publisher->call;
}

static void on_removed(const struct pl_object_key *key, void *context)
{
    struct pl_publisher *publisher = context;

    (void)key;
    publisher->exists = false;
}

/* A list has succeeded, so whatever held the writes up may be over. */
static void on_synced(void *context)
{
    struct pl_publisher *publisher = context;

    if (publisher->failure != -EBUSY)
        publisher->not_before_ns = 0;
}

int pl_publisher_new(struct pl_kube *kube, const char *node_name, pl_publisher_recall *recall,
                     void *context, struct pl_publisher **ret)
{
    PL_AUTO(pl_freep) struct pl_publisher *publisher = calloc(1, sizeof(*publisher));
    PL_AUTO(pl_freep)
    char *path = pl_kube_path(PL_REPORTS_PATH "?fieldSelector=metadata.name%%3D%s", node_name);
    if (!publisher)
        return -ENOMEM;
    *publisher = (struct pl_publisher){
        .kube = kube, .node_name = node_name, .recall = recall, .context = context
    };

    struct pl_watch_spec spec = { .path = path,
                                  .metadata_only = true,
                                  .is_custom = true,
                                  .removed = on_removed,
                                  .synced = on_synced,
                                  .context = publisher };
    int r = pl_watch_new(kube, &spec, &publisher->watch);
    if (r == 0)
        *ret = PL_MOVE(publisher);
    return r;
}

void pl_publisher_free(struct pl_publisher *publisher)
{
    if (!publisher)
        return;
    pl_watch_free(publisher->watch);
    pl_kube_cancel(&publisher->call);
    free(publisher->owner_uid);
    free(publisher);
}

struct pl_reporter_counters pl_publisher_counters(const struct pl_publisher *publisher)
{
    return publisher->counters;
}
