#include "base/table.h"
#include "doctor/gaps.h"
#include "inspect/rows.h"
#include "report/report.h"

#define NODE_DOCTOR "run `plimsoll doctor` on that node, or in its agent's pod"

static void check_problems(struct pl_checkup *checkup, const pl_json *usage)
{
    static const struct pl_advice silent = {
        PL_GRADE_FAILURE,
        "`top` misses that node and, unless only the path to it is closed, so does enforcement",
        "read its agent's log; the API server must be able to reach the agent's port"
    };
    const pl_json *problems = pl_json_at(usage, "problems");

    PL_JSON_FOREACH (problem, problems)
        pl_checkup_note(checkup, "agents", &silent, "node %s: %s",
                        pl_json_string_or(problem, "node", ""),
                        pl_json_string_or(problem, "message", ""));
    if (!pl_json_first(problems))
        pl_checkup_note(checkup, "agents", NULL, "all are ready; nodes: %zu, pods measured: %zu",
                        pl_json_count(pl_json_at(usage, "nodes")),
                        pl_json_count(pl_json_at(usage, "pods")));
}

/* False if it was there already. */
static bool mark(struct pl_table *seen, const char *node)
{
    return !pl_table_get(seen, node) && pl_table_add(seen, node, seen);
}

static void check_coverage(struct pl_checkup *checkup, struct pl_kube *kube, const pl_json *usage)
{
    static const struct pl_advice uncovered = {
        PL_GRADE_WARNING, "its pods are left to the kubelet, and it has no report",
        "widen the chart's agent.nodeSelector and agent.tolerations"
    };
    static const struct pl_advice unlisted = { PL_GRADE_WARNING,
                                               "a node without an agent goes unnoticed",
                                               "run this as someone who may list nodes" };
    PL_AUTO(pl_json_freep) pl_json *nodes = NULL;
    struct pl_table seen = { 0 };
    struct pl_error error;

    if (pl_kube_list(kube, "/api/v1/nodes", &nodes, &error) < 0)
        pl_checkup_note(checkup, "nodes", &unlisted, "%s", error.text);
    PL_JSON_FOREACH (node, pl_json_at(usage, "nodes"))
        mark(&seen, pl_json_string_or(node, "name", ""));
    PL_JSON_FOREACH (problem, pl_json_at(usage, "problems"))
        mark(&seen, pl_json_string_or(problem, "node", ""));
    PL_JSON_FOREACH (node, nodes) {
        const char *name = pl_json_string_or(node, "metadata.name", "");
        if (mark(&seen, name))
            pl_checkup_note(checkup, "nodes", &uncovered, "node %s has no agent", name);
    }
    pl_table_clear(&seen, NULL);
}

static void check_modes(struct pl_checkup *checkup, const pl_json *usage)
{
    static const struct pl_advice off = {
        PL_GRADE_WARNING, "as with its kubelet, no limit is enforced there",
        "turn on the kubelet's localStorageCapacityIsolation, or set agent.enforceWithoutIsolation"
    };
    int enforcing = 0, observing = 0;

    PL_JSON_FOREACH (node, pl_json_at(usage, "nodes")) {
        enforcing += pl_json_string_is(node, "mode", "enforce");
        observing += pl_json_string_is(node, "mode", "observe");
        if (pl_json_string_is(node, "mode", "off"))
            pl_checkup_note(checkup, "modes", &off, "node %s has no storage isolation",
                            pl_json_string_or(node, "name", ""));
    }
    pl_checkup_note(checkup, "modes", NULL, "nodes that enforce: %d, that observe: %d", enforcing,
                    observing);
}

