/* The bodies of /v1/usage and /v1/files. docs/commands.md describes them. */
#pragma once

#include "api/view.h"
#include "base/json_builder.h"

struct pl_usage_query {
    const char *namespace; /* NULL for all */
    const char *pod;       /* NULL for all */
    bool privileged;       /* adds what the API server guards: labels and eviction records */
};

void pl_usage_json(struct pl_json_builder *json, const struct pl_view *view,
                   const struct pl_usage_query *query);
void pl_files_json(struct pl_json_builder *json, const struct pl_survey_file *files, size_t count);
