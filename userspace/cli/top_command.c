#include <sys/ioctl.h>
#include <time.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/flags.h"
#include "inspect/agents.h"
#include "inspect/label_query.h"
#include "inspect/recorded.h"
#include "inspect/screen.h"

/* Finding a pod's files is a walk of its directories on its node. */
#define MAX_SEARCHED_PODS 10
#define MAX_FILES 20
#define SHORTEST_INTERVAL_NS (100 * PL_MILLISECOND)
#define DEFAULT_WIDTH 80
#define DEFAULT_HEIGHT 24

enum output {
    OUTPUT_TABLE,
    OUTPUT_WIDE,
    OUTPUT_JSON,
};

struct options {
    struct pl_agents_choice agents;
    struct pl_question question;
    bool all_namespaces;
    bool levels[PL_LEVEL_NODES + 1];
    enum pl_level level;
    int order;
    int output;
    bool watch;
    int64_t interval_ns;
};

static int choose_level(struct options *options)
{
    for (enum pl_level level = PL_LEVEL_CONTAINERS; level <= PL_LEVEL_NODES; level++) {
        if (options->levels[level] && options->level != PL_LEVEL_PODS)
            return pl_usage_error("give one of --containers, --volumes, --files and --nodes");
        if (options->levels[level])
            options->level = level;
    }
    return PL_FLAGS_PARSED;
}

static int check_options(const struct options *options)
{
    const struct pl_question *question = &options->question;
    PL_AUTO(pl_json_freep) pl_json *selector = NULL;
    struct pl_error error;

    if (question->pod && pl_check_pod_name(question->pod, &error) < 0)
        return pl_usage_error("%s", error.text);
    if (pl_label_query_parse(question->selector ?: "", &selector, &error) < 0)
        return pl_usage_error("--selector: %s", error.text);
    if (pl_text_equal(question->node, ""))
        return pl_usage_error("a node's name cannot be empty");
    if (options->level == PL_LEVEL_NODES &&
        (question->pod || question->selector || question->workload.name))
        return pl_usage_error("--nodes takes no pod and no selector: name a node with --node");
    if (options->watch && options->level == PL_LEVEL_FILES)
        return pl_usage_error("--files walks directories, so it does not go with --watch");
    if (options->interval_ns < SHORTEST_INTERVAL_NS)
        return pl_usage_error("--interval must be 100ms or more");
    return PL_FLAGS_PARSED;
}

/* As after `kubectl top`, the name may follow "pod" or "node". */
static int take_operands(struct options *options, char **words)
{
    const char **name = &options->question.pod, *prefix = "pod/";

    if (pl_names_a_workload(words)) {
        pl_workload_name_parse(words[0], words[1], &options->question.workload, NULL);
        return PL_FLAGS_PARSED;
    }
    if (pl_text_equal(*words, "node") || pl_text_equal(*words, "nodes")) {
        options->levels[PL_LEVEL_NODES] = true;
        name = &options->question.node;
        prefix = "node/";
        words++;
    } else if (pl_text_equal(*words, "pod") || pl_text_equal(*words, "pods")) {
        words++;
    }
    if (words[0] && words[1])
        return pl_usage_error("unexpected argument \"%s\": choose several pods with -l", words[1]);
    if (words[0])
        *name = pl_text_after(words[0], prefix) ?: words[0];
    return PL_FLAGS_PARSED;
}

static int parse_flags(struct options *options, int argc, char **argv)
{
    static const char *const orders[] = { "used",   "limit", "percent", "growth", "full",
                                          "inodes", "name",  "peak",    NULL };
    static const char *const outputs[] = { "table", "wide", "json", NULL };
    static const struct pl_usage_text usage = {
        .synopsis = "top [POD | KIND/NAME] [FLAGS]",
        .description = "Shows what holds the nodes' disks: how much, against which limit, how fast "
                       "it grows\nand how long it has left.",
        .examples = "plimsoll top --nodes                   # which disk is filling up\n"
                    "plimsoll top -A --node worker-3        # who is filling it\n"
                    "plimsoll top -n ci build-7 --files     # with what, deleted files included\n"
                    "plimsoll top deploy/web --sort-by peak\n"
                    "plimsoll top -A --watch --sort-by full\n",
    };
    // clang-format off
    const struct pl_flag flags[] = {
        { "namespace", 'n', "NAME", "The pods' namespace (default: the context's)",
          .text = &options->question.namespace },
        { "all-namespaces", 'A', NULL, "Pods of every namespace", .boolean = &options->all_namespaces },
        { "selector", 'l', "QUERY", "Only pods with these labels", .text = &options->question.selector },
        { "node", 0, "NAME", "Only this node", .text = &options->question.node },
        { "containers", 0, NULL, "A row for each container",
          .boolean = &options->levels[PL_LEVEL_CONTAINERS] },
        { "volumes", 0, NULL, "A row for each volume, writable layer and log directory",
          .boolean = &options->levels[PL_LEVEL_VOLUMES] },
        { "files", 0, NULL, "The largest files, with who holds the unlinked ones",
          .boolean = &options->levels[PL_LEVEL_FILES] },
        { "nodes", 0, NULL, "A row for each node's disk", .boolean = &options->levels[PL_LEVEL_NODES] },
        { "sort-by", 0, NULL, "What comes first (default: used)", .choice = &options->order, .choices = orders },
        { "output", 'o', NULL, "The format", .choice = &options->output, .choices = outputs },
        { "watch", 'w', NULL, "Redraw until interrupted, with bars", .boolean = &options->watch },
        { "interval", 0, "DURATION", "The time between redraws (default: 2s)",
          .duration_ns = &options->interval_ns },
        PL_AGENTS_FLAGS(&options->agents),
    };
    // clang-format on
    int status = pl_flags_parse(&usage, flags, PL_COUNT(flags), &argc, argv);
    if (status == PL_FLAGS_PARSED)
        status = take_operands(options, argv + 1);
    if (status == PL_FLAGS_PARSED)
        status = choose_level(options);
    return status == PL_FLAGS_PARSED ? check_options(options) : status;
}

