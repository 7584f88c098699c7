/* plimsoll run: the agent's meter and fence around one command, with no cluster. */
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/signalfd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/quantity.h"
#include "cli/command.h"
#include "cli/flags.h"
#include "cli/process_tree.h"
#include "cli/run_report.h"
#include "meter/meter.h"

#define EXIT_EXCEEDED (128 + SIGKILL)
/* As timeout(1) and env(1) do, keep our own failure apart from the command's. */
#define EXIT_OUR_FAILURE 125
#define POLL_MILLISECONDS 100
#define DYING_PATIENCE_NS (250 * PL_MILLISECOND)
#define PROGRESS_PERIOD_NS (2 * PL_SECOND)
/* A command has the machine to itself, and a walked limit is only as tight as walks are frequent.
 */
#define WALK_CPU_PERCENT 25
/* There is no slack, so a writer that starts this near the limit must already meet the fine gear.
 */
#define FINE_WITHIN_BYTES (256 * PL_MIB)
/* Under a quota, the fence is only for what no hook can refuse. */
#define SLACK_BYTES (8 * PL_MIB)
#define SLACK_INODES 256

enum meter_choice {
    METER_AUTO,
    METER_BPF,
    METER_WALK
};

struct settings {
    const char *directory;
    const char *report_path;
    int64_t limit_bytes;
    int64_t limit_inodes;
    int meter;
    int refuses;
    int as_full_disk;
    bool verbose;
};

struct run {
    const struct settings *settings;
    struct pl_meter *meter;
    struct pl_tenant *tenant;
    struct pl_scope *scope;
    struct pl_group *group;
    struct pl_group_thresholds thresholds;
    struct pl_process_tree tree;
    int signal_fd;
    sigset_t original_mask;
    int interruption; /* a signal that came when there was no command to pass it to */
    bool refreshed;
    bool exceeded;
    struct pl_group_reading at_limit;
};

static void run_done(struct run *run)
{
    pl_process_tree_done(&run->tree);
    pl_meter_free(run->meter);
    pl_closep(&run->signal_fd);
}

static int catch_signals(struct run *run)
{
    static const int caught[] = { SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2 };
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < PL_COUNT(caught); i++)
        sigaddset(&set, caught[i]);
    run->signal_fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);

    /* A closed stderr must not end us while the command goes on. */
    sigaddset(&set, SIGPIPE);
    sigprocmask(SIG_BLOCK, &set, &run->original_mask);
    return run->signal_fd < 0 ? -errno : 0;
}

/* A terminal signals a whole process group, but tells only the session's leader of a hangup. */
static bool has_reached(pid_t command, const struct signalfd_siginfo *info)
{
    return info->ssi_code == SI_KERNEL && getpgid(command) == getpgrp() &&
           !(info->ssi_signo == SIGHUP && getsid(0) == getpid());
}

/* A shell abandons its script on Ctrl-C only if the command that it waits for dies of it. */
static void die_of_interrupt(void)
{
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    raise(SIGINT);
    sigprocmask(SIG_UNBLOCK, &interrupt, NULL);
}

static void handle_signals(struct run *run)
{
    struct signalfd_siginfo info;
    while (read(run->signal_fd, &info, sizeof(info)) == sizeof(info)) {
        if (info.ssi_signo == SIGCHLD)
            pl_process_tree_reap(&run->tree);
        else if (!run->tree.first || run->tree.first_ended)
            run->interruption = (int)info.ssi_signo;
        else if (!has_reached(run->tree.first, &info))
            pl_process_tree_signal_first(&run->tree, (int)info.ssi_signo);
    }
}

static void check_limits(struct run *run)
{
    struct pl_group_reading reading = pl_group_read(run->group);
    if (reading.fired) {
        reading.bytes = reading.fired_bytes;
        reading.inodes = reading.fired_inodes;
    }
    if (!run->exceeded && (reading.fired || reading.peak_bytes > run->thresholds.fence_bytes ||
                           reading.inodes > run->thresholds.fence_inodes)) {
        run->exceeded = true;
        run->at_limit = reading;
    }
}

