#pragma once

#include <stdbool.h>

#include "base/json.h"

/* Whether a LabelSelector (matchLabels and matchExpressions) selects an object with these labels.
 * An absent selector selects nothing, an empty one everything, an unknown operator nothing. */
bool pl_selector_matches(const pl_json *selector, const pl_json *labels);
