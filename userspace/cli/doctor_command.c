#include <string.h>
#include <sys/stat.h>

#include "base/array.h"
#include "cli/command.h"
#include "cli/flags.h"
#include "doctor/checkup.h"

struct options {
    struct pl_agents_choice agents;
    const char *directory;
    bool cluster;
    int as_json;
};

static int parse_flags(struct options *options, int argc, char **argv)
{
    static const char *const outputs[] = { "text", "json", NULL };
    static const struct pl_usage_text usage = {
        .synopsis = "doctor [FLAGS]",
        .description =
            "Checks this node: it loads the probes, and counts a test write wherever pods "
            "write.\nEach problem comes with its effect and its fix. Exits 1 if a check fails.",
        .examples = "sudo plimsoll doctor\n"
                    "kubectl -n plimsoll exec ds/plimsoll-agent -- plimsoll doctor\n"
                    "sudo plimsoll doctor --dir /srv/build\n"
                    "plimsoll doctor --cluster\n",
    };
    // clang-format off
    const struct pl_flag flags[] = {
        { "dir", 0, "DIR", "Try this directory in place of the node's", .text = &options->directory },
        { "cluster", 0, NULL, "Check the installed agents, and your rights, in place of this machine",
          .boolean = &options->cluster },
        { "output", 'o', NULL, "The format", .choice = &options->as_json, .choices = outputs },
        PL_AGENTS_FLAGS(&options->agents),
    };
    // clang-format on
    int status = pl_flags_parse(&usage, flags, PL_COUNT(flags), &argc, argv);
    if (status != PL_FLAGS_PARSED)
        return status;
    if (argc > 1)
        return pl_usage_error("unexpected argument \"%s\": a directory goes after --dir", argv[1]);

    const struct pl_agents_choice *agents = &options->agents;
    options->cluster |= agents->local || agents->kube.kubeconfig || agents->kube.context ||
                        agents->namespace || agents->ticket_account;
    if (options->cluster && options->directory)
        return pl_usage_error("--dir checks this machine, and so does not go with a cluster");
    return PL_FLAGS_PARSED;
}

static int resolve_directory(const char *given, char **ret)
{
    struct stat status;
    if (!(*ret = realpath(given, NULL)) || stat(*ret, &status) < 0)
        return -errno;
    return S_ISDIR(status.st_mode) ? 0 : -ENOTDIR;
}

static void conclude(struct pl_checkup *checkup, struct pl_terminal *terminal)
{
    PL_AUTO(pl_json_freep) pl_json *document = NULL;
    int failures = checkup->counts[PL_GRADE_FAILURE], warnings = checkup->counts[PL_GRADE_WARNING];

    pl_json_finish(&checkup->json, &document);
    if (!checkup->terminal)
        pl_say_json(terminal, document);
    else if (failures + warnings == 0)
        fputs("\nAll is well.\n", terminal->out);
    else
        fprintf(terminal->out, "\nFailures: %d. Warnings: %d.\n", failures, warnings);
}

static int doctor_main(int argc, char **argv)
{
    struct options options = { 0 };
    int status = parse_flags(&options, argc, argv);
    if (status != PL_FLAGS_PARSED)
        return status;

    PL_AUTO(pl_agents_done) struct pl_agents agents = { 0 };
    PL_AUTO(pl_freep) char *directory = NULL;
    struct pl_error error;
    int r = options.directory ? resolve_directory(options.directory, &directory) : 0;
    if (r < 0)
        return pl_usage_error("--dir %s: %s", options.directory, strerror(-r));
    if (options.cluster && pl_agents_open(&options.agents, &agents, &error) < 0)
        return pl_usage_error("%s", error.text);

    struct pl_terminal terminal = pl_terminal_stdout();
    struct pl_checkup checkup = { .terminal = options.as_json ? NULL : &terminal };
    pl_json_open_object(&checkup.json, NULL);
    pl_json_open_array(&checkup.json, "checks");
    if (options.cluster)
        pl_checkup_cluster(&checkup, &agents);
    else
        pl_checkup_machine(&checkup, directory);
    conclude(&checkup, &terminal);
    return pl_terminal_finish(&terminal,
                              checkup.counts[PL_GRADE_FAILURE] ? EXIT_FAILURE : EXIT_SUCCESS);
}

PL_COMMAND("doctor", doctor_main, "Check a node, or an installation");
