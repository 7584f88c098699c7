#include "inspect/agents.h"

#include <inttypes.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"
#include "inspect/fleet.h"
#include "inspect/label_query.h"
#include "inspect/local.h"
#include "inspect/recorded.h"
#include "inspect/terminal.h"
#include "kube/selector.h"

#define LOCAL_TIMEOUT_NS (10 * PL_SECOND)
#define SURVEY_TIMEOUT_NS (5 * PL_MINUTE)

static bool names_a_cluster(const struct pl_kube_choice *choice)
{
    PL_AUTO(pl_freep) char *usual = pl_text_format("%s/.kube/config", getenv("HOME") ?: "");
    return choice->kubeconfig || choice->context || *(getenv("KUBECONFIG") ?: "") ||
           (usual && access(usual, F_OK) == 0);
}

static int choose_ticket_account(const char *account, struct pl_agents *agents,
                                 struct pl_error *error)
{
    const char *slash = account ? strchr(account, '/') : NULL;
    if (account && (!slash || slash == account || !slash[1]))
        return pl_fail(error, -EINVAL, "--ticket-account: write \"%s\" as NAMESPACE/NAME", account);

    agents->ticket_namespace =
        account ? strndup(account, (size_t)(slash - account)) : strdup(agents->namespace);
    agents->ticket_name = account ? slash + 1 : "plimsoll-viewer";
    return agents->ticket_namespace ? 0 : pl_fail(error, -ENOMEM, "%m");
}

int pl_agents_open(const struct pl_agents_choice *choice, struct pl_agents *ret,
                   struct pl_error *error)
{
    PL_AUTO(pl_agents_done)
    struct pl_agents agents = { .namespace = choice->namespace ?: "plimsoll" };
    if (choice->local && (choice->kube.kubeconfig || choice->kube.context))
        return pl_fail(error, -EINVAL, "--local goes with neither --kubeconfig nor --context");

    int r = choose_ticket_account(choice->ticket_account, &agents, error);
    if (r == 0 && choice->local)
        r = pl_local_check(error);
    else if (r == 0 && (names_a_cluster(&choice->kube) || pl_local_check(NULL) < 0))
        r = pl_kube_open(NULL, &choice->kube, &agents.kube, error);
    if (r < 0)
        return r;
    *ret = agents;
    agents = (struct pl_agents){ 0 };
    return 0;
}

void pl_agents_done(struct pl_agents *agents)
{
    pl_kube_free(agents->kube);
    free(agents->ticket_namespace);
}

const char *pl_agents_namespace(const struct pl_agents *agents, const char *given)
{
    if (given && *given)
        return given;
    return agents->kube ? pl_kube_namespace(agents->kube) : NULL;
}

