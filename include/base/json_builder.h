/* Builds a JSON value top down. A failure is remembered and reported once, at the end.
 *
 *     struct pl_json_builder json = { 0 };
 *     pl_json_open_object(&json, NULL);
 *     pl_json_add_integer(&json, "usedBytes", used);
 *     r = pl_json_finish_text(&json, &text);
 *
 * The key is NULL for the root and inside arrays. Finishing closes whatever is still open. */
#pragma once

#include "base/json.h"

#define PL_JSON_BUILDER_DEPTH 128

struct pl_json_builder {
    pl_json *root;
    pl_json *open[PL_JSON_BUILDER_DEPTH];
    size_t depth;
    int error;
};

void pl_json_open_object(struct pl_json_builder *json, const char *key);
void pl_json_open_array(struct pl_json_builder *json, const char *key);
void pl_json_close(struct pl_json_builder *json);

/* Adds nothing if `value` is NULL. Bytes that are not UTF-8 become \xNN. */
void pl_json_add_string(struct pl_json_builder *json, const char *key, const char *value);
/* Printed digit for digit, over the whole range. */
void pl_json_add_integer(struct pl_json_builder *json, const char *key, int64_t value);
void pl_json_add_number(struct pl_json_builder *json, const char *key, double value);
void pl_json_add_bool(struct pl_json_builder *json, const char *key, bool value);
void pl_json_add_null(struct pl_json_builder *json, const char *key);
/* Adds nothing if `value` is NULL. */
void pl_json_add_copy(struct pl_json_builder *json, const char *key, const pl_json *value);

/* Each of these leaves the builder empty. */
int pl_json_finish(struct pl_json_builder *json, pl_json **ret);
int pl_json_finish_text(struct pl_json_builder *json, char **ret);
void pl_json_discard(struct pl_json_builder *json);
