/* The only door to cJSON, whose own calls ignore case, round integers and accept trailing bytes.
 * Every getter takes NULL, so lookups chain. A path is keys joined by dots; "" is the value itself.
 */
#pragma once

#include <cjson/cJSON.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/cleanup.h"

typedef cJSON pl_json;

/* -EBADMSG if the text is not one whole JSON value; `ret_offset`, if given, then says where. */
int pl_json_parse(const char *text, size_t size, pl_json **ret, size_t *ret_offset);
pl_json *pl_json_copy(const pl_json *value);
/* Gives NULL if there is nothing at the path. */
int pl_json_copy_at(const pl_json *object, const char *path, pl_json **ret);
void pl_json_free(pl_json *value);
PL_DEFINE_CLEANUP(pl_json *, pl_json_free)

/* New strings, or NULL when memory runs out. */
char *pl_json_print(const pl_json *value);
char *pl_json_print_indented(const pl_json *value);

/* By one key, which may hold dots, as labels do. Null values read as absent. */
const pl_json *pl_json_member(const pl_json *object, const char *key);
const pl_json *pl_json_at(const pl_json *object, const char *path);

/* NULL if absent or not a string. */
const char *pl_json_string(const pl_json *object, const char *path);
const char *pl_json_string_or(const pl_json *object, const char *path, const char *fallback);
bool pl_json_string_is(const pl_json *object, const char *path, const char *expected);
bool pl_json_is_true(const pl_json *object, const char *path);
/* -ENOENT if absent, -EINVAL if not a whole number, -ERANGE past 2^53. */
int pl_json_integer(const pl_json *object, const char *path, int64_t *ret);
int64_t pl_json_integer_or(const pl_json *object, const char *path, int64_t fallback);
int pl_json_number(const pl_json *object, const char *path, double *ret);

bool pl_json_is_object(const pl_json *value);
bool pl_json_is_array(const pl_json *value);
bool pl_json_is_bool(const pl_json *value);
bool pl_json_is_null(const pl_json *value);
bool pl_json_equal(const pl_json *a, const pl_json *b);
size_t pl_json_count(const pl_json *container);
void pl_json_remove(pl_json *object, const char *path, const char *key);

static inline const char *pl_json_key(const pl_json *member)
{
    return member->string;
}

static inline const pl_json *pl_json_first(const pl_json *container)
{
    return container ? container->child : NULL;
}

#define PL_JSON_FOREACH(item, container)                                                           \
    for (const pl_json *item = pl_json_first(container); (item); (item) = (item)->next)
