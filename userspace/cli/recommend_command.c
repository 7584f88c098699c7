#include "base/array.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/flags.h"
#include "inspect/advice.h"

enum output {
    OUTPUT_TABLE,
    OUTPUT_WIDE,
    OUTPUT_JSON,
    OUTPUT_PATCH,
};

struct options {
    struct pl_kube_choice kube;
    const char *namespace;
    bool all_namespaces;
    struct pl_workload_name workload;
    int64_t min_history_ns;
    int output;
};

static int parse_flags(struct options *options, int argc, char **argv)
{
    static const char *const outputs[] = { "table", "wide", "json", "patch", NULL };
    static const struct pl_usage_text usage = {
        .synopsis = "recommend [KIND/NAME] [FLAGS]",
        .description =
            "Shows which ephemeral-storage request and limit each workload needs, by the peaks of "
            "its\n"
            "pods, and which would be evicted under the limits that they have. A figure after >= "
            "is\n"
            "only \"at least\": it is still growing, or was cut short. It changes nothing.",
        .examples =
            "plimsoll recommend -A                  # who would be evicted, and who has no limit\n"
            "plimsoll recommend -n shop -o wide     # for each container and emptyDir\n"
            "plimsoll recommend deploy/web -o patch >patch.yaml\n"
            "kubectl patch deploy/web --patch-file patch.yaml\n",
    };
    // clang-format off
    const struct pl_flag flags[] = {
        { "namespace", 'n', "NAME", "The workloads' namespace (default: the context's)", .text = &options->namespace },
        { "all-namespaces", 'A', NULL, "Workloads of every namespace", .boolean = &options->all_namespaces },
        { "output", 'o', NULL, "The format", .choice = &options->output, .choices = outputs },
        { "min-history", 0, "DURATION", "Evidence enough, unless three pods or a Job have completed (default: 1h)",
          .duration_ns = &options->min_history_ns },
        PL_KUBE_FLAGS(&options->kube),
    };
    // clang-format on
    struct pl_error error;
    int status = pl_flags_parse(&usage, flags, PL_COUNT(flags), &argc, argv);
    if (status != PL_FLAGS_PARSED || argc == 1)
        return status;
    if (argc > 3)
        return pl_usage_error("unexpected argument \"%s\": name one workload, or none", argv[3]);
    if (pl_workload_name_parse(argv[1], argv[2], &options->workload, &error) < 0)
        return pl_usage_error("%s", error.text);
    return PL_FLAGS_PARSED;
}

static void print_json(struct pl_terminal *terminal, const struct pl_histories *histories,
                       int64_t min_history_ns)
{
    PL_AUTO(pl_json_freep) pl_json *document = NULL;
    struct pl_json_builder json = { 0 };

    pl_json_open_object(&json, NULL);
    pl_json_open_array(&json, "workloads");
    for (size_t i = 0; i < histories->count; i++) {
        pl_json_open_object(&json, NULL);
        pl_advice_add_json(&json, histories->items[i], min_history_ns);
        pl_json_close(&json);
    }
    pl_json_close(&json);
    pl_json_open_array(&json, "problems");
    for (size_t i = 0; i < histories->damaged_count; i++) {
        pl_json_open_object(&json, NULL);
        pl_json_add_string(&json, "namespace", histories->damaged[i].namespace);
        pl_json_add_string(&json, "name", histories->damaged[i].name);
        pl_json_add_string(&json, "message", histories->damaged[i].message);
        pl_json_close(&json);
    }
    pl_json_finish(&json, &document);
    pl_say_json(terminal, document);
}

/* Returns whether the answer is all that was asked for. */
static bool report_gaps(const struct options *options, const struct pl_histories *histories)
{
    const char *namespace = options->namespace;

    for (size_t i = 0; i < histories->damaged_count; i++)
        pl_warn("%s", histories->damaged[i].message);
    if (histories->count > 0 || histories->damaged_count > 0)
        return histories->damaged_count == 0;
    if (options->workload.name)
        pl_warn_of_no_history(namespace, &options->workload);
    else
        pl_info("no workload has a history yet%s%s: %s", namespace ? " in namespace " : "",
                namespace ?: "",
                namespace ? "-A shows every namespace"
                          : "`plimsoll doctor --cluster` checks the controller");
    return !options->workload.name;
}

static int recommend_main(int argc, char **argv)
{
    struct options options = { .min_history_ns = PL_DEFAULT_MIN_HISTORY_NS };
    int status = parse_flags(&options, argc, argv);
    if (status != PL_FLAGS_PARSED)
        return status;

    PL_AUTO(pl_kube_freep) struct pl_kube *kube = NULL;
    PL_AUTO(pl_histories_done) struct pl_histories histories = { 0 };
    struct pl_error error = { "out of memory" };
    if (pl_kube_open(NULL, &options.kube, &kube, &error) < 0)
        return pl_usage_error("%s", error.text);
    if (options.all_namespaces || !options.namespace || !*options.namespace)
        options.namespace = options.all_namespaces ? NULL : pl_kube_namespace(kube);
    int r = pl_histories_read(kube, options.namespace,
                              options.workload.name ? &options.workload : NULL, &histories, &error);
    if (r == 0)
        pl_histories_read_limit_ranges(kube, options.namespace, &histories);
    if (r < 0 || pl_advice_sort(&histories, options.min_history_ns) < 0) {
        pl_error_errno(0, "%s", error.text);
        return EXIT_FAILURE;
    }

    struct pl_terminal terminal = pl_terminal_stdout();
    struct pl_advice_style style = { .min_history_ns = options.min_history_ns,
                                     .now_ns = pl_realtime_ns(),
                                     .namespaces = options.all_namespaces,
                                     .wide = options.output == OUTPUT_WIDE,
                                     .is_asked_for = options.workload.name };
    size_t failures = 0;
    if (options.output == OUTPUT_JSON)
        print_json(&terminal, &histories, options.min_history_ns);
    else if (options.output == OUTPUT_PATCH)
        failures = pl_advice_print_patches(&terminal, kube, &histories, style);
    else if (histories.count > 0)
        pl_advice_print_table(&terminal, &histories, style);
    fflush(terminal.out);
    bool whole = report_gaps(&options, &histories) && failures == 0;
    return pl_terminal_finish(&terminal, whole ? EXIT_SUCCESS : EXIT_FAILURE);
}

PL_COMMAND("recommend", recommend_main, "Show which limit each workload needs");