static struct pl_table_style style_of(const struct options *options)
{
    return (struct pl_table_style){ .namespaces = !options->question.namespace,
                                    .wide = options->output == OUTPUT_WIDE,
                                    .peaks = options->order == PL_ORDER_PEAK,
                                    .max_rows = options->level == PL_LEVEL_FILES ? MAX_FILES : 0 };
}

/* Whoever asks what grows, and names no pods, also wants the node's own processes. */
static enum pl_level level_of_table(const struct options *options)
{
    bool wants_growers = options->level == PL_LEVEL_PODS && options->order == PL_ORDER_GROWTH &&
                         !options->question.selector;
    return wants_growers ? PL_LEVEL_GROWERS : options->level;
}

static bool search_files(const struct pl_agents *agents, const pl_json *usage, pl_json **ret)
{
    PL_AUTO(pl_rows_done) struct pl_rows pods = { 0 };
    struct pl_json_builder files = { 0 };
    bool whole = pl_rows_build(usage, PL_LEVEL_PODS, PL_ORDER_USED, &pods) == 0;

    pl_json_open_array(&files, NULL);
    for (size_t i = 0; i < pods.count && i < MAX_SEARCHED_PODS; i++) {
        struct pl_error error;
        int r = pl_is_finished(pods.items[i].item)
                    ? 0
                    : pl_agents_files(agents, pods.items[i].item, &files, &error);
        if (r < 0)
            pl_warn("pod %s/%s: %s", pods.items[i].namespace, pods.items[i].name, error.text);
        whole &= r == 0;
    }
    if (pods.count > MAX_SEARCHED_PODS)
        pl_info("searched the %d largest of %zu pods", MAX_SEARCHED_PODS, pods.count);
    return pl_json_finish(&files, ret) == 0 && whole;
}

static void add_rows(struct pl_json_builder *json, const char *key, const pl_json *source,
                     enum pl_level level, enum pl_order order)
{
    PL_AUTO(pl_rows_done) struct pl_rows rows = { 0 };
    json->error = json->error ?: pl_rows_build(source, level, order, &rows);

    pl_json_open_array(json, key);
    for (const struct pl_row *row = rows.items; row && row < rows.items + rows.count; row++) {
        pl_json_open_object(json, NULL);
        PL_JSON_FOREACH (member, pl_json_is_object(row->item) ? row->item : NULL)
            pl_json_add_copy(json, pl_json_key(member), member);
        if (row->full_in_seconds != PL_NEVER)
            pl_json_add_integer(json, "fullInSeconds", row->full_in_seconds);
        pl_json_close(json);
    }
    pl_json_close(json);
}

static void print_json(struct pl_terminal *terminal, const pl_json *usage, const pl_json *files,
                       enum pl_order order)
{
    PL_AUTO(pl_json_freep) pl_json *document = NULL;
    struct pl_json_builder json = { 0 };

    pl_json_open_object(&json, NULL);
    pl_json_add_copy(&json, "nodes", pl_json_at(usage, "nodes"));
    add_rows(&json, "pods", usage, PL_LEVEL_PODS, order);
    if (files)
        add_rows(&json, "files", files, PL_LEVEL_FILES, order);
    pl_json_add_copy(&json, "problems", pl_json_at(usage, "problems"));
    pl_json_add_copy(&json, "recorded", pl_json_at(usage, "recorded"));
    pl_json_finish(&json, &document);
    pl_say_json(terminal, document);
}

static void print_table(struct pl_terminal *terminal, const struct options *options,
                        const pl_json *source)
{
    PL_AUTO(pl_rows_done) struct pl_rows rows = { 0 };
    if (pl_rows_build(source, level_of_table(options), (enum pl_order)options->order, &rows) < 0)
        terminal->error = -ENOMEM;
    else if (rows.count > 0)
        pl_tables_print(terminal, &rows, options->level, style_of(options));
}

