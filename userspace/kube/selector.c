#include "kube/selector.h"

#include "base/text.h"

static const char *label_value(const pl_json *labels, const char *key)
{
    return pl_json_string(pl_json_member(labels, key), "");
}

static bool is_listed(const char *value, const pl_json *values)
{
    PL_JSON_FOREACH (item, values)
        if (value && pl_json_string_is(item, "", value))
            return true;
    return false;
}

static bool expression_matches(const pl_json *expression, const pl_json *labels)
{
    const char *value = label_value(labels, pl_json_string_or(expression, "key", ""));
    const char *test = pl_json_string(expression, "operator");

    if (pl_text_equal(test, "In"))
        return is_listed(value, pl_json_at(expression, "values"));
    if (pl_text_equal(test, "NotIn"))
        return !is_listed(value, pl_json_at(expression, "values"));
    if (pl_text_equal(test, "Exists"))
        return value;
    if (pl_text_equal(test, "DoesNotExist"))
        return !value;
    return false;
}

bool pl_selector_matches(const pl_json *selector, const pl_json *labels)
{
    if (!pl_json_is_object(selector))
        return false;

    PL_JSON_FOREACH (wanted, pl_json_at(selector, "matchLabels")) {
        const char *key = pl_json_key(wanted);
        const char *value = key ? label_value(labels, key) : NULL;
        if (!value || !pl_json_string_is(wanted, "", value))
            return false;
    }
    PL_JSON_FOREACH (expression, pl_json_at(selector, "matchExpressions"))
        if (!expression_matches(expression, labels))
            return false;
    return true;
}
