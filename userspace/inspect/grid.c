/* libsmartcols aligns and colours. What a narrow window does without is chosen here, since the
 * library would cut off the ends of names, where replicas differ. */
#include "inspect/grid.h"

#include <libsmartcols/libsmartcols.h>
#include <locale.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"

#define GUTTER "  "
/* Names are cut to the first width before any column is left out, and to the second after. */
#define AMPLE_NAME_WIDTH 32
#define LEAST_NAME_WIDTH 9

PL_DEFINE_CLEANUP(struct libscols_iter *, scols_free_iter)
PL_DEFINE_CLEANUP(locale_t, freelocale)

struct layout {
    int widths[PL_GRID_COLUMNS];
    size_t count; /* of the columns that are shown */
};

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

/* Takes `text`. */
static int add_cell(struct pl_grid *grid, enum pl_tone tone, char *text)
{
    size_t column = grid->cell_count++ % grid->column_count;
    if (column == 0)
        grid->row = scols_table_new_line(grid->table, NULL);
    if (!text || scols_line_refer_data(grid->row, column, text) < 0) {
        free(text);
        return -ENOMEM;
    }
    grid->widths[column] = (int)pl_max(grid->widths[column], width_of(text));
    return scols_cell_set_color(scols_line_get_cell(grid->row, column), pl_tone_color(tone));
}

void pl_grid_add(struct pl_grid *grid, enum pl_tone tone, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    grid->error = grid->error ?: add_cell(grid, tone, pl_printable_format(format, arguments));
    va_end(arguments);
}

/* Headings are an ordinary row, so that they are shortened and indented like the rest. */
void pl_grid_add_heading(struct pl_grid *grid, const char *heading)
{
    bool right = *heading == '>', name = *heading == '~';
    grid->table = grid->table ?: scols_new_table();
    grid->names |= (unsigned)name << grid->column_count++;
    struct libscols_column *column =
        scols_table_new_column(grid->table, NULL, 0, right ? SCOLS_FL_RIGHT : 0);
    /* Cells come with their own escapes. */
    if (!column || scols_column_set_safechars(column, "\\") < 0)
        grid->error = -ENOMEM;
    pl_grid_add(grid, PL_TONE_HEADING, "%s", heading + (right || name));
}

static bool overflows(const struct pl_grid *grid, const struct layout *layout)
{
    int width = grid->indent - (int)strlen(GUTTER);
    for (size_t i = 0; i < layout->count; i++)
        width += (int)strlen(GUTTER) + layout->widths[i];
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
    memcpy(whole.widths, grid->widths, sizeof(whole.widths));

    for (;; whole.count--) {
        struct layout fitted = whole;
        shorten_names(grid, &fitted,
                      whole.count > grid->essential_columns ? AMPLE_NAME_WIDTH : LEAST_NAME_WIDTH);
        if (fitted.count <= 1 || !overflows(grid, &fitted))
            return fitted;
    }
}

static int replace_text(struct libscols_cell *cell, char *text)
{
    return text ? scols_cell_refer_data(cell, text) : -ENOMEM;
}

static int cut_middle(struct libscols_cell *cell, int width)
{
    const char *text = scols_cell_get_data(cell) ?: "";
    int excess = width_of(text) - width;
    if (excess <= 0)
        return 0;
    const char *cut = skip_characters(text, (width - 1) / 2);
    return replace_text(
        cell, pl_text_format("%.*s~%s", (int)(cut - text), text, skip_characters(cut, excess + 1)));
}

static int fit_row(struct libscols_line *row, const struct layout *layout, int indent)
{
    for (size_t i = 0; i < layout->count; i++)
        if (cut_middle(scols_line_get_cell(row, i), layout->widths[i]) < 0)
            return -ENOMEM;
    struct libscols_cell *first = scols_line_get_cell(row, 0);
    return replace_text(first, pl_text_format("%*s%s", indent, "", scols_cell_get_data(first)));
}

static int fit(struct pl_grid *grid)
{
    struct layout layout = lay_out(grid);
    for (size_t i = layout.count; i < grid->column_count; i++)
        scols_column_set_flags(scols_table_get_column(grid->table, i), SCOLS_FL_HIDDEN);

    PL_AUTO(scols_free_iterp) struct libscols_iter *each = scols_new_iter(SCOLS_ITER_FORWARD);
    int r = each ? 0 : -ENOMEM;
    for (struct libscols_line *row; r == 0 && scols_table_next_line(grid->table, each, &row) == 0;)
        r = fit_row(row, &layout, grid->indent);
    return r;
}

static int print_table(struct libscols_table *table, struct pl_terminal *terminal)
{
    scols_table_set_stream(table, terminal->out);
    scols_table_set_termforce(table, SCOLS_TERMFORCE_NEVER);
    scols_table_enable_colors(table, terminal->color);
    scols_table_enable_noheadings(table, true);
    scols_table_enable_minout(table, true);

    /* Cells are valid UTF-8, whatever the user's locale. A system that lacks this one gets \xNN for
     * what is not ASCII: the library loops for ever on raw text that it cannot decode. */
    PL_AUTO(freelocalep) locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    scols_table_enable_noencoding(table, utf8 != NULL);
    locale_t previous = uselocale(utf8);
    int r = scols_table_set_column_separator(table, GUTTER) ?: scols_print_table(table);
    uselocale(previous);
    return r;
}

void pl_grid_print(struct pl_grid *grid, struct pl_terminal *terminal)
{
    int r = grid->error ?: fit(grid) ?: print_table(grid->table, terminal);
    if (r < 0)
        terminal->error = r;
    scols_unref_table(grid->table);
    *grid = (struct pl_grid){ 0 };
}

void pl_grid_add_headings(struct pl_grid *grid, const char *const *headings)
{
    for (; *headings; headings++)
        pl_grid_add_heading(grid, *headings);
}
