#include "inspect/label_query.h"

#include <string.h>

#include "base/json_builder.h"

#define DELIMITERS " \t,=!()<>"

struct word {
    char text[320]; /* a key's prefix takes 253, and its name 63 */
};

static bool take(const char **rest, const char *symbol)
{
    *rest += strspn(*rest, " \t");
    bool found = strncmp(*rest, symbol, strlen(symbol)) == 0;
    *rest += found ? strlen(symbol) : 0;
    return found;
}

/* What is too long stays in `rest`, and is refused there. */
static struct word take_word(const char **rest)
{
    struct word word;
    take(rest, "");
    snprintf(word.text, sizeof(word.text), "%.*s", (int)strcspn(*rest, DELIMITERS), *rest);
    *rest += strlen(word.text);
    return word;
}

static void open_values(struct pl_json_builder *json, bool wanted)
{
    pl_json_add_string(json, "operator", wanted ? "In" : "NotIn");
    pl_json_open_array(json, "values");
}

static bool take_one_value(const char **rest, struct pl_json_builder *json, bool wanted)
{
    open_values(json, wanted);
    pl_json_add_string(json, NULL, take_word(rest).text);
    pl_json_close(json);
    return true;
}

static bool take_set(const char **rest, struct pl_json_builder *json, bool wanted)
{
    if (!take(rest, "("))
        return false;
    open_values(json, wanted);
    do
        pl_json_add_string(json, NULL, take_word(rest).text);
    while (take(rest, ","));
    pl_json_close(json);
    return take(rest, ")");
}

static bool take_requirement(const char **rest, struct pl_json_builder *json)
{
    bool absent = take(rest, "!");
    struct word key = take_word(rest);
    if (!*key.text)
        return false;
    pl_json_add_string(json, "key", key.text);

    if (!absent && take(rest, "!="))
        return take_one_value(rest, json, false);
    if (!absent && (take(rest, "==") || take(rest, "=")))
        return take_one_value(rest, json, true);
    if (!absent && take(rest, "notin"))
        return take_set(rest, json, false);
    if (!absent && take(rest, "in"))
        return take_set(rest, json, true);
    pl_json_add_string(json, "operator", absent ? "DoesNotExist" : "Exists");
    return true;
}

int pl_label_query_parse(const char *text, pl_json **ret, struct pl_error *error)
{
    PL_AUTO(pl_json_discard) struct pl_json_builder json = { 0 };
    const char *rest = text + strspn(text, " \t");
    bool sound = true;

    pl_json_open_object(&json, NULL);
    pl_json_open_array(&json, "matchExpressions");
    for (bool more = *rest; more; more = sound && take(&rest, ",")) {
        pl_json_open_object(&json, NULL);
        sound = take_requirement(&rest, &json);
        pl_json_close(&json);
    }
    if (!sound || *rest)
        return pl_fail(error, -EINVAL,
                       "\"%s\" is not a label selector: write one such as app=web,tier in (a,b)",
                       text);
    int r = pl_json_finish(&json, ret);
    return r < 0 ? pl_fail(error, r, "%m") : 0;
}
