#include "controller/owners.h"

#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/text.h"
#include "kube/pod.h"

#define MAX_RUNNING 8
/* Owner references can form a loop. */
#define MAX_DEPTH 8
#define RETRIES 10
/* After this, a right that was granted or a kind that was installed is noticed. */
#define KINDS_KEPT_NS (10 * PL_MINUTE)
#define METADATA_ONLY                                                                              \
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"

struct pl_owner_search {
    struct pl_owners *owners;
    char *namespace;
    struct pl_workload top; /* so far */
    int depth;
    bool has_failed;
    bool is_gone;
    pl_owner_found *found;
    void *context;
    struct pl_kube_call *call;
    struct pl_owner_search *prev, *next;
};

static void search_free(struct pl_owner_search *search)
{
    pl_kube_cancel(&search->call);
    pl_workload_done(&search->top);
    free(search->namespace);
    free(search);
}

static void finish(struct pl_owner_search *search)
{
    search->found(search->has_failed ? NULL : &search->top, search->is_gone, search->context);
    search_free(search);
}

static char *kind_key(const struct pl_workload *workload)
{
    return pl_text_format("%s/%s", workload->api_version, workload->kind);
}

static void note_kind(struct pl_owner_search *search, const char *resource)
{
    PL_AUTO(pl_freep) char *key = kind_key(&search->top);
    PL_AUTO(pl_freep) char *copy = strdup(resource);
    if (!key || !copy)
        return;
    free(pl_table_remove(&search->owners->kinds, key));
    if (pl_table_add(&search->owners->kinds, key, copy))
        (void)PL_MOVE(copy);
}

static bool step(struct pl_owner_search *search);

static void go_on(struct pl_owner_search *search, const struct pl_kube_response *response,
                  bool has_more)
{
    struct pl_owners *owners = search->owners;
    search->has_failed = response->status == 0 || response->status == 401 ||
                         response->status == 429 || response->status >= 500;
    if (has_more && step(search))
        return;
    DL_DELETE(owners->running, search);
    owners->running_count--;
    finish(search);
    pl_owners_start(owners);
}

static void on_resources(const struct pl_kube_response *response, void *context)
{
    struct pl_owner_search *search = context;
    const char *resource = "";

    PL_JSON_FOREACH (each, pl_json_at(response->json, "resources"))
        if (pl_json_string_is(each, "kind", search->top.kind) &&
            pl_json_is_true(each, "namespaced") && pl_name_is_plain(pl_json_string(each, "name")))
            resource = pl_json_string(each, "name");
    if (response->error == 0 || response->error == -ENOENT)
        note_kind(search, resource);
    go_on(search, response, *resource);
}

static void on_object(const struct pl_kube_response *response, void *context)
{
    struct pl_owner_search *search = context;
    const pl_json *reference = response->error ? NULL : pl_controller_reference(response->json);
    struct pl_workload above = { 0 };

    search->is_gone = response->status == 404;
    if (response->status == 403)
        note_kind(search, "");
    bool climbs = reference && pl_workload_of_reference(reference, &above) == 0;
    pl_workload_done(climbs ? &search->top : &above);
    if (climbs)
        search->top = above;
    go_on(search, response, climbs);
}

/* Returns whether it has asked anything. */
static bool step(struct pl_owner_search *search)
{
    PL_AUTO(pl_freep) char *key = kind_key(&search->top);
    const char *resource = pl_table_get(&search->owners->kinds, key);
    if (pl_text_equal(resource, "") || !pl_name_is_plain(search->top.name) ||
        ++search->depth > 2 * MAX_DEPTH)
        return false;

    PL_AUTO(pl_freep)
    char *path = resource ? pl_workload_path(&search->top, search->namespace, resource)
                          : pl_api_version_path(search->top.api_version);
    struct pl_kube_request request = { .path = path,
                                       .accept = resource ? METADATA_ONLY : NULL,
                                       .retries = RETRIES };
    return path && pl_kube_send(search->owners->kube, &request, resource ? on_object : on_resources,
                                search, &search->call) == 0;
}

void pl_owners_start(struct pl_owners *owners)
{
    if (pl_monotonic_ns() > owners->kinds_expire_ns) {
        pl_table_clear(&owners->kinds, free);
        owners->kinds_expire_ns = pl_monotonic_ns() + KINDS_KEPT_NS;
    }
    while (owners->waiting && owners->running_count < MAX_RUNNING) {
        struct pl_owner_search *search = owners->waiting;
        DL_DELETE(owners->waiting, search);
        if (!step(search)) {
            finish(search);
            continue;
        }
        DL_APPEND(owners->running, search);
        owners->running_count++;
    }
}

int pl_owners_find(struct pl_owners *owners, const char *namespace, const struct pl_workload *start,
                   pl_owner_found *found, void *context)
{
    struct pl_owner_search *search = malloc(sizeof(*search));
    if (!search)
        return -ENOMEM;
    *search = (struct pl_owner_search){
        .owners = owners, .namespace = strdup(namespace), .found = found, .context = context
    };
    if (!search->namespace || pl_workload_copy(start, &search->top) < 0) {
        search_free(search);
        return -ENOMEM;
    }
    DL_APPEND(owners->waiting, search);
    return 0;
}

void pl_owners_done(struct pl_owners *owners)
{
    struct pl_owner_search *search, *next;

    DL_CONCAT(owners->waiting, owners->running);
    DL_FOREACH_SAFE (owners->waiting, search, next)
        search_free(search);
    pl_table_clear(&owners->kinds, free);
    *owners = (struct pl_owners){ 0 };
}
