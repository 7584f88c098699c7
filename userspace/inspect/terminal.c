#include "inspect/terminal.h"

#include <stdarg.h>
#include <string.h>

#include "base/array.h"
#include "base/log.h"
#include "base/number.h"
#include "base/text.h"

#define GUTTER 2

struct pl_cell {
    char *text;
    enum pl_tone tone;
};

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

__attribute__((format(printf, 1, 0))) static char *printable(const char *format, va_list arguments)
{
    char *raw;
    if (vasprintf(&raw, format, arguments) < 0)
        return NULL;
    char *text = pl_text_printable(raw);
    free(raw);
    return text;
}

static void put(struct pl_terminal *terminal, enum pl_tone tone, const char *text)
{
    static const char *const codes[] = { [PL_TONE_HEADING] = "1",
                                         [PL_TONE_GOOD] = "32",
                                         [PL_TONE_WARNING] = "33",
                                         [PL_TONE_BAD] = "1;31" };
    if (terminal->color && codes[tone])
        fprintf(terminal->out, "\033[%sm%s\033[m", codes[tone], text);
    else
        fputs(text, terminal->out);
}

void pl_say(struct pl_terminal *terminal, enum pl_tone tone, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PL_AUTO(pl_freep) char *text = printable(format, arguments);
    va_end(arguments);

    if (text)
        put(terminal, tone, text);
    else
        terminal->error = -ENOMEM;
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
    PL_AUTO(pl_freep) char *text = printable(format, arguments);
    va_end(arguments);
    fprintf(stderr, "\r%.79s\033[K", text ?: "");
}

void pl_grid_add(struct pl_grid *grid, enum pl_tone tone, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PL_AUTO(pl_freep) char *text = printable(format, arguments);
    va_end(arguments);

    struct pl_cell *cell = text ? PL_APPEND(grid->cells, grid->cell_count) : NULL;
    if (cell)
        *cell = (struct pl_cell){ PL_MOVE(text), tone };
    else
        grid->error = -ENOMEM;
}

void pl_grid_add_heading(struct pl_grid *grid, const char *heading)
{
    bool right = *heading == '>';
    grid->right_aligned |= (unsigned)right << grid->column_count++;
    pl_grid_add(grid, PL_TONE_HEADING, "%s", heading + right);
}

static int width_of(const char *utf8)
{
    int width = 0;
    for (; *utf8; utf8++)
        width += (*utf8 & 0xc0) != 0x80;
    return width;
}

static void print_cells(const struct pl_grid *grid, struct pl_terminal *terminal)
{
    int widths[PL_GRID_COLUMNS] = { 0 }, owed = grid->indent;
    for (size_t i = 0; i < grid->cell_count; i++) {
        int *width = &widths[i % grid->column_count];
        *width = (int)pl_max(*width, width_of(grid->cells[i].text));
    }

    for (size_t i = 0; i < grid->cell_count; i++) {
        const struct pl_cell *cell = &grid->cells[i];
        size_t column = i % grid->column_count;
        int padding = widths[column] - width_of(cell->text);
        bool right = grid->right_aligned & 1U << column;

        /* Spaces are written only before text, so that no line ends in them. */
        owed += right ? padding : 0;
        if (*cell->text) {
            fprintf(terminal->out, "%*s", owed, "");
            put(terminal, cell->tone, cell->text);
            owed = 0;
        }
        owed += GUTTER + (right ? 0 : padding);
        if (column + 1 == grid->column_count) {
            fputc('\n', terminal->out);
            owed = grid->indent;
        }
    }
}

void pl_grid_print(struct pl_grid *grid, struct pl_terminal *terminal)
{
    if (grid->error < 0)
        terminal->error = grid->error;
    else
        print_cells(grid, terminal);
    for (size_t i = 0; i < grid->cell_count; i++)
        free(grid->cells[i].text);
    free(grid->cells);
    *grid = (struct pl_grid){ 0 };
}