static void wait_for_news(struct run *run)
{
    struct pollfd sources[] = { { .fd = run->signal_fd, .events = POLLIN },
                                { .fd = pl_meter_fd(run->meter), .events = POLLIN } };
    poll(sources, PL_COUNT(sources), POLL_MILLISECONDS);
    handle_signals(run);
    pl_meter_dispatch(run->meter);
    check_limits(run);
}

static void note_refreshed(void *context)
{
    struct run *run = context;
    run->refreshed = true;
}

/* Waits until the figures are whole. The probes' usually are already. */
static void settle(struct run *run, bool always_refresh)
{
    bool is_walked = pl_scope_read(run->scope).state == PL_SCOPE_WALKED;
    int64_t next_progress_ns = pl_monotonic_ns() + PROGRESS_PERIOD_NS;

    run->refreshed = false;
    if ((!always_refresh && !is_walked) || pl_tenant_refresh(run->tenant, note_refreshed, run) < 0)
        run->refreshed = true;
    while (!run->interruption) {
        struct pl_usage usage = pl_scope_read(run->scope);
        if (run->refreshed && (always_refresh || usage.state != PL_SCOPE_SCANNING))
            break;
        if (pl_monotonic_ns() >= next_progress_ns) {
            pl_info("still measuring %s: %" PRId64 " files so far", run->settings->directory,
                    usage.inodes);
            next_progress_ns += PROGRESS_PERIOD_NS;
        }
        wait_for_news(run);
    }
    pl_meter_settle(run->meter);
    check_limits(run);
}

static int set_fence(struct run *run, int64_t bytes, int64_t inodes)
{
    run->thresholds = (struct pl_group_thresholds){ bytes, bytes, inodes, inodes };
    return pl_group_set(run->group, &(struct pl_group_member){ .scope = run->scope }, 1,
                        run->thresholds);
}

/* As with any quota, a command may start in a directory that is too full, to clean it up. */
static int set_quota(struct run *run, const struct pl_usage *usage)
{
    const struct settings *settings = run->settings;
    pl_group_set_quota(run->group, (struct pl_quota){ settings->as_full_disk ? ENOSPC : EDQUOT,
                                                      settings->limit_bytes, settings->limit_inodes,
                                                      settings->limit_bytes });
    return set_fence(
        run, pl_add_saturating(pl_max(settings->limit_bytes, usage->peak_bytes), SLACK_BYTES),
        pl_add_saturating(pl_max(settings->limit_inodes, usage->inodes), SLACK_INODES));
}

static const char *why_no_refusal(const struct run *run)
{
    return pl_scope_why_no_refusal(run->scope)
               ?: run->tree.cgroup ? NULL
                                   : "no cgroup can be made for the command";
}

static int start_meter(struct run *run, const char *path)
{
    const struct settings *settings = run->settings;
    struct pl_meter_options options = pl_meter_defaults();
    options.only_for_path = path;
    options.walk_only = settings->meter == METER_WALK;
    options.with_hooks = settings->refuses || settings->limit_bytes != PL_UNLIMITED;
    options.with_trimmer = settings->refuses;
    options.max_scopes = 1;
    options.max_tenant_inodes = options.max_inodes;
    options.walk_cpu_percent = WALK_CPU_PERCENT;
    options.fine_within_bytes = FINE_WITHIN_BYTES;

    int r = pl_meter_new(&options, &run->meter);
    if (r == 0)
        r = pl_tenant_new(run->meter, &run->tenant);
    if (r == 0 && run->tree.cgroup)
        r = pl_tenant_set_cgroup(run->tenant, run->tree.cgroup);
    if (r == 0)
        r = pl_scope_new(run->tenant, &(struct pl_scope_spec){ .path = path, .fenced = true },
                         &run->scope);
    if (r == 0)
        r = pl_group_new(run->tenant, &run->group);
    if (r < 0)
        return r;
    return settings->refuses ? set_fence(run, PL_UNLIMITED, PL_UNLIMITED)
                             : set_fence(run, settings->limit_bytes, settings->limit_inodes);
}

