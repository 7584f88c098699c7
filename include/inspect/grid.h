/* Cells in aligned columns, fitted to a width if there is one. */
#pragma once

#include "inspect/terminal.h"

#define PL_GRID_COLUMNS 24

/* Cells are added row by row, headings first. */
struct pl_grid {
    int indent;
    int max_width;            /* 0 for any */
    size_t essential_columns; /* those after them are left out before a name is cut short */

    struct libscols_table *table;
    struct libscols_line *row; /* the one being filled */
    size_t column_count;
    size_t cell_count;
    unsigned names; /* a bit for each column */
    int widths[PL_GRID_COLUMNS];
    int error;
};

__attribute__((format(printf, 3, 4))) void pl_grid_add(struct pl_grid *grid, enum pl_tone tone,
                                                       const char *format, ...);
/* Begins a grid. A heading that starts with '>' is that of a right-aligned column, and one that
 * starts with '~' that of names, which may be shortened. */
void pl_grid_add_heading(struct pl_grid *grid, const char *heading);
/* The list ends in NULL. */
void pl_grid_add_headings(struct pl_grid *grid, const char *const *headings);
/* Also empties the grid. */
void pl_grid_print(struct pl_grid *grid, struct pl_terminal *terminal);
