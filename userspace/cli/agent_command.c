#include <limits.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/resource.h>

#include "agent/agent.h"
#include "base/array.h"
#include "base/log.h"
#include "base/timer.h"
#include "base/version.h"
#include "cli/command.h"
#include "cli/daemon.h"
#include "cli/flags.h"
#include "node/capabilities.h"

/* Well within a pod's default terminationGracePeriodSeconds. */
#define DRAIN_NS (10 * PL_SECOND)

struct settings {
    struct pl_agent_options agent;
    struct pl_meter_options meter;
    struct pl_kube_choice kube;
    int log_format;
    int log_level;
};

static const struct pl_usage_text usage = {
    .synopsis = "agent [FLAGS]",
    .description =
        "Measures the ephemeral storage of this node's pods, evicts those that pass their limits,\n"
        "and publishes the node's NodeStorageReport. It runs as root in the node's PID namespace.",
    .examples = "plimsoll agent --node-name worker-1 --mode observe\n"
                "plimsoll agent --default-limit 10Gi --pod-inode-limit 1000000 --relief\n",
};

enum meter_choice {
    METER_AUTO,
    METER_WALK,
    METER_PROBES,
};

/* Each list is in the order of its enum. */
static const char *const modes[] = { "enforce", "observe", NULL };
static const char *const actions[] = { "evict", "refuse", NULL };
static const char *const methods[] = { "status", "api", NULL };
static const char *const counts[] = { "held", "kubelet", NULL };
static const char *const meters[] = { "auto", "walk", "probes", NULL };

static struct settings default_settings(void)
{
    return (struct settings){
        .agent.pods.node_name = getenv("NODE_NAME"),
        .agent.pods.own_pod_uid = getenv("POD_UID"),
        .agent.node.pod_logs_root = "/var/log/pods",
        .agent.pods.slack_bytes = 8 * PL_MIB,
        .agent.pods.warn_percent = 85,
        .agent.eviction.relief.validation_ns = 15 * PL_SECOND,
        .agent.eviction.relief.horizon_ns = PL_MINUTE,
        .agent.eviction.relief.interval_ns = 30 * PL_SECOND,
        .meter = pl_meter_defaults(),
        .log_format = PL_LOG_TEXT,
        .log_level = PL_LOG_INFO,
    };
}

