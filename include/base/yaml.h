/* YAML or JSON, read as kubectl reads it, into pl_json. Errors name the line. */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "base/number.h"
#include "base/slips.h"

#define PL_YAML_MAX_BYTES (512 * PL_MIB)
#define PL_YAML_MAX_DEPTH 100
/* The memory that copies made for aliases and merge keys may take, in all. */
#define PL_YAML_MAX_EXPANSION_BYTES (128 * PL_MIB)

/* Gives an array of the documents that are not empty, and notes each value that a repeated key or a
 * merge replaces. `slips` may be NULL. -EBADMSG for bad syntax, -E2BIG past a limit. */
int pl_yaml_parse_all(const char *text, size_t size, pl_json **ret, struct pl_slips *slips,
                      struct pl_error *error);

/* The first document alone. An empty text gives an empty object. */
int pl_yaml_parse(const char *text, size_t size, pl_json **ret, struct pl_slips *slips,
                  struct pl_error *error);
