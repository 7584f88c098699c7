#include "serve/auth.h"

#include "base/clock.h"
#include "base/json_builder.h"
#include "base/number.h"
#include "base/text.h"

#define REVIEW_TIMEOUT_NS (10 * PL_SECOND)
#define CHECK_INTERVAL_NS (100 * PL_MILLISECOND)
#define CHECK_BURST 30

struct pl_auth_check {
    struct pl_kube *kube;
    struct pl_kube_call *call;
    char *audience;
    char *namespace; /* NULL for a node */
    char *name;
    char *account;
    pl_auth_done *done;
    void *context;
};

PL_DEFINE_CLEANUP(struct pl_auth_check *, pl_auth_free)

bool pl_auth_admit(int64_t *debt_until_ns, int64_t now_ns)
{
    int64_t until_ns = pl_max(*debt_until_ns, now_ns) + CHECK_INTERVAL_NS;
    if (until_ns - now_ns > CHECK_BURST * CHECK_INTERVAL_NS)
        return false;
    *debt_until_ns = until_ns;
    return true;
}

static void open_review(struct pl_json_builder *json, const char *api_version, const char *kind)
{
    pl_json_open_object(json, NULL);
    pl_json_add_string(json, "apiVersion", api_version);
    pl_json_add_string(json, "kind", kind);
    pl_json_open_object(json, "spec");
}

static int send_review(struct pl_auth_check *check, const char *path, struct pl_json_builder *json,
                       pl_kube_done *done)
{
    PL_AUTO(pl_freep) char *body = NULL;
    int r = pl_json_finish_text(json, &body);
    struct pl_kube_request request = {
        .method = "POST", .path = path, .body = body, .timeout_ns = REVIEW_TIMEOUT_NS
    };
    return r ?: pl_kube_send(check->kube, &request, done, check, &check->call);
}

static const char *resource_of(const struct pl_auth_check *check)
{
    return check->namespace ? "podfiles" : "nodefiles";
}

static void on_access_review(const struct pl_kube_response *response, void *context)
{
    struct pl_auth_check *check = context;
    struct pl_error refusal;

    if (response->error < 0) {
        check->done(PL_AUTH_FAILED, response->message, check->context);
    } else if (pl_json_is_true(response->json, "status.allowed")) {
        PL_AUTO(pl_freep) char *account = PL_MOVE(check->account);
        check->done(PL_AUTH_ALLOWED, account, check->context);
    } else {
        pl_error_set(&refusal, 0, "%s may not get %s.plimsoll.dev%s%s", check->account,
                     resource_of(check), check->namespace ? " in namespace " : "",
                     check->namespace ?: "");
        check->done(PL_AUTH_FORBIDDEN, refusal.text, check->context);
    }
}

static int review_access(struct pl_auth_check *check, const pl_json *user)
{
    int r = pl_text_assign(&check->account, pl_json_string_or(user, "username", ""));
    if (r < 0)
        return r;

    struct pl_json_builder json = { 0 };
    open_review(&json, "authorization.k8s.io/v1", "SubjectAccessReview");
    pl_json_add_string(&json, "user", check->account);
    pl_json_add_copy(&json, "uid", pl_json_at(user, "uid"));
    pl_json_add_copy(&json, "groups", pl_json_at(user, "groups"));
    pl_json_add_copy(&json, "extra", pl_json_at(user, "extra"));
    pl_json_open_object(&json, "resourceAttributes");
    pl_json_add_string(&json, "verb", "get");
    pl_json_add_string(&json, "group", "plimsoll.dev");
    pl_json_add_string(&json, "resource", resource_of(check));
    pl_json_add_string(&json, "namespace", check->namespace);
    pl_json_add_string(&json, "name", check->name);
    return send_review(check, "/apis/authorization.k8s.io/v1/subjectaccessreviews", &json,
                       on_access_review);
}

/* An authenticator that knows nothing of audiences accepts a token without naming ours. */
static bool is_ticket(const pl_json *status, const char *audience)
{
    PL_JSON_FOREACH (each, pl_json_at(status, "audiences"))
        if (pl_json_string_is(each, "", audience))
            return pl_json_is_true(status, "authenticated");
    return false;
}

static void on_token_review(const struct pl_kube_response *response, void *context)
{
    struct pl_auth_check *check = context;
    const pl_json *status = pl_json_at(response->json, "status");

    if (response->error < 0)
        check->done(PL_AUTH_FAILED, response->message, check->context);
    else if (!is_ticket(status, check->audience))
        check->done(PL_AUTH_UNAUTHENTICATED,
                    check->namespace ? "that is not a current ticket for this pod"
                                     : "that is not a current ticket for this node",
                    check->context);
    else if (review_access(check, pl_json_at(status, "user")) < 0)
        check->done(PL_AUTH_FAILED, "out of memory", check->context);
}

/* Whose files are asked for. */
struct subject {
    const char *namespace;
    const char *name;
    const char *id;
};

static int start(struct pl_kube *kube, const char *ticket, struct subject subject,
                 pl_auth_done *done, void *context, struct pl_auth_check **ret)
{
    PL_AUTO(pl_auth_freep) struct pl_auth_check *check = calloc(1, sizeof(*check));
    if (!check)
        return -ENOMEM;
    *check = (struct pl_auth_check){ .kube = kube, .done = done, .context = context };
    check->audience = pl_text_format(PL_TICKET_AUDIENCE "%s%s",
                                     subject.namespace ? "" : PL_TICKET_NODE_PREFIX, subject.id);
    if (!check->audience || pl_text_assign(&check->namespace, subject.namespace) < 0 ||
        pl_text_assign(&check->name, subject.name) < 0)
        return -ENOMEM;

    struct pl_json_builder json = { 0 };
    open_review(&json, "authentication.k8s.io/v1", "TokenReview");
    pl_json_add_string(&json, "token", ticket);
    pl_json_open_array(&json, "audiences");
    pl_json_add_string(&json, NULL, check->audience);
    int r =
        send_review(check, "/apis/authentication.k8s.io/v1/tokenreviews", &json, on_token_review);
    if (r == 0)
        *ret = PL_MOVE(check);
    return r;
}

int pl_auth_start(struct pl_kube *kube, const char *ticket, const struct pl_pod *pod,
                  pl_auth_done *done, void *context, struct pl_auth_check **ret)
{
    return start(kube, ticket, (struct subject){ pod->namespace, pod->name, pod->uid }, done,
                 context, ret);
}

int pl_auth_start_for_node(struct pl_kube *kube, const char *ticket, const char *node,
                           pl_auth_done *done, void *context, struct pl_auth_check **ret)
{
    return start(kube, ticket, (struct subject){ NULL, node, node }, done, context, ret);
}

void pl_auth_free(struct pl_auth_check *check)
{
    if (!check)
        return;
    pl_kube_cancel(&check->call);
    free(check->audience);
    free(check->namespace);
    free(check->name);
    free(check->account);
    free(check);
}
