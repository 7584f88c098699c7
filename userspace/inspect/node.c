#include "inspect/node.h"

#include "api/access.h"
#include "base/clock.h"
#include "base/text.h"
#include "inspect/fleet.h"
#include "inspect/local.h"
#include "report/report.h"

#define FILES_ROUTE "/v1/node-files"
#define FILES_TIMEOUT_NS (20 * PL_SECOND)

static void note(struct pl_json_builder *notes, const char *what, const char *why)
{
    struct pl_error text;
    pl_error_set(&text, 0, "%s: %s", what, why);
    pl_json_add_string(notes, NULL, text.text);
}

static int ask_for_files(const struct pl_agents *agents, const char *node, pl_json **ret,
                         struct pl_error *error)
{
    if (!agents->kube)
        return pl_local_get(FILES_ROUTE, FILES_TIMEOUT_NS, ret, error);
    PL_AUTO(pl_freep) char *subject = pl_text_format(PL_TICKET_NODE_PREFIX "%s", node);
    return subject ? pl_fleet_ask_with_ticket(agents, node, subject, FILES_ROUTE, FILES_TIMEOUT_NS,
                                              ret, error)
                   : pl_fail(error, -ENOMEM, "%m");
}

static int read_report(const struct pl_agents *agents, const char *node, pl_json **ret,
                       struct pl_error *error)
{
    PL_AUTO(pl_freep) char *path = pl_kube_path(PL_REPORTS_PATH "/%s", node);
    int r = agents->kube ? pl_kube_get(agents->kube, path, ret, error) : 0;
    return r == -ENOENT ? 0 : r;
}

int pl_node_explanation_gather(const struct pl_agents *agents, const char *node, bool with_files,
                               pl_json **ret, struct pl_error *error)
{
    PL_AUTO(pl_json_freep) pl_json *usage = NULL;
    PL_AUTO(pl_json_freep) pl_json *files = NULL;
    PL_AUTO(pl_json_freep) pl_json *report = NULL;
    int r = pl_agents_usage(agents, &(struct pl_question){ .node = node }, &usage, error);
    if (r < 0)
        return r;
    const pl_json *figures = pl_json_first(pl_json_at(usage, "nodes"));
    const char *problem = pl_json_string(pl_json_first(pl_json_at(usage, "problems")), "message");
    if (!pl_json_is_object(figures))
        return pl_fail(error, -ENOENT, "node %s: %s", node, problem ?: "no agent answered");

    struct pl_json_builder json = { 0 };
    struct pl_error cause;
    pl_json_open_object(&json, NULL);
    PL_JSON_FOREACH (member, figures)
        if (!pl_text_equal(pl_json_key(member), "growers"))
            pl_json_add_copy(&json, pl_json_key(member), member);

    pl_json_open_array(&json, "notes");
    if (problem)
        note(&json, "Its agent is not ready", problem);
    if (pl_json_at(figures, "imagesProblem"))
        note(&json, "Images and finished pods are in the rest",
             pl_json_string_or(figures, "imagesProblem", ""));
    if (pl_json_at(figures, "growersProblem"))
        note(&json, "Growth outside pods' own storage is not named",
             pl_json_string_or(figures, "growersProblem", ""));
    if (with_files && ask_for_files(agents, node, &files, &cause) < 0)
        note(&json, "Its files were not listed", cause.text);
    if (read_report(agents, node, &report, &cause) < 0)
        note(&json, "Its eviction records were not read", cause.text);
    pl_json_close(&json);

    pl_json_add_copy(&json, "growers", pl_json_at(files ?: figures, "growers"));
    pl_json_add_copy(&json, "deletedFiles", pl_json_at(files, "deletedFiles"));
    pl_json_add_copy(&json, "pods", pl_json_at(usage, "pods"));
    pl_json_add_copy(&json, "evictions",
                     pl_json_at(report, "status.evictions") ?: pl_json_at(usage, "evictions"));
    r = pl_json_finish(&json, ret);
    return r < 0 ? pl_fail(error, r, "%m") : 0;
}
