#pragma once

#define PL_EXIT_USAGE 2

struct pl_command {
    const char *name;
    const char *summary;
    int (*main)(int argc, char **argv); /* argv[0] is the command's name */
};

/* Adds a subcommand to the binary. The linker gathers them into the table that main() reads. */
#define PL_COMMAND(name_, main_, summary_)                                                         \
    static const struct pl_command *const command_entry                                            \
        __attribute__((used, section("pl_commands"))) = &(const struct pl_command)                 \
    {                                                                                              \
        .name = (name_), .summary = (summary_), .main = (main_)                                    \
    }

/* Prints the cause on stderr and returns PL_EXIT_USAGE. */
__attribute__((format(printf, 1, 2))) int pl_usage_error(const char *format, ...);
