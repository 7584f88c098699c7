#include "base/array.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/daemon.h"
#include "cli/flags.h"
#include "controller/controller.h"
#include "controller/tainter.h"

/* Eight days, so that a weekly job is always in it. */
#define DEFAULT_HISTORY_NS (8 * 24 * PL_HOUR)
#define SHORTEST_HISTORY_NS (10 * PL_MINUTE)
#define LONGEST_HISTORY_NS (365 * 24 * PL_HOUR)

struct options {
    struct pl_controller_settings settings;
    struct pl_kube_choice kube;
    struct pl_log_choice log;
    bool lift_taints;
};

static int check_policy(const struct pl_taint_policy *policy)
{
    if (policy->lift_above_percent > 99 || policy->max_nodes_percent > 100)
        return pl_usage_error("--lift-above is at most 99, and --max-tainted at most 100");
    if (policy->below_percent > policy->lift_above_percent)
        return pl_usage_error("--lift-above must be at least --taint-below");
    return PL_FLAGS_PARSED;
}

static int parse_flags(struct options *options, int argc, char **argv)
{
    static const struct pl_usage_text usage = {
        .synopsis = "controller [FLAGS]",
        .description =
            "Keeps the history of each workload, for `plimsoll recommend`. With --taint it also "
            "taints\n"
            "nodes that are running out of disk, so that every scheduler and autoscaler avoids "
            "them.\n"
            "A node's margin is the share of its disk that is free above the kubelet's eviction\n"
            "threshold, with unused images counted as free.",
        .examples = "plimsoll controller --taint --taint-below 10 --lift-above 15\n"
                    "plimsoll controller --lift-taints\n",
    };
    struct pl_taint_policy *taint = &options->settings.taint;
    // clang-format off
    const struct pl_flag flags[] = {
        { "keep-history", 0, "DURATION", "How long a peak is remembered; 0s keeps none (default: 192h)",
          .duration_ns = &options->settings.keep_history_ns },
        { "taint", 0, NULL, "Taint nodes that are running out of disk", .boolean = &options->settings.taints },
        { "taint-below", 0, "PERCENT", "The margin under which a node is tainted (default: 5)",
          .count = &taint->below_percent },
        { "lift-above", 0, "PERCENT", "The margin over which the taint is lifted (default: 10)",
          .count = &taint->lift_above_percent },
        { "max-tainted", 0, "PERCENT", "The share of the nodes that may be tainted (default: 25)",
          .count = &taint->max_nodes_percent },
        { "lift-taints", 0, NULL, "Lift the taint from every node, and exit",
          .boolean = &options->lift_taints },
        { "listen", 0, "ADDRESS", "For /healthz, /readyz and /metrics (default: 127.0.0.1:9747)",
          .text = &options->settings.listen },
        PL_LOG_FLAGS(&options->log),
        PL_KUBE_FLAGS(&options->kube),
    };
    // clang-format on
    int status = pl_flags_parse(&usage, flags, PL_COUNT(flags), &argc, argv);
    if (status != PL_FLAGS_PARSED)
        return status;
    int64_t keep_ns = options->settings.keep_history_ns;
    if (keep_ns && (keep_ns < SHORTEST_HISTORY_NS || keep_ns > LONGEST_HISTORY_NS))
        return pl_usage_error("--keep-history must be 0s, or from 10m to 8760h");
    return argc > 1 ? pl_usage_error("unexpected argument \"%s\"", argv[1]) : check_policy(taint);
}

static int fail_to_lift(const struct pl_error *error)
{
    pl_error_errno(0, "cannot lift every taint: %s", error->text);
    return EXIT_FAILURE;
}

static int controller_main(int argc, char **argv)
{
    struct options options = {
        .log.level = PL_LOG_INFO,
        .settings = { .listen = "127.0.0.1:9747",
                      .keep_history_ns = DEFAULT_HISTORY_NS,
                      .taint = { .below_percent = 5,
                                 .lift_above_percent = 10,
                                 .max_nodes_percent = 25 } },
    };
    int status = parse_flags(&options, argc, argv);
    if (status != PL_FLAGS_PARSED)
        return status;
    pl_log_setup((enum pl_log_format)options.log.format, (enum pl_log_level)options.log.level);

    PL_AUTO(event_base_freep) struct event_base *base = event_base_new();
    PL_AUTO(pl_kube_freep) struct pl_kube *kube = NULL;
    PL_AUTO(pl_controller_freep) struct pl_controller *controller = NULL;
    struct pl_error error = { "cannot make an event loop" };
    if (!base || pl_kube_open(base, &options.kube, &kube, &error) < 0)
        return pl_usage_error("%s", error.text);
    if (options.lift_taints)
        return pl_lift_disk_taints(kube, &error) < 0 ? fail_to_lift(&error) : EXIT_SUCCESS;
    if (pl_controller_new(kube, &options.settings, &controller, &error) < 0)
        return pl_usage_error("%s", error.text);

    int r = pl_run_until_signalled(base, NULL, NULL);
    if (pl_controller_resign(controller, &error) < 0)
        return fail_to_lift(&error);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

PL_COMMAND("controller", controller_main, "Keep workloads' histories, and taint full nodes");