static int parse_flags(struct settings *settings, int *argc, char **argv)
{
    struct pl_agent_options *agent = &settings->agent;
    int mode = 0, action = 0, method = 0, count = 0, meter = 0;

    // clang-format off
    const struct pl_flag flags[] = {
        { .name = "node-name", .value_name = "NAME", .text = &agent->pods.node_name,
          .help = "This node, in place of $NODE_NAME" },
        { .name = "mode", .choice = &mode, .choices = modes,
          .help = "Evict, or only record; the label " PL_MODE_LABEL " overrides it" },
        { .name = "on-limit", .choice = &action, .choices = actions,
          .help = "End the pod, or fail its write; " PL_ON_LIMIT_KEY " overrides it" },
        { .name = "slack", .value_name = "SIZE", .bytes = &agent->pods.slack_bytes,
          .help = "How far past a limit the kernel kills the writer" },
        { .name = "eviction-method", .choice = &method, .choices = methods,
          .help = "Leave the pod as Failed, or use the Eviction API" },
        { .name = "count", .choice = &count, .choices = counts,
          .help = "Enforce on all that a pod holds, or only on what the kubelet counts" },
        { .name = "count-image-volumes", .boolean = &agent->pods.counting.image_volumes,
          .help = "Also enforce on the directories of an image's VOLUME lines" },
        { .name = "default-limit", .value_name = "SIZE", .bytes = &agent->pods.defaults.pod_bytes,
          .help = "A limit for pods whose containers set none; 0 for none" },
        { .name = "pod-inode-limit", .value_name = "N", .count = &agent->pods.defaults.pod_inodes,
          .help = "The most files and directories that a pod may hold; 0 for no limit" },
        { .name = "warn-percent", .value_name = "N", .count = &agent->pods.warn_percent,
          .help = "Post a warning Event above this share of a limit; 0 for none" },
        { .name = "enforce-without-isolation", .boolean = &agent->pods.enforce_without_isolation,
          .help = "Enforce even if the node has no ephemeral-storage allocatable" },
        { .name = "relief", .boolean = &agent->eviction.relief.enabled,
          .help = "Evict the pod that is filling a disk, before DiskPressure" },
        { .name = "relief-validation", .value_name = "DURATION",
          .duration_ns = &agent->eviction.relief.validation_ns,
          .help = "The longest wait between choosing that pod and deciding again" },
        { .name = "relief-horizon", .value_name = "DURATION",
          .duration_ns = &agent->eviction.relief.horizon_ns,
          .help = "Choose once the kubelet's threshold is this close at the present pace" },
        { .name = "relief-interval", .value_name = "DURATION",
          .duration_ns = &agent->eviction.relief.interval_ns,
          .help = "The shortest pause after a relief eviction" },
        { .name = "meter", .choice = &meter, .choices = meters,
          .help = "Use all that loads; only walk; or use no hooks, and so refuse no call" },
        { .name = "max-inodes", .value_name = "N", .count = &settings->meter.max_inodes,
          .help = "Files that the probes can follow on the node" },
        { .name = "max-pod-inodes", .value_name = "N", .count = &settings->meter.max_tenant_inodes,
          .help = "Files that they follow for one pod, which is walked if it has more" },
        { .name = "audit-period", .value_name = "DURATION",
          .duration_ns = &settings->meter.audit_period_ns,
          .help = "The shortest time between two audits of a directory; 0 for none" },
        { .name = "walk-cpu-percent", .value_name = "N", .count = &settings->meter.walk_cpu_percent,
          .help = "The share of one core for directories that are walked" },
        { .name = "kubelet-root", .value_name = "DIR", .text = &agent->node.kubelet_root,
          .help = "The kubelet's --root-dir, if the node's mounts do not show it" },
        { .name = "pod-logs-root", .value_name = "DIR", .text = &agent->node.pod_logs_root,
          .help = "The kubelet's podLogsDir" },
        { .name = "host-pid", .value_name = "PID", .count = &agent->node.host_pid,
          .help = "A process that sees the kubelet's and the runtime's mounts" },
        PL_KUBELET_FLAGS(&agent->kubelet),
        PL_REPORTER_FLAGS(&agent->reporter),
        PL_SERVER_FLAGS(&agent->server),
        PL_KUBE_FLAGS(&settings->kube),
        { .name = "log-format", .choice = &settings->log_format, .choices = pl_log_format_names,
          .help = "The form of log lines" },
        { .name = "log-level", .choice = &settings->log_level, .choices = pl_log_level_names,
          .help = "The least grave lines to log" },
    };
    // clang-format on

    int status = pl_flags_parse(&usage, flags, PL_COUNT(flags), argc, argv);
    agent->pods.mode = (enum pl_mode)mode;
    agent->pods.refuses = action;
    agent->eviction.method = (enum pl_method)method;
    agent->pods.counting.count = (enum pl_count)count;
    agent->pods.defaults.pod_bytes = agent->pods.defaults.pod_bytes ?: PL_UNLIMITED;
    agent->pods.defaults.pod_inodes = agent->pods.defaults.pod_inodes ?: PL_UNLIMITED;
    settings->meter.walk_only = meter == METER_WALK;
    settings->meter.with_hooks = settings->meter.with_trimmer = meter == METER_AUTO;
    return status;
}

static const char *mistake_in(const struct settings *settings)
{
    const struct pl_agent_options *agent = &settings->agent;

    if (!agent->pods.node_name || !*agent->pods.node_name)
        return "which node is this? Give --node-name or set NODE_NAME";
    /* "10" and "500m" are valid sizes, and would evict every pod without a limit. */
    if (agent->pods.defaults.pod_bytes < PL_MIB)
        return "--default-limit must be at least 1Mi; does it lack a unit, such as Gi?";
    if (agent->pods.defaults.pod_inodes < 100)
        return "--pod-inode-limit must be at least 100: an idle pod holds some tens of inodes";
    if (agent->pods.warn_percent > 99)
        return "--warn-percent must be from 0 to 99";
    if (agent->pods.counting.image_volumes && agent->pods.counting.count == PL_COUNT_KUBELET)
        return "--count-image-volumes contradicts --count=kubelet, which leaves them out";
    if (agent->eviction.relief.horizon_ns <= agent->eviction.relief.validation_ns)
        return "--relief-horizon must be longer than --relief-validation, or the kubelet is first";
    if (settings->meter.max_inodes < 1 || settings->meter.max_inodes > INT_MAX ||
        settings->meter.max_tenant_inodes < 1)
        return "--max-inodes and --max-pod-inodes must be from 1 to 2147483647";
    if (settings->meter.walk_cpu_percent < 1 || settings->meter.walk_cpu_percent > 100)
        return "--walk-cpu-percent must be from 1 to 100";
    if ((agent->node.kubelet_root && *agent->node.kubelet_root != '/') ||
        *agent->node.pod_logs_root != '/')
        return "--kubelet-root and --pod-logs-root must be absolute paths on the node";
    return agent->node.host_pid < 0 ? "--host-pid must be a process ID" : NULL;
}