int pl_check_pod_name(const char *name, struct pl_error *error)
{
    if (*name && !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-.")])
        return 0;
    return pl_fail(error, -EINVAL, "\"%s\" is not a pod's name%s", name,
                   strchr(name, '/')
                       ? ": its namespace goes after -n, and a custom kind has a capital"
                   : strchr(name, '=') ? ": labels go after -l"
                                       : "");
}

static int select_by_label(const char *query, const pl_json *pods, struct pl_answers *answers,
                           struct pl_error *error)
{
    PL_AUTO(pl_json_freep) pl_json *selector = NULL;
    int r = pl_label_query_parse(query, &selector, error);
    if (r < 0)
        return r;

    answers->selective = true;
    PL_JSON_FOREACH (pod, pods)
        if (pl_selector_matches(selector, pl_json_at(pod, "labels")) &&
            !pl_table_add(&answers->selected, pl_json_string_or(pod, "uid", ""), answers))
            return pl_fail(error, -ENOMEM, "%m");
    return 0;
}

static int ask_locally(const struct pl_question *question, const char *route,
                       struct pl_answers *answers, struct pl_error *error)
{
    if (question->workload.name)
        return pl_fail(error, -EINVAL,
                       "only the cluster knows a workload's pods: give a kubeconfig");
    struct pl_answer *answer = PL_APPEND(answers->items, answers->count);
    int r = answer ? pl_local_get(route, LOCAL_TIMEOUT_NS, &answer->usage, error)
                   : pl_fail(error, -ENOMEM, "%m");
    if (r < 0)
        return r;

    const char *node = pl_json_string_or(answer->usage, "node.name", "");
    if (question->node && !pl_text_equal(question->node, node))
        return pl_fail(error, -ENOENT, "this node is %s, not %s", node, question->node);
    return select_by_label(question->selector ?: "", pl_json_at(answer->usage, "pods"), answers,
                           error);
}

static void add_problems(struct pl_json_builder *json, const struct pl_answers *answers)
{
    pl_json_open_array(json, "problems");
    for (size_t i = 0; i < answers->count; i++) {
        const struct pl_answer *answer = &answers->items[i];
        const char *message = answer->usage ? pl_json_string(answer->usage, "node.notReady")
                                            : answer->problem ?: strerror(ENOMEM);
        if (!message)
            continue;
        pl_json_open_object(json, NULL);
        pl_json_add_string(json, "node",
                           pl_json_string_or(answer->usage, "node.name", answer->node));
        pl_json_add_string(json, "message", message);
        pl_json_close(json);
    }
    pl_json_close(json);
}

static int merge(const struct pl_answers *answers, pl_json **ret)
{
    struct pl_json_builder json = { 0 };

    pl_json_open_object(&json, NULL);
    pl_json_open_array(&json, "nodes");
    for (size_t i = 0; i < answers->count; i++)
        pl_json_add_copy(&json, NULL, pl_json_at(answers->items[i].usage, "node"));
    pl_json_close(&json);

    pl_json_open_array(&json, "pods");
    for (size_t i = 0; i < answers->count; i++)
        PL_JSON_FOREACH (pod, pl_json_at(answers->items[i].usage, "pods"))
            if (!answers->selective || pl_table_get(&answers->selected, pl_json_string(pod, "uid")))
                pl_json_add_copy(&json, NULL, pod);
    pl_json_close(&json);

    add_problems(&json, answers);
    if (answers->count == 1)
        pl_json_add_copy(&json, "evictions", pl_json_at(answers->items[0].usage, "evictions"));
    return pl_json_finish(&json, ret);
}

static char *usage_route(const struct pl_question *question)
{
    if (question->namespace && question->pod)
        return pl_kube_path("/v1/usage?namespace=%s&pod=%s", question->namespace, question->pod);
    if (question->namespace)
        return pl_kube_path("/v1/usage?namespace=%s", question->namespace);
    return question->pod ? pl_kube_path("/v1/usage?pod=%s", question->pod) : strdup("/v1/usage");
}

int pl_agents_usage(const struct pl_agents *agents, const struct pl_question *question,
                    pl_json **ret, struct pl_error *error)
{
    PL_AUTO(pl_answers_done) struct pl_answers answers = { 0 };
    PL_AUTO(pl_freep) char *route = usage_route(question);

    int r = !agents->kube ? ask_locally(question, route, &answers, error)
                          : pl_fleet_ask(agents, question, route, &answers, error);
    struct pl_error ignored;
    if (r == -EACCES && agents->kube && question->namespace &&
        pl_recorded_usage(agents->kube, question, ret, &ignored) == 0)
        return 0;
    if (r < 0)
        return r;
    r = merge(&answers, ret);
    return r < 0 ? pl_fail(error, r, "%m") : 0;
}

int pl_agents_files(const struct pl_agents *agents, const pl_json *pod,
                    struct pl_json_builder *files, struct pl_error *error)
{
    const char *uid = pl_json_string_or(pod, "uid", ""), *node = pl_json_string_or(pod, "node", "");
    PL_AUTO(pl_freep) char *route = pl_kube_path("/v1/files?uid=%s", uid);
    PL_AUTO(pl_json_freep) pl_json *answer = NULL;

    pl_progress("Searching the %" PRId64 " files and directories of %s...",
                pl_json_integer_or(pod, "inodes", 0), pl_json_string_or(pod, "name", ""));
    int r = !agents->kube ? pl_local_get(route, SURVEY_TIMEOUT_NS, &answer, error)
                          : pl_fleet_ask_with_ticket(agents, node, uid, route, SURVEY_TIMEOUT_NS,
                                                     &answer, error);
    pl_progress("%s", "");

    PL_JSON_FOREACH (file, pl_json_at(answer, "files")) {
        pl_json_open_object(files, NULL);
        pl_json_add_copy(files, "namespace", pl_json_at(pod, "namespace"));
        pl_json_add_copy(files, "pod", pl_json_at(pod, "name"));
        pl_json_add_string(files, "node", node);
        PL_JSON_FOREACH (member, pl_json_is_object(file) ? file : NULL)
            pl_json_add_copy(files, pl_json_key(member), member);
        pl_json_close(files);
    }
    return r;
}
