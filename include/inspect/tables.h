/* The tables that `top` and `explain` print. */
#pragma once

#include "base/quantity.h"
#include "inspect/grid.h"
#include "inspect/rows.h"

struct pl_table_style {
    bool namespaces;
    bool wide;
    bool bars;
    bool peaks;     /* also if it is not wide */
    bool one_pod;   /* leaves out the columns that say which */
    bool some_pods; /* leaves out a disk's largest pod, which may not be among them */
    int indent;
    int max_width;   /* 0 for any */
    size_t max_rows; /* 0 for all */
};

void pl_tables_print(struct pl_terminal *terminal, const struct pl_rows *rows, enum pl_level level,
                     struct pl_table_style style);

/* Cells that other tables have too. */
void pl_tables_add_place(struct pl_grid *grid, const pl_json *item, const char *kind_key,
                         const char *name_key);
void pl_tables_add_percent(struct pl_grid *grid, double ratio);
void pl_tables_add_growth(struct pl_grid *grid, int64_t bytes_per_second);
void pl_tables_add_time(struct pl_grid *grid, int64_t seconds, const char *suffix);
/* Bytes or inodes, according to the `cause` of a limit or a record. */
struct pl_quantity_text pl_tables_amount(const pl_json *limit, const char *key);