/* Each container takes a descriptor, and runtimes often allow only 1,024. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

/* The agent does without them. */
static struct pl_writes *open_writes(const struct pl_meter_options *options)
{
    struct pl_writes *writes = NULL;
    struct pl_error error;

    if (!options->walk_only && pl_writes_new(&writes, &error) < 0)
        pl_info("growth outside pods' own storage is not named: %s", error.text);
    return writes;
}

static int open_meter(const struct pl_meter_options *options, struct pl_meter **ret)
{
    int r = pl_meter_new(options, ret) ?: pl_capability_drop(CAP_SYS_ADMIN);
    if (r < 0)
        return pl_error_errno(r, "cannot start the meter");

    struct pl_meter_health health = pl_meter_health(*ret);
    for (size_t i = 0; i < PL_FILESYSTEM_COUNT; i++) {
        if (health.probes[i].problem)
            pl_info("%s is walked, with no fence in the kernel: %s", health.probes[i].name,
                    health.probes[i].problem);
        else
            pl_info("%s is counted by probes", health.probes[i].name);
    }
    const char *why_no_refusal = pl_meter_why_no_refusal(*ret);
    if (why_no_refusal)
        pl_info("no write can be refused: %s", why_no_refusal);
    return 0;
}

static void drain(void *agent)
{
    if (!pl_agent_drain(agent, DRAIN_NS))
        pl_warn("the API server did not take every eviction, Event and report in time");
    pl_info("stopping: the kubelet's own checks are all that is left");
}

static int run(struct settings *settings)
{
    PL_AUTO(event_base_freep) struct event_base *base = event_base_new();
    PL_AUTO(pl_kube_freep) struct pl_kube *kube = NULL;
    PL_AUTO(pl_meter_freep) struct pl_meter *meter = NULL;
    PL_AUTO(pl_writes_freep) struct pl_writes *writes = NULL;
    PL_AUTO(pl_agent_freep) struct pl_agent *agent = NULL;
    struct pl_error error = { "out of memory" };

    if (!base || pl_kube_open(base, &settings->kube, &kube, &error) < 0)
        return pl_usage_error("%s", error.text);

    pl_log_setup((enum pl_log_format)settings->log_format, (enum pl_log_level)settings->log_level);
    pl_info("plimsoll %s on node %s", PL_VERSION, settings->agent.pods.node_name);
    signal(SIGPIPE, SIG_IGN);
    raise_descriptor_limit();
    writes = open_writes(&settings->meter);
    settings->agent.writes = writes;
    if (open_meter(&settings->meter, &meter) < 0)
        return EXIT_FAILURE;

    int r = pl_agent_new(&settings->agent, kube, meter, &agent, &error);
    if (r < 0) {
        pl_log(PL_LOG_ERROR, 0, "%s", error.text);
        return r == -EINVAL ? PL_EXIT_USAGE : EXIT_FAILURE;
    }
    return pl_run_until_signalled(base, drain, agent) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int agent_main(int argc, char **argv)
{
    struct settings settings = default_settings();

    int status = parse_flags(&settings, &argc, argv);
    if (status != PL_FLAGS_PARSED)
        return status;
    if (argc > 1)
        return pl_usage_error("agent takes only flags, but was given '%s'", argv[1]);
    const char *mistake = mistake_in(&settings);
    return mistake ? pl_usage_error("%s", mistake) : run(&settings);
}

PL_COMMAND("agent", agent_main, "Measure and enforce on this node (the DaemonSet's process)");
