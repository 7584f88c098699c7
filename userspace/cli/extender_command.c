#include <malloc.h>
#include <sys/resource.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/number.h"
#include "cli/command.h"
#include "cli/daemon.h"
#include "cli/flags.h"
#include "extender/server.h"

struct options {
    struct pl_extender_settings settings;
    struct pl_kube_choice kube;
    struct pl_log_choice log;
};

static int check_options(const struct pl_extender_settings *settings)
{
    if (!settings->certificate_file != !settings->key_file)
        return pl_usage_error("--tls-cert-file and --tls-key-file go together");
    if (settings->client_ca_file && !settings->certificate_file)
        return pl_usage_error("--client-ca-file needs --tls-cert-file and --tls-key-file");
    if (settings->client_name && !settings->client_ca_file)
        return pl_usage_error("--client-name needs --client-ca-file");
    if (settings->max_body_bytes <= 0 || settings->timeout_ns <= 0)
        return pl_usage_error("--max-body and --timeout must be more than 0");
    return PL_FLAGS_PARSED;
}

static int parse_flags(struct options *options, int argc, char **argv)
{
    static const struct pl_usage_text usage = {
        .synopsis = "extender [FLAGS]",
        .description =
            "Serves filter, prioritize, preempt and bind to a kube-scheduler, so that it "
            "places\npods by real free disk and attach slots.",
        .examples = "plimsoll extender --tls-cert-file tls.crt --tls-key-file tls.key "
                    "--client-ca-file ca.crt\n",
    };
    struct pl_extender_settings *settings = &options->settings;
    // clang-format off
    const struct pl_flag flags[] = {
        { "listen", 0, "ADDRESS", "Where the scheduler calls (default: 127.0.0.1:8443)",
          .text = &settings->listen },
        { "metrics-listen", 0, "ADDRESS", "Also serve /healthz, /readyz and /metrics here, without TLS",
          .text = &settings->metrics_listen },
        { "tls-cert-file", 0, "FILE", "The server's certificate; without one it speaks plain HTTP",
          .text = &settings->certificate_file },
        { "tls-key-file", 0, "FILE", "That certificate's key", .text = &settings->key_file },
        { "client-ca-file", 0, "FILE", "Who signs the scheduler's certificate; bind is off without it",
          .text = &settings->client_ca_file },
        { "client-name", 0, "NAME", "Accept only a certificate with this common name",
          .text = &settings->client_name },
        { "max-body", 0, "SIZE", "The largest request (default: 16Mi)",
          .bytes = &settings->max_body_bytes },
        { "timeout", 0, "DURATION", "The time to send a request, or to take a reply (default: 30s)",
          .duration_ns = &settings->timeout_ns },
        { "scheduler-lease", 0, "NAME", "Bind only while this host's scheduler holds that Lease",
          .text = &settings->scheduler_lease },
        { "shortlist", 0, "COUNT", "Pass at most this many nodes for the scheduler to score (default: all)",
          .count = &settings->shortlist },
        PL_FIT_STALE_FLAGS(&settings->policy),
        PL_LOG_FLAGS(&options->log),
        PL_KUBE_FLAGS(&options->kube),
    };
    // clang-format on
    int status = pl_flags_parse(&usage, flags, PL_COUNT(flags), &argc, argv);
    if (status != PL_FLAGS_PARSED)
        return status;
    return argc > 1 ? pl_usage_error("unexpected argument \"%s\"", argv[1])
                    : check_options(settings);
}

static void tune_process(void)
{
    /* A call frees thousands of small JSON nodes, which fastbins would make glibc visit twice. */
    mallopt(M_MXFAST, 0);

    /* The usual soft limit of 1,024 is less than the connections that a burst of binds may hold. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
}

static int extender_main(int argc, char **argv)
{
    struct options options = {
        .log.level = PL_LOG_INFO,
        .settings = { .listen = "127.0.0.1:8443",
                      .max_body_bytes = 16 * PL_MIB,
                      .timeout_ns = 30 * PL_SECOND },
    };
    int status = parse_flags(&options, argc, argv);
    if (status != PL_FLAGS_PARSED)
        return status;
    pl_log_setup((enum pl_log_format)options.log.format, (enum pl_log_level)options.log.level);
    tune_process();

    PL_AUTO(event_base_freep) struct event_base *base = event_base_new();
    PL_AUTO(pl_kube_freep) struct pl_kube *kube = NULL;
    PL_AUTO(pl_extender_server_freep) struct pl_extender_server *server = NULL;
    struct pl_error error = { "cannot make an event loop" };
    if (!base || pl_kube_open(base, &options.kube, &kube, &error) < 0 ||
        pl_extender_server_new(kube, &options.settings, &server, &error) < 0)
        return pl_usage_error("%s", error.text);
    if (!options.settings.client_ca_file)
        pl_warn("no --client-ca-file: bind is off, and the other verbs are open to any caller");

    return pl_run_until_signalled(base, NULL, NULL) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

PL_COMMAND("extender", extender_main, "Serve the scheduler extender");
