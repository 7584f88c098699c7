#pragma once

#include "base/json.h"

/* What an unquoted scalar means: null, a boolean, a number or text. A whole number that a double
 * cannot hold stays text, so that no digit is lost. NULL when memory runs out. */
pl_json *pl_yaml_plain_scalar(const char *text);