/* Returns the figures as they stand when the first process has ended. */
static struct pl_usage supervise(struct run *run)
{
    while (!run->tree.first_ended && !run->exceeded)
        wait_for_news(run);
    check_limits(run);

    if (!run->exceeded) {
        settle(run, true);
    } else {
        int64_t deadline_ns = pl_monotonic_ns() + DYING_PATIENCE_NS;
        pl_process_tree_signal_first(&run->tree, SIGKILL);
        while (!run->tree.first_ended && pl_monotonic_ns() < deadline_ns)
            wait_for_news(run);
        pl_meter_settle(run->meter);
    }
    return pl_scope_read(run->scope);
}

static void explain_excess(const struct run *run, const char *outcome)
{
    const struct settings *settings = run->settings;
    const struct pl_group_reading *reading = &run->at_limit;
    char writer[64] = "";
    if (reading->fired)
        snprintf(writer, sizeof(writer), " (%s, pid %d, was writing)", reading->writer.name,
                 reading->writer.pid);

    if (reading->inodes > settings->limit_inodes)
        pl_warn("%s holds more than its limit of %" PRId64 " inodes: %s%s", settings->directory,
                settings->limit_inodes, outcome, writer);
    else if (reading->fired_call_bytes > 0)
        pl_warn("%s would have passed its limit of %s by %s, in one call: %s%s",
                settings->directory, pl_size_format(settings->limit_bytes).text,
                pl_size_format(reading->fired_bytes - settings->limit_bytes).text, outcome, writer);
    else
        pl_warn("%s passed its limit of %s by %s: %s%s", settings->directory,
                pl_size_format(settings->limit_bytes).text,
                pl_size_format(reading->peak_bytes - settings->limit_bytes).text, outcome, writer);
}

static int64_t count_refusals(const struct run *run)
{
    struct pl_group_reading reading = pl_group_read(run->group);
    int64_t refusals = reading.refused_writes + reading.refused_inodes;
    if (refusals > 0)
        pl_info("%s reached its limit: %" PRId64 " %s refused", run->settings->directory, refusals,
                refusals == 1 ? "call was" : "calls were");
    return refusals;
}

static int fail(int code, const char *doing)
{
    pl_error_errno(code, "cannot %s", doing);
    return EXIT_OUR_FAILURE;
}

static int run_metered(const struct settings *settings, const char *path, char **command)
{
    PL_AUTO(run_done) struct run run = { .settings = settings, .signal_fd = -1 };
    int r = catch_signals(&run);
    if (r == 0)
        r = pl_process_tree_prepare(&run.tree);
    if (r == 0)
        r = start_meter(&run, path);
    if (r < 0)
        return fail(r, "start the meter");

    if (settings->refuses && why_no_refusal(&run))
        return pl_usage_error("--on-limit refuse cannot work on %s: %s", settings->directory,
                              why_no_refusal(&run));

    settle(&run, false);
    struct pl_usage usage = pl_scope_read(run.scope);
    if (run.interruption)
        return 128 + run.interruption;
    if (usage.why_walked && settings->meter == METER_BPF) {
        pl_warn("cannot count %s with probes: %s", settings->directory, usage.why_walked);
        return EXIT_OUR_FAILURE;
    }
    if (usage.why_walked && settings->meter == METER_AUTO)
        pl_info("measuring %s by walking it, so a fast writer can pass the limit: %s",
                settings->directory, usage.why_walked);

    r = settings->refuses ? set_quota(&run, &usage) : 0;
    if (r < 0)
        return fail(r, "set the quota");

    const char *outcome = "the command was not started";
    if (!run.exceeded) {
        r = pl_process_tree_start(&run.tree, command, &run.original_mask);
        if (r < 0)
            return fail(r, "start the command");
        usage = supervise(&run);
        outcome = settings->refuses ? "the command was stopped, since stores through a mapping "
                                      "and writes that race cannot be refused"
                                    : "the command was stopped";
    }
    pl_process_tree_done(&run.tree);
    if (run.exceeded)
        explain_excess(&run, outcome);

    int64_t refusals = count_refusals(&run);
    r = settings->report_path
            ? pl_run_report_write(settings->report_path, &usage, run.exceeded, refusals)
            : 0;
    if (r < 0) {
        pl_error_errno(r, "cannot write %s", settings->report_path);
        if (!run.exceeded && run.tree.status == 0)
            return EXIT_OUR_FAILURE;
    }
    if (!run.exceeded && run.tree.fatal_signal == SIGINT)
        die_of_interrupt();
    return run.exceeded ? EXIT_EXCEEDED : run.tree.status;
}

