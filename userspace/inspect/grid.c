#include "inspect/grid.h"

#include "base/array.h"
#include "base/number.h"

#define GUTTER 2
/* Names are cut to the first width before any column is left out, and to the second after. */
#define AMPLE_NAME_WIDTH 32
#define LEAST_NAME_WIDTH 9

struct pl_cell {
    char *text;
    enum pl_tone tone;
};

struct layout {
    int widths[PL_GRID_COLUMNS];
    size_t count; /* of the columns that are shown */
};

void pl_grid_add(struct pl_grid *grid, enum pl_tone tone, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PL_AUTO(pl_freep) char *text = pl_printable_format(format, arguments);
    va_end(arguments);

    struct pl_cell *cell = text ? PL_APPEND(grid->cells, grid->cell_count) : NULL;
    if (cell)
        *cell = (struct pl_cell){ PL_MOVE(text), tone };
    else
        grid->error = -ENOMEM;
}

void pl_grid_add_heading(struct pl_grid *grid, const char *heading)
{
    bool right = *heading == '>', name = *heading == '~';
    grid->right_aligned |= (unsigned)right << grid->column_count;
    grid->names |= (unsigned)name << grid->column_count++;
    pl_grid_add(grid, PL_TONE_HEADING, "%s", heading + (right || name));
}

static bool starts_a_character(char byte)
{
    return (byte & 0xc0) != 0x80;
}

static int width_of(const char *utf8)
{
    int width = 0;
    for (; *utf8; utf8++)
        width += starts_a_character(*utf8);
    return width;
}

static const char *skip_characters(const char *utf8, int count)
{
    while (count > 0)
        count -= starts_a_character(*++utf8);
    return utf8;
}

static bool overflows(const struct pl_grid *grid, const struct layout *layout)
{
    int width = grid->indent - GUTTER;
    for (size_t i = 0; i < layout->count; i++)
        width += GUTTER + layout->widths[i];
    return grid->max_width > 0 && width > grid->max_width;
}

static void shorten_names(const struct pl_grid *grid, struct layout *layout, int least_width)
{
    while (overflows(grid, layout)) {
        int *widest = &least_width;
        for (size_t i = 0; i < layout->count; i++)
            if (grid->names & 1U << i && layout->widths[i] > *widest)
                widest = &layout->widths[i];
        if (widest == &least_width)
            return;
        (*widest)--;
    }
}

static struct layout lay_out(const struct pl_grid *grid)
{
    struct layout whole = { .count = grid->column_count };
    for (size_t i = 0; i < grid->cell_count; i++) {
        int *width = &whole.widths[i % grid->column_count];
        *width = (int)pl_max(*width, width_of(grid->cells[i].text));
    }

    for (;; whole.count--) {
        struct layout fitted = whole;
        shorten_names(grid, &fitted,
                      whole.count > grid->essential_columns ? AMPLE_NAME_WIDTH : LEAST_NAME_WIDTH);
        if (fitted.count <= 1 || !overflows(grid, &fitted))
            return fitted;
    }
}

/* The middle goes, since replicas differ only at the end. */
static void print_cell(struct pl_terminal *terminal, const struct pl_cell *cell, int width)
{
    int excess = width_of(cell->text) - width;
    if (excess <= 0) {
        pl_say(terminal, cell->tone, "%s", cell->text);
        return;
    }
    const char *cut = skip_characters(cell->text, (width - 1) / 2);
    pl_say(terminal, cell->tone, "%.*s~%s", (int)(cut - cell->text), cell->text,
           skip_characters(cut, excess + 1));
}

static void print_row(const struct pl_grid *grid, const struct layout *layout,
                      const struct pl_cell *cells, struct pl_terminal *terminal)
{
    /* Spaces are written only before text, so that no line ends in them. */
    int owed = grid->indent;

    for (size_t i = 0; i < layout->count; i++) {
        int padding = (int)pl_max(layout->widths[i] - width_of(cells[i].text), 0);
        bool right = grid->right_aligned & 1U << i;

        owed += right ? padding : 0;
        if (*cells[i].text) {
            fprintf(terminal->out, "%*s", owed, "");
            print_cell(terminal, &cells[i], layout->widths[i]);
            owed = 0;
        }
        owed += GUTTER + (right ? 0 : padding);
    }
    fputc('\n', terminal->out);
}

void pl_grid_print(struct pl_grid *grid, struct pl_terminal *terminal)
{
    if (grid->error < 0) {
        terminal->error = grid->error;
    } else {
        struct layout layout = lay_out(grid);
        for (size_t i = 0; i < grid->cell_count; i += grid->column_count)
            print_row(grid, &layout, &grid->cells[i], terminal);
    }
    for (size_t i = 0; i < grid->cell_count; i++)
        free(grid->cells[i].text);
    free(grid->cells);
    *grid = (struct pl_grid){ 0 };
}
