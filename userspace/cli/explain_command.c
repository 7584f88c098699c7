#include "base/array.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/flags.h"
#include "cli/stuck_claims.h"
#include "inspect/advice.h"
#include "inspect/explanation.h"
#include "inspect/explanation_print.h"
#include "inspect/node.h"

struct options {
    struct pl_agents_choice agents;
    const char *namespace;
    const char *pod;
    const char *node;
    bool files;
    struct pl_workload_name workload;
    int as_json;
};

/* As kubectl takes it: "node/NAME" or "node NAME". */
static const char *node_named_by(int argc, char **argv)
{
    if (argc == 3 && (pl_text_equal(argv[1], "node") || pl_text_equal(argv[1], "nodes")))
        return argv[2];
    return argc == 2 ? pl_text_after(argv[1], "node/") ?: pl_text_after(argv[1], "nodes/") : NULL;
}

static int parse_flags(struct options *options, int argc, char **argv)
{
    static const char *const outputs[] = { "text", "json", NULL };
    static const struct pl_usage_text usage = {
        .synopsis = "explain POD | KIND/NAME | node/NAME [FLAGS]",
        .description = "Shows a pod's disk limits, how they were worked out and what it holds; or "
                       "why it was\nevicted, even after it is gone. For a node, shows what holds "
                       "its disks and who makes them\ngrow.",
        .examples =
            "plimsoll explain -n ci build-7\n"
            "plimsoll explain -n shop deploy/web    # a workload's peaks, pods and evictions\n"
            "plimsoll explain node/worker-3\n"
            "plimsoll explain build-7 -o json | jq '.evictions[0].largestFiles'\n",
    };
    // clang-format off
    const struct pl_flag flags[] = {
        { "namespace", 'n', "NAME", "The pod's namespace (default: the context's)",
          .text = &options->namespace },
        { "files", 0, NULL, "List a running pod's largest files; --files=false spares that walk",
          .boolean = &options->files },
        { "output", 'o', NULL, "The format", .choice = &options->as_json, .choices = outputs },
        PL_AGENTS_FLAGS(&options->agents),
    };
    // clang-format on
    int status = pl_flags_parse(&usage, flags, PL_COUNT(flags), &argc, argv);
    if (status != PL_FLAGS_PARSED)
        return status;
    options->node = node_named_by(argc, argv);
    if (options->node)
        return *options->node ? PL_FLAGS_PARSED : pl_usage_error("a node's name cannot be empty");
    if (pl_names_a_workload(argv + 1)) {
        pl_workload_name_parse(argv[1], argv[2], &options->workload, NULL);
        return PL_FLAGS_PARSED;
    }
    bool names_its_kind =
        argc == 3 && (pl_text_equal(argv[1], "pod") || pl_text_equal(argv[1], "pods"));
    if (argc != 2 && !names_its_kind)
        return pl_usage_error("name one pod, as in `plimsoll explain -n ci build-7`");

    struct pl_error error;
    options->pod = pl_text_after(argv[argc - 1], "pod/") ?: argv[argc - 1];
    if (pl_check_pod_name(options->pod, &error) < 0)
        return pl_usage_error("%s", error.text);
    return PL_FLAGS_PARSED;
}

