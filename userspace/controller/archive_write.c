#include "controller/historian.h"

#include <string.h>

#include "base/log.h"
#include "base/text.h"

#define MANAGER "?fieldManager=plimsoll-controller"

static bool is_namespace_gone(const struct pl_kube_response *response)
{
    const pl_json *cause = pl_json_first(pl_json_at(response->json, "details.causes"));
    return pl_json_string_is(cause, "reason", "NamespaceTerminating") ||
           (response->error == -ENOENT &&
            pl_json_string_is(response->json, "details.kind", "namespaces"));
}

static void try_again(struct pl_archive_entry *entry, int error, const char *message,
                      int64_t retry_after_ns)
{
    struct pl_archive *archive = entry->archive;

    pl_log(error == archive->failure ? PL_LOG_DEBUG : PL_LOG_WARNING, 0,
           "cannot write history %s: %s; will keep trying", entry->key, message);
    archive->failure = error;
    archive->write_errors_total++;
    entry->is_stale = entry->is_touched = true;
    entry->not_before_ns = pl_realtime_ns() + pl_backoff_next(&entry->backoff, retry_after_ns);
}

static void on_written(const struct pl_kube_response *response, void *context)
{
    struct pl_archive_entry *entry = context;

    if (response->error == 0) {
        entry->is_stored = true;
        entry->generation = pl_json_integer_or(response->json, "metadata.generation", 0);
        entry->backoff = (struct pl_backoff){ 0 };
        entry->archive->failure = 0;
        entry->archive->writes_total++;
    } else if (is_namespace_gone(response) || (response->error == -ENOENT && entry->is_stored)) {
        pl_archive_forget(entry, pl_realtime_ns());
    } else if (response->error == -EEXIST) {
        /* A damaged one has the name, or the answer to an earlier write was lost. */
        entry->is_stored = entry->is_stale = entry->is_touched = true;
    } else {
        try_again(entry, response->error, response->message, response->retry_after_ns);
    }
}

static void on_deleted(const struct pl_kube_response *response, void *context)
{
    struct pl_archive_entry *entry = context;

    if (response->error < 0 && response->error != -ENOENT) {
        try_again(entry, response->error, response->message, response->retry_after_ns);
        return;
    }
    entry->is_stored = false;
    entry->generation = 0;
    entry->archive->writes_total++;
}

/* A JSON patch replaces the status whole, and needs no resource version. */
static int describe(const struct pl_archive_entry *entry, const char *name, char **ret)
{
    struct pl_json_builder json = { 0 };

    if (entry->is_stored) {
        pl_json_open_array(&json, NULL);
        pl_json_open_object(&json, NULL);
        pl_json_add_string(&json, "op", "add");
        pl_json_add_string(&json, "path", "/status");
        pl_json_open_object(&json, "value");
    } else {
        pl_json_open_object(&json, NULL);
        pl_json_add_string(&json, "apiVersion", PL_HISTORY_API_VERSION);
        pl_json_add_string(&json, "kind", PL_HISTORY_KIND);
        pl_json_open_object(&json, "metadata");
        pl_json_add_string(&json, "name", name);
        pl_json_close(&json);
        pl_json_open_object(&json, "status");
    }
    pl_history_add_status(&json, entry->history);
    return pl_json_finish_text(&json, ret);
}

void pl_archive_write(struct pl_kube *kube, struct pl_archive_entry *entry)
{
    const char *namespace = entry->history->namespace, *name = entry->key + strlen(namespace) + 1;
    bool deletes = pl_history_is_empty(entry->history);
    PL_AUTO(pl_freep) char *body = NULL;
    PL_AUTO(pl_freep)
    char *path = entry->is_stored
                     ? pl_kube_path(PL_HISTORIES_IN_PATH "/%s" MANAGER, namespace, name)
                     : pl_kube_path(PL_HISTORIES_IN_PATH MANAGER, namespace);

    int r = deletes ? 0 : describe(entry, name, &body);
    struct pl_kube_request request = {
        .method = deletes            ? "DELETE"
                  : entry->is_stored ? "PATCH"
                                     : "POST",
        .path = path,
        .body = body,
        .content_type = entry->is_stored && !deletes ? PL_KUBE_JSON_PATCH : NULL,
    };
    pl_archive_note_written(entry, pl_realtime_ns());
    r = r ?: pl_kube_send(kube, &request, deletes ? on_deleted : on_written, entry, &entry->call);
    if (r < 0)
        try_again(entry, r, strerror(-r), 0);
}
