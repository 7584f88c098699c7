#pragma once

#include "base/error.h"
#include "base/json.h"

/* From what `kubectl -l` takes, such as "app=web,tier in (a,b),!canary", to a LabelSelector. */
int pl_label_query_parse(const char *text, pl_json **ret, struct pl_error *error);
