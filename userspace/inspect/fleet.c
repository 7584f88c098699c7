#include "inspect/fleet.h"

#include <event2/event.h>
#include <inttypes.h>
#include <string.h>

#include "api/access.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"

#define AGENT_LABELS "app.kubernetes.io/name=plimsoll,app.kubernetes.io/component=agent"
#define MAX_IN_FLIGHT 32
#define USAGE_TIMEOUT_NS (10 * PL_SECOND)
/* The least that the API server grants. */
#define TICKET_SECONDS 600

/* What the question leaves to ask. */
struct plan {
    pl_json *agent_pods;
    pl_json *pods; /* NULL if the question narrows nothing that the API server must judge */
    struct pl_table agents; /* node -> its agent's pod */
    struct pl_table nodes;  /* those already in the answers */
};

struct errand {
    struct pl_answer *answer;
    struct pl_kube_call *call;
    int *in_flight;
};

void pl_answers_done(struct pl_answers *answers)
{
    for (size_t i = 0; i < answers->count; i++) {
        free(answers->items[i].node);
        free(answers->items[i].problem);
        pl_json_free(answers->items[i].usage);
    }
    free(answers->items);
    pl_table_clear(&answers->selected, NULL);
}

static void plan_done(struct plan *plan)
{
    pl_table_clear(&plan->agents, NULL);
    pl_table_clear(&plan->nodes, NULL);
    pl_json_free(plan->agent_pods);
    pl_json_free(plan->pods);
}

static bool is_running(const pl_json *pod)
{
    return pl_json_string_is(pod, "status.phase", "Running");
}

/* Only in the agents' own namespace: anyone can give a pod these labels elsewhere. */
static int find_agents(const struct pl_agents *agents, const char *node, struct plan *plan,
                       struct pl_error *error)
{
    PL_AUTO(pl_freep)
    char *path = pl_kube_path("/api/v1/namespaces/%s/pods?labelSelector=%s&fieldSelector=%s%s",
                              agents->namespace, AGENT_LABELS,
                              node ? "spec.nodeName=" : "spec.nodeName!=", node ?: "");
    int r = pl_kube_list(agents->kube, path, &plan->agent_pods, error);
    if (r < 0)
        return pl_fail(error, r, "cannot find the agents: %s", error->text);
    if (!pl_json_first(plan->agent_pods) && node)
        return pl_fail(
            error, -ENOENT,
            "no agent runs on a node named %s: `plimsoll top --nodes` lists those with one", node);
    if (!pl_json_first(plan->agent_pods))
        return pl_fail(error, -ENOENT,
                       "no agent runs in namespace %s: install Plimsoll, or pass --agent-namespace",
                       agents->namespace);

    PL_JSON_FOREACH (pod, plan->agent_pods) {
        const char *name = pl_json_string_or(pod, "spec.nodeName", "");
        if (is_running(pl_table_get(&plan->agents, name)))
            continue;
        pl_table_remove(&plan->agents, name);
        if (!pl_table_add(&plan->agents, name, (void *)pod))
            return pl_fail(error, -ENOMEM, "%m");
    }
    return 0;
}

int pl_list_asked_pods(struct pl_kube *kube, const struct pl_question *question, pl_json **ret,
                       struct pl_error *error)
{
    PL_AUTO(pl_freep)
    char *collection = question->namespace
                           ? pl_kube_path("/api/v1/namespaces/%s/pods", question->namespace)
                           : strdup("/api/v1/pods");
    PL_AUTO(pl_freep)
    char *query = pl_kube_path("?labelSelector=%s&fieldSelector=%s%s", question->selector ?: "",
                               question->pod ? "metadata.name=" : "", question->pod ?: "");
    PL_AUTO(pl_freep)
    char *path = collection && query ? pl_text_format("%s%s", collection, query) : NULL;

    int r = pl_kube_list(kube, path, ret, error);
    if (r == 0 && question->workload.name &&
        pl_select_workloads_pods(kube, question->namespace, &question->workload, ret) < 0)
        return pl_fail(error, -ENOMEM, "%m");
    return r;
}

static int find_pods(struct pl_kube *kube, const struct pl_question *question, struct plan *plan,
                     struct pl_error *error)
{
    bool is_needed = question->selector || question->workload.name;
    if (!question->namespace && !question->pod && !is_needed)
        return 0;

    /* Otherwise the list only spares the nodes that have nothing to say. */
    int r = pl_list_asked_pods(kube, question, &plan->pods, error);
    return r == -EACCES && !is_needed ? 0 : r;
}

static int add_once(struct pl_table *set, const char *key)
{
    if (pl_table_get(set, key))
        return 0;
    return pl_table_add(set, key, set) ? 1 : -ENOMEM;
}

static int choose_nodes(struct plan *plan, const char *only_node, struct pl_answers *answers)
{
    PL_JSON_FOREACH (pod, plan->pods ?: plan->agent_pods) {
        const char *node = pl_json_string(pod, "spec.nodeName");
        if (!node || (only_node && !pl_text_equal(node, only_node)))
            continue;
        int is_new = add_once(&plan->nodes, node);
        if (is_new < 0 ||
            add_once(&answers->selected, pl_json_string_or(pod, "metadata.uid", "")) < 0)
            return -ENOMEM;
        if (!is_new)
            continue;
        struct pl_answer *answer = PL_APPEND(answers->items, answers->count);
        if (!answer || pl_text_assign(&answer->node, node) < 0)
            return -ENOMEM;
    }
    answers->selective = plan->pods;
    return 0;
}

static int64_t port_of(const pl_json *agent_pod)
{
    PL_JSON_FOREACH (container, pl_json_at(agent_pod, "spec.containers"))
        PL_JSON_FOREACH (port, pl_json_at(container, "ports"))
            if (pl_json_string_is(port, "name", "metrics"))
                return pl_json_integer_or(port, "containerPort", 0);
    return 0;
}

