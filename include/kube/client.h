/* Requests to the Kubernetes API, on one libevent loop and one thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/json.h"
#include "kube/config.h"

struct event_base;
struct pl_kube;
struct pl_kube_call;

/* With a NULL `base` the client has a loop of its own, for the blocking calls below. */
int pl_kube_open(struct event_base *base, const struct pl_kube_choice *choice, struct pl_kube **ret,
                 struct pl_error *error);
/* Owns `config`, even when it fails. */
int pl_kube_new(struct event_base *base, struct pl_kube_config *config, struct pl_kube **ret);
/* Cancels the calls in flight. Free its watches and cancel your slots first; free its loop last. */
void pl_kube_free(struct pl_kube *kube);
PL_DEFINE_CLEANUP(struct pl_kube *, pl_kube_free)

struct event_base *pl_kube_base(const struct pl_kube *kube);
const struct pl_kube_config *pl_kube_config_of(const struct pl_kube *kube);
/* The namespace that a command means when it is given none. */
const char *pl_kube_namespace(const struct pl_kube *kube);

struct pl_kube_counters {
    int64_t requests_total;            /* every attempt, watches included */
    int64_t transport_errors_total;    /* no answer, or one that was cut or timed out */
    int64_t unauthorized_errors_total; /* 401 and 403 */
    int64_t throttled_errors_total;    /* 429 */
    int64_t server_errors_total;       /* 5xx */
    int64_t relists_total;             /* watches that lost their place */
};

struct pl_kube_counters pl_kube_counters(const struct pl_kube *kube);
void pl_kube_count_relist(struct pl_kube *kube);

/* Like printf with %s alone, each argument being percent-encoded. NULL when memory runs out.
 *     pl_kube_path("/api/v1/namespaces/%s/pods?labelSelector=%s", namespace, selector) */
__attribute__((format(printf, 1, 2))) char *pl_kube_path(const char *format, ...);
/* The path of a collection's next page; `token` is NULL for the first. A page has 500 items, unless
 * the query begins with a limit. */
char *pl_kube_page_path(const char *path, const char *token);

#define PL_KUBE_MERGE_PATCH "application/merge-patch+json"
#define PL_KUBE_STRATEGIC_PATCH "application/strategic-merge-patch+json"
#define PL_KUBE_JSON_PATCH "application/json-patch+json"
#define PL_KUBE_APPLY_PATCH "application/apply-patch+yaml"

/* Everything is copied. Only `path` is required. */
struct pl_kube_request {
    const char *method; /* GET */
    const char *path;   /* with its query. NULL, from a failed pl_kube_path(), gives -ENOMEM */
    const char *body;
    const char *content_type; /* application/json */
    const char *accept;       /* application/json */
    const char *header;       /* one more, as "Name: value" */
    int64_t timeout_ns;       /* for each attempt; 30 s */
    /* Repeats, after Retry-After or a backoff: of any request on 429 or a premature 403, and of a
     * GET on 5xx or a failed transfer. A 401 is always repeated once if fresh credentials differ.
     */
    int retries;
    bool idempotent; /* a write that may be repeated like a GET */
    /* If set, takes the body of a 2xx answer piece by piece, starting with an empty piece when the
     * headers are in. A negative result ends the call with that error. */
    int (*stream)(const char *bytes, size_t size, void *context);
};

struct pl_kube_response {
    /* 0 for 2xx. By status: -EACCES 401 and 403, -ENOENT 404, -EEXIST 409, -ESTALE 410, -EBUSY 429,
     * -EINVAL other 4xx, -EREMOTEIO the rest. Without an answer: -ETIMEDOUT, -ECONNREFUSED, -EIO,
     * -EMSGSIZE or -ENOMEM. */
    int error;
    int status;          /* 0 without a whole answer */
    const char *message; /* what went wrong, for a person; "" on success */
    const pl_json *json; /* the body (a Status on most errors), or NULL if it is not JSON */
    const char *body;    /* NUL-terminated, never NULL */
    size_t body_size;
    int64_t retry_after_ns; /* 0 if the server named none */
    /* A 403 soon after an outage. A starting server forbids everything until it has read RBAC. */
    bool premature;
};

/* The response is valid during the call, which may start and cancel other calls. */
typedef void pl_kube_done(const struct pl_kube_response *response, void *context);

/* On success `done` runs exactly once, later, unless the call is cancelled. With a NULL `done`, a
 * failure is logged. If `slot` is given, it holds the call while that is in flight and is set to
 * NULL before `done` runs; it must stay at the same address until then. */
int pl_kube_send(struct pl_kube *kube, const struct pl_kube_request *request, pl_kube_done *done,
                 void *context, struct pl_kube_call **slot);
/* Does nothing if the slot is empty. */
void pl_kube_cancel(struct pl_kube_call **slot);

/* ---- Blocking calls, for commands. They run the client's loop. ---- */

/* Returns the response's `error`. `ret` may be NULL; otherwise the body must be JSON. */
int pl_kube_do(struct pl_kube *kube, const struct pl_kube_request *request, pl_json **ret,
               struct pl_error *error);
/* A GET, with a few retries. */
int pl_kube_get(struct pl_kube *kube, const char *path, pl_json **ret, struct pl_error *error);
/* Replaces `*page`, which starts as NULL, with a collection's next. Returns 1, or 0 after the last.
 */
int pl_kube_next_page(struct pl_kube *kube, const char *path, pl_json **page,
                      struct pl_error *error);
/* All the items of a collection as one array, read in pages, from one consistent snapshot. The API
 * server leaves `kind` and `apiVersion` out of the items of built-in types. */
int pl_kube_list(struct pl_kube *kube, const char *path, pl_json **ret, struct pl_error *error);
