/* The archive's entry point, linked statically. It starts the program with the archive's own loader
 * and libraries, and leaves the environment alone for the commands that the program runs. */
#include <err.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXIT_CANNOT_RUN 127

int main(int argc, char **argv)
{
    char *self = realpath("/proc/self/exe", NULL), *loader, *program;
    if (!self)
        err(EXIT_CANNOT_RUN, "/proc/self/exe");
    const char *home = dirname(self);
    if (asprintf(&loader, "%s/lib/plimsoll-loader", home) < 0 ||
        asprintf(&program, "%s/lib/plimsoll", home) < 0)
        err(EXIT_CANNOT_RUN, NULL);

    char *first[] = { loader, "--library-path", "$ORIGIN", "--argv0", argv[0], program };
    char **arguments = malloc(sizeof(first) + (size_t)argc * sizeof(*argv));
    if (!arguments)
        err(EXIT_CANNOT_RUN, NULL);
    memcpy(mempcpy(arguments, first, sizeof(first)), argv + 1, (size_t)argc * sizeof(*argv));
    execv(loader, arguments);
    err(EXIT_CANNOT_RUN, "link to this program, or move its whole directory: %s", loader);
}
