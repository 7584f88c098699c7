/* Shows recommendations: as a table, as JSON, as a patch, and as one workload's story. */
#pragma once

#include "history/recommend.h"
#include "inspect/histories.h"
#include "inspect/tables.h"

struct pl_advice_style {
    int64_t min_history_ns;
    int64_t now_ns;
    bool namespaces;
    bool wide;
    bool is_asked_for; /* the user named the workload */
};

/* The most urgent first. */
int pl_advice_sort(struct pl_histories *histories, int64_t min_history_ns);

void pl_advice_print_table(struct pl_terminal *terminal, const struct pl_histories *histories,
                           struct pl_advice_style style);
/* Into an open object. */
void pl_advice_add_json(struct pl_json_builder *json, const struct pl_history *history,
                        int64_t min_history_ns);
/* What `explain` shows of a workload. */
void pl_advice_explain(struct pl_terminal *terminal, const struct pl_history *history, bool as_json,
                       struct pl_advice_style style);

/* Reads each workload's template, and prints a strategic merge patch for those that need one.
 * Returns how many got none. */
size_t pl_advice_print_patches(struct pl_terminal *terminal, struct pl_kube *kube,
                               const struct pl_histories *histories, struct pl_advice_style style);

/* "180Mi", or ">=180Mi" for a figure that is only "at least". */
struct pl_quantity_text pl_high_format(struct pl_high high);
