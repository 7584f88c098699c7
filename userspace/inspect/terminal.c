#include "inspect/terminal.h"

#include <stdarg.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"

bool pl_terminal_can_redraw(int fd)
{
    return isatty(fd) && !pl_text_equal(getenv("TERM"), "dumb");
}

struct pl_terminal pl_terminal_stdout(void)
{
    return (struct pl_terminal){
        .out = stdout,
        .color = pl_terminal_can_redraw(STDOUT_FILENO) && !*(getenv("NO_COLOR") ?: ""),
    };
}

int pl_terminal_finish(struct pl_terminal *terminal, int status)
{
    int r = fflush(terminal->out) != 0 ? -errno : ferror(terminal->out) ? -EIO : terminal->error;
    if (r < 0)
        pl_error_errno(r, "cannot write the output");
    return r < 0 ? EXIT_FAILURE : status;
}

char *pl_printable_format(const char *format, va_list arguments)
{
    char *raw;
    if (vasprintf(&raw, format, arguments) < 0)
        return NULL;
    char *text = pl_text_printable(raw);
    free(raw);
    return text;
}

const char *pl_tone_color(enum pl_tone tone)
{
    static const char *const colors[] = { [PL_TONE_HEADING] = "\033[1m",
                                          [PL_TONE_GOOD] = "\033[32m",
                                          [PL_TONE_WARNING] = "\033[33m",
                                          [PL_TONE_BAD] = "\033[1;31m" };
    return colors[tone];
}

static void put(struct pl_terminal *terminal, enum pl_tone tone, const char *text)
{
    if (terminal->color && pl_tone_color(tone))
        fprintf(terminal->out, "%s%s\033[m", pl_tone_color(tone), text);
    else
        fputs(text, terminal->out);
}

void pl_say(struct pl_terminal *terminal, enum pl_tone tone, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PL_AUTO(pl_freep) char *text = pl_printable_format(format, arguments);
    va_end(arguments);

    if (text)
        put(terminal, tone, text);
    else
        terminal->error = -ENOMEM;
}

void pl_say_section(struct pl_terminal *terminal, const char *title)
{
    fputc('\n', terminal->out);
    pl_say(terminal, PL_TONE_HEADING, "%s", title);
    fputc('\n', terminal->out);
}

void pl_say_json(struct pl_terminal *terminal, const pl_json *value)
{
    PL_AUTO(pl_freep) char *text = value ? pl_json_print_indented(value) : NULL;
    if (text)
        fprintf(terminal->out, "%s\n", text);
    else
        terminal->error = -ENOMEM;
}

void pl_progress(const char *format, ...)
{
    if (!pl_terminal_can_redraw(STDERR_FILENO))
        return;
    va_list arguments;
    va_start(arguments, format);
    PL_AUTO(pl_freep) char *text = pl_printable_format(format, arguments);
    va_end(arguments);
    fprintf(stderr, "\r%.79s\033[K", text ?: "");
}