static int explain_workload(const struct pl_agents *agents, const struct options *options)
{
    const char *namespace = pl_agents_namespace(agents, options->namespace);
    PL_AUTO(pl_histories_done) struct pl_histories histories = { 0 };
    struct pl_terminal terminal = pl_terminal_stdout();
    struct pl_error error;

    if (!agents->kube)
        return pl_usage_error("only the cluster knows a workload's history: give a kubeconfig");
    int r = pl_histories_read(agents->kube, namespace, &options->workload, &histories, &error);
    pl_histories_read_limit_ranges(agents->kube, namespace, &histories);
    if (r < 0)
        pl_error_errno(0, "%s", error.text);
    else if (histories.count > 0)
        pl_advice_explain(&terminal, histories.items[0], options->as_json,
                          (struct pl_advice_style){ .min_history_ns = PL_DEFAULT_MIN_HISTORY_NS,
                                                    .now_ns = pl_realtime_ns() });
    else if (histories.damaged_count > 0)
        pl_warn("%s", histories.damaged[0].message);
    else
        pl_warn_of_no_history(namespace, &options->workload);
    return pl_terminal_finish(&terminal, histories.count > 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}

static void report_no_trace(const struct pl_evidence *evidence)
{
    PL_JSON_FOREACH (note, evidence->notes)
        pl_warn("%s", pl_json_string_or(note, "", ""));
    pl_warn("no pod %s%s%s, and no record of its eviction", evidence->name,
            evidence->namespace ? " in namespace " : " on this node", evidence->namespace ?: "");
}

static int print_json(struct pl_terminal *terminal, const pl_json *explanation,
                      const struct pl_fit_stuck_claims *stuck)
{
    PL_AUTO(pl_json_freep) pl_json *whole = NULL;
    struct pl_json_builder json = { 0 };
    pl_json_open_object(&json, NULL);
    PL_JSON_FOREACH (member, explanation)
        pl_json_add_copy(&json, pl_json_key(member), member);
    pl_fit_add_stuck_claims(&json, stuck);
    int r = pl_json_finish(&json, &whole);
    if (r == 0)
        pl_say_json(terminal, whole);
    return r;
}

static int print(struct pl_terminal *terminal, const pl_json *explanation, struct pl_kube *kube,
                 bool as_json)
{
    PL_AUTO(pl_fit_stuck_claims_done) struct pl_fit_stuck_claims stuck = { 0 };
    struct pl_error error;
    if (kube && pl_json_string_is(explanation, "phase", "Pending") &&
        pl_read_stuck_claims_of(kube, pl_json_string_or(explanation, "namespace", ""),
                                pl_json_string_or(explanation, "name", ""), &stuck, &error) < 0)
        pl_warn("not looking for claims that hold the pod back: %s", error.text);
    if (as_json)
        return print_json(terminal, explanation, &stuck);
    pl_explanation_print(terminal, explanation, pl_realtime_ns());
    if (stuck.count > 0)
        putchar('\n');
    return pl_print_stuck_claims(&stuck);
}

static int explain_node(const struct pl_agents *agents, const struct options *options)
{
    PL_AUTO(pl_json_freep) pl_json *explanation = NULL;
    struct pl_terminal terminal = pl_terminal_stdout();
    struct pl_error error;

    if (pl_node_explanation_gather(agents, options->node, options->files, &explanation, &error) <
        0) {
        pl_error_errno(0, "%s", error.text);
        return EXIT_FAILURE;
    }
    if (options->as_json)
        pl_say_json(&terminal, explanation);
    else
        pl_node_explanation_print(&terminal, explanation, pl_realtime_ns());
    return pl_terminal_finish(&terminal, EXIT_SUCCESS);
}

static int explain_main(int argc, char **argv)
{
    struct options options = { .files = true };
    int status = parse_flags(&options, argc, argv);
    if (status != PL_FLAGS_PARSED)
        return status;

    PL_AUTO(pl_agents_done) struct pl_agents agents = { 0 };
    struct pl_error error;
    if (pl_agents_open(&options.agents, &agents, &error) < 0)
        return pl_usage_error("%s", error.text);
    if (options.node)
        return explain_node(&agents, &options);

    if (options.workload.name)
        return explain_workload(&agents, &options);

    PL_AUTO(pl_evidence_done)
    struct pl_evidence evidence = { .namespace = pl_agents_namespace(&agents, options.namespace),
                                    .name = options.pod };
    if (pl_evidence_gather(&agents, options.files, &evidence, &error) < 0) {
        pl_error_errno(0, "%s", error.text);
        return EXIT_FAILURE;
    }

    PL_AUTO(pl_json_freep) pl_json *explanation = NULL;
    struct pl_terminal terminal = pl_terminal_stdout();
    int r = pl_explanation_compile(&evidence, &explanation)
                ?: print(&terminal, explanation, agents.kube, options.as_json);
    if (r == -ENOENT)
        report_no_trace(&evidence);
    else if (r < 0)
        pl_error_errno(r, "cannot explain pod %s", options.pod);
    return pl_terminal_finish(&terminal, r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

PL_COMMAND("explain", explain_main, "Show a pod's limits, or why it was evicted");