/* One example for each node is enough to act on. */
static void check_meters(struct pl_checkup *checkup, const pl_json *usage)
{
    static const struct pl_advice walked = {
        PL_GRADE_WARNING, "a writer there is stopped after a delay, and not at the limit",
        NODE_DOCTOR
    };
    struct pl_table seen = { 0 };
    int probed = 0;

    PL_JSON_FOREACH (pod, pl_json_at(usage, "pods")) {
        const char *node = pl_json_string_or(pod, "node", "");
        PL_JSON_FOREACH (scope, pl_json_at(pod, "scopes")) {
            const char *why = pl_json_string(scope, "whyWalked");
            probed += !why && !pl_is_finished(pod);
            if (why && !pl_json_string_is(scope, "kind", "memoryEmptyDir") && mark(&seen, node))
                pl_checkup_note(checkup, "meters", &walked, "node %s walks the %s of pod %s/%s: %s",
                                node, pl_json_string_or(scope, "kind", ""),
                                pl_json_string_or(pod, "namespace", ""),
                                pl_json_string_or(pod, "name", ""), why);
        }
    }
    if (pl_table_count(&seen) == 0)
        pl_checkup_note(checkup, "meters", NULL, "probes count all %d scopes on disk", probed);
    pl_table_clear(&seen, NULL);
}

static void check_gaps(struct pl_checkup *checkup, const pl_json *usage)
{
    bool any = false;

    PL_JSON_FOREACH (node, pl_json_at(usage, "nodes"))
        any |= pl_checkup_gaps(checkup, node) > 0;
    if (!any)
        pl_checkup_note(checkup, "gaps", NULL, "no agent reports any");
}

static void check_reports(struct pl_checkup *checkup, struct pl_kube *kube)
{
    static const struct pl_advice unread = {
        PL_GRADE_WARNING,
        "`fit` sees no real disk, and `explain` forgets evictions with their Events",
        "install the chart's CRD, and the right to list nodestoragereports"
    };
    struct pl_error error;
    if (pl_kube_get(kube, PL_REPORTS_PATH "?limit=1", NULL, &error) < 0)
        pl_checkup_note(checkup, "reports", &unread, "%s", error.text);
    else
        pl_checkup_note(checkup, "reports", NULL, "NodeStorageReports can be read");
}

static void check_file_access(struct pl_checkup *checkup, const struct pl_agents *agents,
                              const pl_json *usage)
{
    static const struct pl_advice refused = { PL_GRADE_WARNING,
                                              "`top --files` and `explain` show no file names",
                                              "have the Role plimsoll-file-reader bound to you" };
    PL_AUTO(pl_json_discard) struct pl_json_builder files = { 0 };
    const pl_json *smallest = NULL;
    struct pl_error error;

    PL_JSON_FOREACH (pod, pl_json_at(usage, "pods"))
        if (!pl_is_finished(pod) && pl_json_integer_or(pod, "inodes", 0) <
                                        pl_json_integer_or(smallest, "inodes", INT64_MAX))
            smallest = pod;
    if (!smallest)
        return;
    pl_json_open_array(&files, NULL);
    if (pl_agents_files(agents, smallest, &files, &error) < 0)
        pl_checkup_note(checkup, "file names", &refused, "%s", error.text);
    else
        pl_checkup_note(checkup, "file names", NULL, "an agent accepted your ticket");
}

void pl_checkup_cluster(struct pl_checkup *checkup, const struct pl_agents *agents)
{
    static const struct pl_advice unreachable = {
        PL_GRADE_FAILURE, "nothing more can be checked",
        "see that Plimsoll is installed, and that the Role plimsoll-usage-reader is bound to you"
    };
    PL_AUTO(pl_json_freep) pl_json *usage = NULL;
    struct pl_error error;

    if (pl_agents_usage(agents, &(struct pl_question){ 0 }, &usage, &error) < 0) {
        pl_checkup_note(checkup, "agents", &unreachable, "%s", error.text);
        return;
    }
    check_problems(checkup, usage);
    check_modes(checkup, usage);
    check_meters(checkup, usage);
    check_gaps(checkup, usage);
    if (!agents->kube)
        return;
    check_coverage(checkup, agents->kube, usage);
    check_reports(checkup, agents->kube);
    check_file_access(checkup, agents, usage);
    pl_checkup_scheduling(checkup, agents);
}
