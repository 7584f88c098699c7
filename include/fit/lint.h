/* Refuses the slips that would otherwise read as a pod that asks for less: a misspelt key, a block
 * at the wrong depth, a list for a mapping. Each error begins with a path. */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "base/slips.h"

/* A Pod or a pod template that is to be scheduled. */
int pl_fit_lint_pod(const pl_json *pod, struct pl_error *error);
/* One that stands in a cluster, and may be no more than a sketch. */
int pl_fit_lint_placed_pod(const pl_json *pod, struct pl_error *error);
/* What surrounds a pod template. */
int pl_fit_lint_workload(const pl_json *workload, struct pl_error *error);

/* Notes what the API server would accept in a pod or a template, but hardly as it was meant. */
void pl_fit_note_slips(const pl_json *pod, struct pl_slips *slips);

/* Whether `written` is that word but for its case, or for spaces and marks around it. */
bool pl_fit_is_miswritten(const char *written, const char *right);