static int run_main(int argc, char **argv)
{
    static const struct pl_usage_text usage = {
        .synopsis = "run --dir DIR [--limit SIZE] [--report FILE] -- COMMAND...",
        .description =
            "Runs a command and counts the disk space held under DIR, deleted-but-open files\n"
            "included. At the limit it stops the command and all that it started, and exits 137.\n"
            "Otherwise it exits as the command did. Probes need root, and ext4 or XFS; without\n"
            "them DIR is walked.",
        .examples = "plimsoll run --dir build --limit 2Gi -- make\n"
                    "plimsoll run --dir data --limit 1Gi --on-limit refuse -- ./server\n"
                    "plimsoll run --dir /scratch --inodes 100000 -- ./job\n"
                    "plimsoll run --dir . --report usage.json -- npm ci\n",
        .runs_a_command = true,
    };
    struct settings settings = { .limit_bytes = PL_UNLIMITED, .limit_inodes = PL_UNLIMITED };
    const struct pl_flag flags[] = {
        { "dir", 0, "DIR", "The directory to count, with what it already holds.",
          .text = &settings.directory },
        { "limit", 0, "SIZE", "The most space that it may hold, such as 100Mi or 2G.",
          .bytes = &settings.limit_bytes },
        { "inodes", 0, "N", "The most files and directories that it may hold, itself included.",
          .count = &settings.limit_inodes },
        { "on-limit", .help = "evict (the default) stops the command; refuse fails the write.",
          .choice = &settings.refuses,
          .choices = (const char *const[]){ "evict", "refuse", NULL } },
        { "errno", .help = "The error of a refused call; EDQUOT is the default.",
          .choice = &settings.as_full_disk,
          .choices = (const char *const[]){ "EDQUOT", "ENOSPC", NULL } },
        { "report", 0, "FILE", "Write the final and peak usage here, as JSON.",
          .text = &settings.report_path },
        { "meter", .help = "auto (the default) walks where probes cannot count; bpf fails there.",
          .choice = &settings.meter,
          .choices = (const char *const[]){ "auto", "bpf", "walk", NULL } },
        { "verbose", 'v', .help = "Show why probes did not load.", .boolean = &settings.verbose },
    };
    int status = pl_flags_parse(&usage, flags, PL_COUNT(flags), &argc, argv);
    if (status != PL_FLAGS_PARSED)
        return status;
    if (!settings.directory)
        return pl_usage_error("run needs --dir, the directory to count");
    if (argc < 2)
        return pl_usage_error("run needs a command: put it after --");
    if (settings.refuses && pl_min(settings.limit_bytes, settings.limit_inodes) == PL_UNLIMITED)
        return pl_usage_error("--on-limit refuse needs --limit or --inodes");
    pl_log_setup(PL_LOG_PLAIN, settings.verbose ? PL_LOG_DEBUG : PL_LOG_INFO);

    PL_AUTO(pl_freep) char *path = realpath(settings.directory, NULL);
    PL_AUTO(pl_closep) int fd = path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd < 0)
        return pl_usage_error("--dir %s: %s", settings.directory, strerror(errno));
    pl_closep(&fd);
    int r = settings.report_path ? pl_run_report_check(settings.report_path) : 0;
    if (r < 0)
        return pl_usage_error("--report %s: %s", settings.report_path, strerror(-r));
    return run_metered(&settings, path, argv + 1);
}

PL_COMMAND("run", run_main, "Run a command under a disk limit, with no cluster");
