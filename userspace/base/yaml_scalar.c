#include "base/yaml_scalar.h"

#include <math.h>
#include <string.h>

#include "base/array.h"

#define EXACT_IN_DOUBLE 0x1p53

/* Kubernetes follows YAML 1.1. */
static const char *const nulls[] = { "", "~", "null", "Null", "NULL" };
static const char *const truths[] = { "true", "True", "TRUE", "yes", "Yes", "YES",
                                      "on",   "On",   "ON",   "y",   "Y" };
static const char *const falsehoods[] = { "false", "False", "FALSE", "no", "No", "NO",
                                          "off",   "Off",   "OFF",   "n",  "N" };

static bool is_one_of(const char *text, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (text[0] == words[i][0] && strcmp(text, words[i]) == 0)
            return true;
    return false;
}

static bool parse_number(const char *text, double *ret)
{
    char digits[64] = "";
    size_t length = 0;
    if (!strchr("+-.0123456789", text[0]) || strlen(text) >= sizeof(digits))
        return false;
    for (; *text; text++)
        if (*text != '_')
            digits[length++] = *text;

    char *end;
    int base = strncmp(digits, "0o", 2) == 0 ? 8 : strncmp(digits, "0b", 2) == 0 ? 2 : 0;
    *ret = (double)(base && digits[2] ? strtoll(digits + 2, &end, base) : strtoll(digits, &end, 0));
    if (*end && strspn(digits, "+-.eE0123456789") == length)
        *ret = strtod(digits, &end);
    return !*end && fabs(*ret) < EXACT_IN_DOUBLE;
}

pl_json *pl_yaml_plain_scalar(const char *text)
{
    double number;
    if (is_one_of(text, nulls, PL_COUNT(nulls)))
        return cJSON_CreateNull();
    if (is_one_of(text, truths, PL_COUNT(truths)))
        return cJSON_CreateTrue();
    if (is_one_of(text, falsehoods, PL_COUNT(falsehoods)))
        return cJSON_CreateFalse();
    if (parse_number(text, &number))
        return cJSON_CreateNumber(number);
    return cJSON_CreateString(text);
}
