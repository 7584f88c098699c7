#include "kube/selector.h"

#include <ctype.h>

#include "base/text.h"

static const char *label_value(const pl_json *labels, const char *key)
{
    return pl_json_string(pl_json_member(labels, key), "");
}

bool pl_values_include(const pl_json *values, const char *value)
{
    PL_JSON_FOREACH (item, values)
        if (value && pl_json_string_is(item, "", value))
            return true;
    return false;
}

static bool parse_integer(const char *text, long long *ret)
{
    char *end;
    if (!text || isspace((unsigned char)*text))
        return false;
    errno = 0;
    *ret = strtoll(text, &end, 10);
    return errno == 0 && end != text && !*end;
}

/* `value` is NULL if there is no such label. */
static bool expression_matches(const pl_json *expression, const char *value)
{
    const char *test = pl_json_string(expression, "operator");
    const pl_json *values = pl_json_at(expression, "values");
    long long number, bound;

    if (pl_text_equal(test, "In"))
        return pl_values_include(values, value);
    if (pl_text_equal(test, "NotIn"))
        return !pl_values_include(values, value);
    if (pl_text_equal(test, "Exists"))
        return value;
    if (pl_text_equal(test, "DoesNotExist"))
        return !value;
    if (!parse_integer(value, &number) ||
        !parse_integer(pl_json_string(pl_json_first(values), ""), &bound))
        return false;
    return pl_text_equal(test, "Gt") ? number > bound : pl_text_equal(test, "Lt") && number < bound;
}

static const char *value_for(const pl_json *expression, const pl_json *labels)
{
    return label_value(labels, pl_json_string_or(expression, "key", ""));
}

static bool expressions_match(const pl_json *expressions, const pl_json *labels)
{
    PL_JSON_FOREACH (expression, expressions)
        if (!expression_matches(expression, value_for(expression, labels)))
            return false;
    return true;
}

bool pl_labels_include(const pl_json *labels, const pl_json *wanted)
{
    PL_JSON_FOREACH (label, wanted) {
        const char *value = pl_json_key(label) ? label_value(labels, pl_json_key(label)) : NULL;
        if (!value || !pl_json_string_is(label, "", value))
            return false;
    }
    return true;
}

bool pl_selector_matches(const pl_json *selector, const pl_json *labels)
{
    return pl_json_is_object(selector) &&
           pl_labels_include(labels, pl_json_at(selector, "matchLabels")) &&
           expressions_match(pl_json_at(selector, "matchExpressions"), labels);
}

/* An empty term selects no node. The only field is metadata.name. */
static bool term_matches(const pl_json *term, const char *name, const pl_json *labels)
{
    const pl_json *expressions = pl_json_at(term, "matchExpressions");
    const pl_json *fields = pl_json_at(term, "matchFields");
    PL_JSON_FOREACH (field, fields)
        if (!expression_matches(field, name))
            return false;
    return (pl_json_first(expressions) || pl_json_first(fields)) &&
           expressions_match(expressions, labels);
}

bool pl_node_selector_matches(const pl_json *selector, const char *name, const pl_json *labels)
{
    PL_JSON_FOREACH (term, pl_json_at(selector, "nodeSelectorTerms"))
        if (term_matches(term, name, labels))
            return true;
    return !selector;
}

static bool topology_matches(const pl_json *expressions, const pl_json *labels)
{
    PL_JSON_FOREACH (expression, expressions)
        if (!pl_values_include(pl_json_at(expression, "values"), value_for(expression, labels)))
            return false;
    return pl_json_first(expressions);
}

bool pl_topology_allows(const pl_json *terms, const pl_json *labels)
{
    PL_JSON_FOREACH (term, terms)
        if (topology_matches(pl_json_at(term, "matchLabelExpressions"), labels))
            return true;
    return !pl_json_first(terms);
}

struct pl_label_filter pl_label_filter_of(const pl_json *labels)
{
    struct pl_label_filter filter = { 0 };
    PL_JSON_FOREACH (label, pl_json_is_object(labels) ? labels : NULL) {
        uint32_t hash =
            pl_text_hash(pl_json_key(label)) ^ pl_text_hash(pl_json_string_or(label, "", ""));
        size_t bit = (hash ^ hash >> 16) % (PL_COUNT(filter.bits) * 64);
        filter.bits[bit / 64] |= UINT64_C(1) << bit % 64;
    }
    return filter;
}
