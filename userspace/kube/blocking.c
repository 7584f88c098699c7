#include "kube/client.h"

#include <event2/event.h>

#include "base/json_builder.h"
#include "base/text.h"

#define GET_RETRIES 3
/* A snapshot lasts five minutes, so a list that outlives several will never finish. */
#define LIST_ATTEMPTS 3

struct outcome {
    int result;
    pl_json **json;
    struct pl_error *error;
};

static void keep(const struct pl_kube_response *response, void *context)
{
    struct outcome *outcome = context;

    if (response->error < 0)
        outcome->result = pl_fail(outcome->error, response->error, "%s", response->message);
    else if (outcome->json && !response->json)
        outcome->result = pl_fail(outcome->error, -EBADMSG, "the server's answer is not JSON");
    else if (outcome->json && !(*outcome->json = pl_json_copy(response->json)))
        outcome->result = pl_fail(outcome->error, -ENOMEM, "%m");
}

int pl_kube_do(struct pl_kube *kube, const struct pl_kube_request *request, pl_json **ret,
               struct pl_error *error)
{
    struct outcome outcome = { .json = ret, .error = error };
    struct pl_kube_call *call = NULL;

    int r = pl_kube_send(kube, request, keep, &outcome, &call);
    if (r < 0)
        return pl_fail(error, r, "cannot make the request: %m");
    while (call) {
        if (event_base_loop(pl_kube_base(kube), EVLOOP_ONCE) != 0) {
            pl_kube_cancel(&call);
            return pl_fail(error, -EIO, "the event loop failed");
        }
    }
    return outcome.result;
}

int pl_kube_get(struct pl_kube *kube, const char *path, pl_json **ret, struct pl_error *error)
{
    struct pl_kube_request request = { .path = path, .retries = GET_RETRIES };
    return pl_kube_do(kube, &request, ret, error);
}

int pl_kube_next_page(struct pl_kube *kube, const char *path, pl_json **page,
                      struct pl_error *error)
{
    const char *token = pl_json_string(*page, "metadata.continue");
    if (*page && (!token || !*token))
        return 0;

    PL_AUTO(pl_freep) char *page_path = pl_kube_page_path(path, token);
    pl_json_free(PL_MOVE(*page));
    return pl_kube_get(kube, page_path, page, error) ?: 1;
}

static int list_pages(struct pl_kube *kube, const char *path, pl_json **ret, struct pl_error *error)
{
    PL_AUTO(pl_json_discard) struct pl_json_builder items = { 0 };
    PL_AUTO(pl_json_freep) pl_json *page = NULL;
    int r;

    pl_json_open_array(&items, NULL);
    while ((r = pl_kube_next_page(kube, path, &page, error)) > 0) {
        if (!pl_text_ends_with(pl_json_string_or(page, "kind", ""), "List"))
            return pl_fail(error, -EBADMSG, "the server's answer is not a list");
        PL_JSON_FOREACH (item, pl_json_member(page, "items"))
            pl_json_add_copy(&items, NULL, item);
    }
    if (r < 0)
        return r;
    r = pl_json_finish(&items, ret);
    return r < 0 ? pl_fail(error, r, "%m") : 0;
}

int pl_kube_list(struct pl_kube *kube, const char *path, pl_json **ret, struct pl_error *error)
{
    int r = -ESTALE;

    if (!path)
        return pl_fail(error, -ENOMEM, "%m");
    for (int attempt = 0; r == -ESTALE && attempt < LIST_ATTEMPTS; attempt++)
        r = list_pages(kube, path, ret, error);
    return r;
}
