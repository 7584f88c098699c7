#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/version.h"
#include "cli/command.h"
#include "cli/completion.h"

#define TYPO_DISTANCE 2

extern const struct pl_command *const __start_pl_commands[], *const __stop_pl_commands[];

#define FOREACH_COMMAND(entry)                                                                     \
    for (const struct pl_command *const *entry = __start_pl_commands;                              \
         (entry) < __stop_pl_commands; (entry)++)

static void print_help(FILE *out)
{
    fputs("Usage: plimsoll COMMAND [FLAGS]\n\n"
          "Holds pods and commands to their disk limits, and schedules on real free disk.\n\n"
          "Commands:\n",
          out);
    FOREACH_COMMAND (entry)
        fprintf(out, "  %-14s%s\n", (*entry)->name, (*entry)->summary);
    fputs(
        "\nExamples:\n"
        "  plimsoll top -A\n"
        "  plimsoll run --dir build --limit 2Gi -- make\n\n"
        "`plimsoll COMMAND --help` describes a command; `plimsoll --version` names the release.\n",
        out);
}

static int run_command(int argc, char **argv)
{
    const char *similar = NULL;
    FOREACH_COMMAND (entry) {
        if (strcmp(argv[0], (*entry)->name) == 0)
            return (*entry)->main(argc, argv);
        if (pl_text_distance(argv[0], (*entry)->name) <= TYPO_DISTANCE)
            similar = (*entry)->name;
    }
    if (argv[0][0] == '-')
        return pl_usage_error("unknown flag %s: flags go after the command", argv[0]);
    if (similar)
        return pl_usage_error("unknown command \"%s\": did you mean \"%s\"?", argv[0], similar);
    return pl_usage_error("unknown command \"%s\": see `plimsoll --help`", argv[0]);
}

/* argv[1] onwards are the words after "plimsoll", of which the last is being typed. */
static int complete(int argc, char **argv)
{
    const char *typed = argc > 1 ? argv[argc - 1] : "";
    bool at_command = argc <= 2 || (argc == 3 && strcmp(argv[1], "help") == 0);

    FOREACH_COMMAND (entry) {
        if (at_command) {
            pl_completion_offer(typed, (*entry)->name, (*entry)->summary);
        } else if (strcmp(argv[1], (*entry)->name) == 0) {
            argv[0] = argv[1];
            argv[1] = (char *)pl_flags_completing;
            return (*entry)->main(argc, argv);
        }
    }
    if (argc <= 2 && *typed == '-') {
        pl_completion_offer(typed, "--help", "List the commands");
        pl_completion_offer(typed, "--version", "Name the release");
    }
    return pl_completion_end(PL_FALLBACK_NOTHING);
}

int main(int argc, char **argv)
{
    if (strcmp(program_invocation_short_name, "kubectl_complete-plimsoll") == 0)
        return complete(argc, argv);
    if (argc < 2) {
        print_help(stderr);
        return PL_EXIT_USAGE;
    }
    if (strcmp(argv[1], "__complete") == 0)
        return complete(argc - 1, argv + 1);
    if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "version") == 0) {
        puts("plimsoll " PL_VERSION);
        return EXIT_SUCCESS;
    }
    if (strcmp(argv[1], "help") == 0 && argc > 2)
        return run_command(2, (char *[]){ argv[2], "--help", NULL });
    if (strcmp(argv[1], "help") == 0 || strcmp(argv[1], "--help") == 0 ||
        strcmp(argv[1], "-h") == 0) {
        print_help(stdout);
        return EXIT_SUCCESS;
    }
    return run_command(argc - 1, argv + 1);
}
