#include "base/text.h"
#include "inspect/explanation.h"
#include "inspect/recorded.h"
#include "inspect/rows.h"
#include "report/report.h"

struct search {
    const struct pl_agents *agents;
    struct pl_evidence *evidence;
    struct pl_json_builder notes;
    bool has_read_histories;
};

static void note(struct search *search, const char *what, const char *why)
{
    struct pl_error text;
    pl_error_set(&text, 0, "%s: %s", what, why);
    pl_json_add_string(&search->notes, NULL, text.text);
}

static int read_pod(struct search *search, struct pl_error *error)
{
    struct pl_evidence *evidence = search->evidence;
    PL_AUTO(pl_freep)
    char *path = pl_kube_path("/api/v1/namespaces/%s/pods/%s", evidence->namespace, evidence->name);
    int r = pl_kube_get(search->agents->kube, path, &evidence->pod, error);
    return r == -ENOENT ? 0 : r;
}

static void read_events(struct search *search)
{
    struct pl_evidence *evidence = search->evidence;
    struct pl_error error;
    PL_AUTO(pl_freep)
    char *path =
        pl_kube_path("/api/v1/namespaces/%s/events?fieldSelector=%s%s", evidence->namespace,
                     "involvedObject.kind=Pod,involvedObject.name=", evidence->name);
    if (pl_kube_list(search->agents->kube, path, &evidence->events, &error) < 0)
        note(search, "Events were not read", error.text);
}

/* They stand in for the reports, which show every namespace, and outlast them. */
static void read_histories(struct search *search)
{
    struct pl_evidence *evidence = search->evidence;
    struct pl_error error;
    search->has_read_histories =
        pl_recorded_pod(search->agents->kube, evidence->namespace, evidence->name,
                        pl_json_string(evidence->pod, "metadata.uid"), &evidence->history,
                        &error) == 0;
}

/* Reports outlast Events. With the pod gone, any node's may hold its record. */
static void read_reports(struct search *search)
{
    struct pl_evidence *evidence = search->evidence;
    const char *node = pl_json_string(evidence->pod, "spec.nodeName");
    struct pl_error error;
    if (evidence->pod && !node)
        return;

    PL_AUTO(pl_freep)
    char *path = pl_kube_path(PL_REPORTS_PATH "?fieldSelector=%s%s", node ? "metadata.name=" : "",
                              node ?: "");
    int r = pl_kube_list(search->agents->kube, path, &evidence->reports, &error);
    if (r < 0 && !(r == -EACCES && search->has_read_histories))
        note(search, "The nodes' eviction records were not read", error.text);
}

static int read_usage(struct search *search, struct pl_error *error)
{
    struct pl_evidence *evidence = search->evidence;
    struct pl_question question = { .namespace = evidence->namespace,
                                    .pod = evidence->name,
                                    .node = pl_json_string(evidence->pod, "spec.nodeName") };
    int r = pl_agents_usage(search->agents, &question, &evidence->usage, error);

    PL_JSON_FOREACH (problem, pl_json_at(evidence->usage, "problems"))
        note(search, "Its node gave no figures", pl_json_string_or(problem, "message", ""));
    return r;
}

static int read_cluster(struct search *search, struct pl_error *error)
{
    int r = read_pod(search, error);
    if (r < 0)
        return r;
    read_events(search);
    read_histories(search);
    read_reports(search);
    if (pl_json_at(search->evidence->pod, "spec.nodeName") && read_usage(search, error) < 0)
        note(search, "Its node gave no figures", error->text);
    return 0;
}

static int read_node(struct search *search, struct pl_error *error)
{
    int r = read_usage(search, error);
    const pl_json *pods = pl_json_at(search->evidence->usage, "pods");
    const char *first = pl_json_string(pl_json_first(pods), "namespace");

    PL_JSON_FOREACH (pod, pods)
        if (!pl_text_equal(first, pl_json_string(pod, "namespace")))
            return pl_fail(error, -EINVAL, "several namespaces have a pod %s here: choose with -n",
                           search->evidence->name);
    return r;
}

const pl_json *pl_evidence_usage(const struct pl_evidence *evidence)
{
    const char *uid = pl_json_string(evidence->pod, "metadata.uid");
    const pl_json *found = NULL;

    /* An agent lists the newest last. */
    PL_JSON_FOREACH (pod, pl_json_at(evidence->usage, "pods"))
        if (!uid || pl_json_string_is(pod, "uid", uid))
            found = pod;
    return found;
}

static void read_files(struct search *search)
{
    const pl_json *pod = pl_evidence_usage(search->evidence);
    PL_AUTO(pl_json_discard) struct pl_json_builder files = { 0 };
    struct pl_error error = { "out of memory" };

    pl_json_open_array(&files, NULL);
    if (pod && !pl_is_finished(pod) &&
        (pl_agents_files(search->agents, pod, &files, &error) < 0 ||
         pl_json_finish(&files, &search->evidence->files) < 0))
        note(search, "Its files were not listed", error.text);
}

int pl_evidence_gather(const struct pl_agents *agents, bool with_files,
                       struct pl_evidence *evidence, struct pl_error *error)
{
    struct search search = { .agents = agents, .evidence = evidence };

    evidence->from_node = !agents->kube;
    pl_json_open_array(&search.notes, NULL);
    int r = agents->kube ? read_cluster(&search, error) : read_node(&search, error);
    if (r == 0 && with_files && !pl_json_at(evidence->usage, "recorded"))
        read_files(&search);
    if (pl_json_finish(&search.notes, &evidence->notes) < 0)
        return pl_fail(error, -ENOMEM, "%m");
    return r;
}

void pl_evidence_done(struct pl_evidence *evidence)
{
    pl_json_free(evidence->pod);
    pl_json_free(evidence->events);
    pl_json_free(evidence->reports);
    pl_json_free(evidence->usage);
    pl_json_free(evidence->history);
    pl_json_free(evidence->files);
    pl_json_free(evidence->notes);
}
