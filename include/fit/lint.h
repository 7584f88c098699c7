#pragma once

#include "base/error.h"
#include "base/json.h"

/* Refuses the slips in a pod's spec that would otherwise read as a pod that asks for less: a
 * misspelt key, a block at the wrong depth, a list for a mapping. The error begins with a path. */
int pl_fit_lint_pod(const pl_json *pod, struct pl_error *error);