/* Returns whether the answer is all that was asked for. */
static bool report_gaps(const struct pl_question *question, const pl_json *usage)
{
    const pl_json *problems = pl_json_at(usage, "problems");
    PL_JSON_FOREACH (problem, problems)
        pl_warn("node %s: %s", pl_json_string_or(problem, "node", ""),
                pl_json_string_or(problem, "message", ""));
    size_t scanning = pl_count_scanning_pods(usage);
    if (scanning > 0)
        pl_info(PL_SCANNING_NOTE, scanning);
    struct pl_error freshness = pl_recorded_freshness(usage, pl_realtime_ns());
    if (*freshness.text)
        pl_info("%s", freshness.text);
    if (pl_figure(usage, "recorded.unlistedPods") > 0 && !pl_json_first(pl_json_at(usage, "pods")))
        return !question->pod;
    if (pl_json_first(problems) || pl_json_first(pl_json_at(usage, "pods")))
        return !pl_json_first(problems);

    const char *in = question->namespace ? " in namespace " : "";
    if (question->pod)
        pl_warn("pod %s is not running%s%s: `plimsoll explain` knows of evicted pods",
                question->pod, in, question->namespace ?: "");
    else if (question->workload.name)
        pl_warn("no pod of %s/%s is running%s%s: `plimsoll explain` knows of its earlier ones",
                question->workload.kind, question->workload.name, in, question->namespace ?: "");
    else
        pl_info("no pods found%s%s%s", in, question->namespace ?: "",
                question->namespace ? ": -A shows every namespace" : "");
    return !question->pod && !question->workload.name;
}

static bool print_once(struct pl_terminal *terminal, const struct options *options,
                       const struct pl_agents *agents, const pl_json *usage)
{
    PL_AUTO(pl_json_freep) pl_json *files = NULL;
    bool whole = options->level != PL_LEVEL_FILES || search_files(agents, usage, &files);

    if (options->output == OUTPUT_JSON)
        print_json(terminal, usage, files, (enum pl_order)options->order);
    else
        print_table(terminal, options, options->level == PL_LEVEL_FILES ? files : usage);
    fflush(terminal->out);
    return report_gaps(&options->question, usage) && whole;
}

static void show_frame(struct pl_terminal *terminal, const struct options *options,
                       const struct pl_agents *agents, struct pl_frame *frame)
{
    if (options->output != OUTPUT_JSON && pl_terminal_can_redraw(STDOUT_FILENO)) {
        struct winsize window = { 0 };
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
        frame->width = window.ws_col ?: DEFAULT_WIDTH;
        frame->height = window.ws_row ?: DEFAULT_HEIGHT;
        pl_screen_draw(terminal, frame);
    } else if (frame->failure) {
        pl_warn("%s", frame->failure);
    } else {
        print_once(terminal, options, agents, frame->usage);
        fputc('\n', terminal->out);
    }
}

/* Ends only when the output fails. Through an outage it keeps the last figures, and says so. */
static int watch(struct pl_terminal *terminal, const struct options *options,
                 const struct pl_agents *agents, pl_json **usage)
{
    const struct timespec pause = { options->interval_ns / PL_SECOND,
                                    options->interval_ns % PL_SECOND };
    struct pl_frame frame = { .usage = *usage,
                              .usage_time_ns = pl_realtime_ns(),
                              .level = level_of_table(options),
                              .order = (enum pl_order)options->order,
                              .style = style_of(options) };
    struct pl_error error;

    for (;;) {
        show_frame(terminal, options, agents, &frame);
        if (pl_terminal_finish(terminal, EXIT_SUCCESS) != EXIT_SUCCESS)
            return EXIT_FAILURE;
        nanosleep(&pause, NULL);

        pl_json *fresh = NULL;
        frame.failure =
            pl_agents_usage(agents, &options->question, &fresh, &error) < 0 ? error.text : NULL;
        if (frame.failure)
            continue;
        pl_json_free(*usage);
        frame.usage = *usage = fresh;
        frame.usage_time_ns = pl_realtime_ns();
    }
}

static int top_main(int argc, char **argv)
{
    struct options options = { .interval_ns = 2 * PL_SECOND };
    int status = parse_flags(&options, argc, argv);
    if (status != PL_FLAGS_PARSED)
        return status;

    PL_AUTO(pl_agents_done) struct pl_agents agents = { 0 };
    PL_AUTO(pl_json_freep) pl_json *usage = NULL;
    struct pl_error error;
    if (pl_agents_open(&options.agents, &agents, &error) < 0)
        return pl_usage_error("%s", error.text);
    bool everywhere = options.all_namespaces || options.level == PL_LEVEL_NODES;
    options.question.namespace =
        everywhere ? NULL : pl_agents_namespace(&agents, options.question.namespace);
    if (pl_agents_usage(&agents, &options.question, &usage, &error) < 0) {
        pl_error_errno(0, "%s", error.text);
        return EXIT_FAILURE;
    }

    struct pl_terminal terminal = pl_terminal_stdout();
    if (options.watch)
        return watch(&terminal, &options, &agents, &usage);
    bool whole = print_once(&terminal, &options, &agents, usage);
    return pl_terminal_finish(&terminal, whole ? EXIT_SUCCESS : EXIT_FAILURE);
}

PL_COMMAND("top", top_main, "Show what is filling the disks");