static char *proxy_path(const pl_json *agent_pod, const char *route)
{
    PL_AUTO(pl_freep)
    char *pod = pl_kube_path("/api/v1/namespaces/%s/pods/%s",
                             pl_json_string_or(agent_pod, "metadata.namespace", ""),
                             pl_json_string_or(agent_pod, "metadata.name", ""));
    return pod && route ? pl_text_format("%s:%" PRId64 "/proxy%s", pod, port_of(agent_pod), route)
                        : NULL;
}

static void on_usage(const struct pl_kube_response *response, void *context)
{
    struct errand *errand = context;

    (*errand->in_flight)--;
    if (response->error < 0)
        errand->answer->problem = strdup(response->message);
    else if (!pl_json_at(response->json, "node"))
        errand->answer->problem = strdup("what answered is not a Plimsoll agent");
    else
        errand->answer->usage = pl_json_copy(response->json);
}

static int start_errand(struct pl_kube *kube, const pl_json *agent_pod, const char *route,
                        struct errand *errand)
{
    if (!is_running(agent_pod))
        return pl_text_assign(&errand->answer->problem,
                              agent_pod ? "its agent is not running" : "it has no agent");

    PL_AUTO(pl_freep) char *path = proxy_path(agent_pod, route);
    struct pl_kube_request request = { .path = path, .timeout_ns = USAGE_TIMEOUT_NS };
    int r = pl_kube_send(kube, &request, on_usage, errand, &errand->call);
    *errand->in_flight += r == 0;
    return r;
}

static int ask_side_by_side(struct pl_kube *kube, const struct plan *plan, const char *route,
                            struct pl_answers *answers)
{
    PL_AUTO(pl_freep) struct errand *errands = calloc(answers->count + 1, sizeof(*errands));
    int in_flight = 0, r = errands ? 0 : -ENOMEM;
    size_t started = 0;

    while (r == 0 && (started < answers->count || in_flight > 0)) {
        if (started == answers->count || in_flight == MAX_IN_FLIGHT) {
            r = event_base_loop(pl_kube_base(kube), EVLOOP_ONCE) == 0 ? 0 : -EIO;
            continue;
        }
        struct errand *errand = &errands[started];
        *errand = (struct errand){ .answer = &answers->items[started++], .in_flight = &in_flight };
        r = start_errand(kube, pl_table_get(&plan->agents, errand->answer->node), route, errand);
    }
    for (size_t i = 0; i < started; i++)
        pl_kube_cancel(&errands[i].call);
    return r;
}

int pl_fleet_ask(const struct pl_agents *agents, const struct pl_question *question,
                 const char *route, struct pl_answers *answers, struct pl_error *error)
{
    PL_AUTO(plan_done) struct plan plan = { 0 };
    int r = find_agents(agents, question->node, &plan, error)
                ?: find_pods(agents->kube, question, &plan, error);
    if (r < 0)
        return r;
    r = choose_nodes(&plan, question->node, answers)
            ?: ask_side_by_side(agents->kube, &plan, route, answers);
    return r < 0 ? pl_fail(error, r, "cannot ask the agents: %m") : 0;
}

static int ticket_request_body(const char *uid, char **ret)
{
    PL_AUTO(pl_freep) char *audience = pl_text_format(PL_TICKET_AUDIENCE "%s", uid);
    if (!audience)
        return -ENOMEM;

    struct pl_json_builder json = { 0 };
    pl_json_open_object(&json, NULL);
    pl_json_open_object(&json, "spec");
    pl_json_add_integer(&json, "expirationSeconds", TICKET_SECONDS);
    pl_json_open_array(&json, "audiences");
    pl_json_add_string(&json, NULL, audience);
    return pl_json_finish_text(&json, ret);
}

static int obtain_ticket(const struct pl_agents *agents, const char *uid, char **ret_header,
                         struct pl_error *error)
{
    PL_AUTO(pl_json_freep) pl_json *answer = NULL;
    PL_AUTO(pl_freep) char *body = NULL;
    PL_AUTO(pl_freep)
    char *path = pl_kube_path("/api/v1/namespaces/%s/serviceaccounts/%s/token",
                              agents->ticket_namespace, agents->ticket_name);
    if (ticket_request_body(uid, &body) < 0)
        return pl_fail(error, -ENOMEM, "%m");

    struct pl_kube_request request = { .method = "POST", .path = path, .body = body, .retries = 2 };
    int r = pl_kube_do(agents->kube, &request, &answer, error);
    if (r < 0)
        return pl_fail(error, r, "file names need a ticket: %s", error->text);
    *ret_header =
        pl_text_format(PL_TICKET_HEADER ": %s", pl_json_string_or(answer, "status.token", ""));
    return *ret_header ? 0 : pl_fail(error, -ENOMEM, "%m");
}

int pl_fleet_ask_with_ticket(const struct pl_agents *agents, const char *node, const char *uid,
                             const char *route, int64_t timeout_ns, pl_json **ret,
                             struct pl_error *error)
{
    PL_AUTO(plan_done) struct plan plan = { 0 };
    PL_AUTO(pl_freep) char *header = NULL;
    int r = find_agents(agents, node, &plan, error) ?: obtain_ticket(agents, uid, &header, error);
    if (r < 0)
        return r;

    PL_AUTO(pl_freep) char *path = proxy_path(pl_table_get(&plan.agents, node), route);
    struct pl_kube_request request = {
        .path = path, .header = header, .timeout_ns = timeout_ns, .retries = 1
    };
    return pl_kube_do(agents->kube, &request, ret, error);
}
