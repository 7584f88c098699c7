#include "base/json.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

#define EXACT_DOUBLE_MAX 0x1p53

int pl_json_parse(const char *text, size_t size, pl_json **ret, size_t *ret_offset)
{
    const char *end = text;
    errno = 0;
    PL_AUTO(pl_json_freep) pl_json *value = cJSON_ParseWithLengthOpts(text, size, &end, false);
    if (!value && errno == ENOMEM)
        return -ENOMEM;

    while (value && end < text + size && *end && strchr(" \t\r\n", *end))
        end++;
    if (!value || end != text + size) {
        if (ret_offset)
            *ret_offset = (size_t)(end - text);
        return -EBADMSG;
    }
    *ret = PL_MOVE(value);
    return 0;
}

pl_json *pl_json_copy(const pl_json *value)
{
    return cJSON_Duplicate(value, true);
}

int pl_json_copy_at(const pl_json *object, const char *path, pl_json **ret)
{
    const pl_json *value = pl_json_at(object, path);
    *ret = value ? pl_json_copy(value) : NULL;
    return value && !*ret ? -ENOMEM : 0;
}

void pl_json_free(pl_json *value)
{
    cJSON_Delete(value);
}

char *pl_json_print(const pl_json *value)
{
    return cJSON_PrintUnformatted(value);
}

char *pl_json_print_indented(const pl_json *value)
{
    return cJSON_Print(value);
}

static const pl_json *find_member(const pl_json *object, const char *key, size_t key_length)
{
    if (!cJSON_IsObject(object))
        return NULL;
    PL_JSON_FOREACH (member, object)
        if (strncmp(member->string, key, key_length) == 0 && !member->string[key_length])
            return cJSON_IsNull(member) ? NULL : member;
    return NULL;
}

const pl_json *pl_json_member(const pl_json *object, const char *key)
{
    return find_member(object, key, strlen(key));
}

const pl_json *pl_json_at(const pl_json *object, const char *path)
{
    while (object && *path) {
        size_t length = strcspn(path, ".");
        object = find_member(object, path, length);
        path += length + (path[length] == '.');
    }
    return object;
}

const char *pl_json_string(const pl_json *object, const char *path)
{
    const pl_json *value = pl_json_at(object, path);
    return value && cJSON_IsString(value) ? value->valuestring : NULL;
}

const char *pl_json_string_or(const pl_json *object, const char *path, const char *fallback)
{
    return pl_json_string(object, path) ?: fallback;
}

bool pl_json_string_is(const pl_json *object, const char *path, const char *expected)
{
    return pl_text_equal(pl_json_string(object, path), expected);
}

bool pl_json_is_true(const pl_json *object, const char *path)
{
    return cJSON_IsTrue(pl_json_at(object, path));
}

int pl_json_number(const pl_json *object, const char *path, double *ret)
{
    const pl_json *value = pl_json_at(object, path);
    if (!value)
        return -ENOENT;
    if (!cJSON_IsNumber(value) && !cJSON_IsRaw(value))
        return -EINVAL;
    *ret = cJSON_IsRaw(value) ? strtod(value->valuestring, NULL) : value->valuedouble;
    return 0;
}

int pl_json_integer(const pl_json *object, const char *path, int64_t *ret)
{
    double number;
    int r = pl_json_number(object, path, &number);
    if (r < 0)
        return r;
    if (number != floor(number))
        return -EINVAL;
    if (fabs(number) >= EXACT_DOUBLE_MAX)
        return -ERANGE;
    *ret = (int64_t)number;
    return 0;
}

int64_t pl_json_integer_or(const pl_json *object, const char *path, int64_t fallback)
{
    int64_t value;
    return pl_json_integer(object, path, &value) < 0 ? fallback : value;
}

bool pl_json_is_object(const pl_json *value)
{
    return cJSON_IsObject(value);
}

bool pl_json_is_array(const pl_json *value)
{
    return cJSON_IsArray(value);
}

bool pl_json_is_bool(const pl_json *value)
{
    return cJSON_IsBool(value);
}

bool pl_json_is_null(const pl_json *value)
{
    return cJSON_IsNull(value);
}

bool pl_json_equal(const pl_json *a, const pl_json *b)
{
    return a == b || cJSON_Compare(a, b, true);
}

size_t pl_json_count(const pl_json *container)
{
    return (size_t)cJSON_GetArraySize(container);
}

void pl_json_remove(pl_json *object, const char *path, const char *key)
{
    pl_json *parent = (pl_json *)pl_json_at(object, path);
    if (cJSON_IsObject(parent))
        cJSON_DeleteItemFromObjectCaseSensitive(parent, key);
}
