#include "base/json_builder.h"

#include <inttypes.h>

#include "base/text.h"

/* From here on cJSON prints a number with an exponent. */
#define PLAIN_NUMBER_LIMIT INT64_C(1000000000000000)

static int attach(struct pl_json_builder *json, const char *key, pl_json *value)
{
    if (!value)
        return -ENOMEM;
    if (!json->root) {
        json->root = value;
        return 0;
    }
    if (json->depth == 0)
        return -EINVAL;

    pl_json *parent = json->open[json->depth - 1];
    if (cJSON_IsArray(parent))
        return cJSON_AddItemToArray(parent, value) ? 0 : -ENOMEM;
    if (!key)
        return -EINVAL;
    return cJSON_AddItemToObject(parent, key, value) ? 0 : -ENOMEM;
}

/* Owns `value`, which is NULL when making it failed. */
static void add(struct pl_json_builder *json, const char *key, pl_json *value)
{
    if (!json->error)
        json->error = attach(json, key, value);
    if (json->error)
        cJSON_Delete(value);
}

static void open_container(struct pl_json_builder *json, const char *key, pl_json *container)
{
    if (json->depth == PL_JSON_BUILDER_DEPTH)
        json->error = -E2BIG;
    add(json, key, container);
    if (!json->error)
        json->open[json->depth++] = container;
}

void pl_json_open_object(struct pl_json_builder *json, const char *key)
{
    open_container(json, key, cJSON_CreateObject());
}

void pl_json_open_array(struct pl_json_builder *json, const char *key)
{
    open_container(json, key, cJSON_CreateArray());
}

void pl_json_close(struct pl_json_builder *json)
{
    if (json->depth > 0)
        json->depth--;
}

void pl_json_add_string(struct pl_json_builder *json, const char *key, const char *value)
{
    if (!value)
        return;
    PL_AUTO(pl_freep) char *valid = pl_text_valid_utf8(value);
    add(json, key, valid ? cJSON_CreateString(valid) : NULL);
}

void pl_json_add_integer(struct pl_json_builder *json, const char *key, int64_t value)
{
    if (value > -PLAIN_NUMBER_LIMIT && value < PLAIN_NUMBER_LIMIT) {
        pl_json_add_number(json, key, (double)value);
        return;
    }
    char digits[sizeof("-9223372036854775808")];
    snprintf(digits, sizeof(digits), "%" PRId64, value);
    add(json, key, cJSON_CreateRaw(digits));
}

void pl_json_add_number(struct pl_json_builder *json, const char *key, double value)
{
    add(json, key, cJSON_CreateNumber(value));
}

void pl_json_add_bool(struct pl_json_builder *json, const char *key, bool value)
{
    add(json, key, cJSON_CreateBool(value));
}

void pl_json_add_null(struct pl_json_builder *json, const char *key)
{
    add(json, key, cJSON_CreateNull());
}

void pl_json_add_copy(struct pl_json_builder *json, const char *key, const pl_json *value)
{
    if (value)
        add(json, key, pl_json_copy(value));
}

void pl_json_discard(struct pl_json_builder *json)
{
    cJSON_Delete(json->root);
    json->root = NULL;
    json->depth = 0;
    json->error = 0;
}

int pl_json_finish(struct pl_json_builder *json, pl_json **ret)
{
    int r = json->error;
    if (r == 0 && !json->root)
        r = -EINVAL;
    if (r == 0)
        *ret = PL_MOVE(json->root);
    pl_json_discard(json);
    return r;
}

int pl_json_finish_text(struct pl_json_builder *json, char **ret)
{
    PL_AUTO(pl_json_freep) pl_json *value = NULL;
    int r = pl_json_finish(json, &value);
    if (r < 0)
        return r;

    char *text = pl_json_print(value);
    if (!text)
        return -ENOMEM;
    *ret = text;
    return 0;
}
