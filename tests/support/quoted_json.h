/* JSON for test tables, written with ' in place of ". */
#pragma once

#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "kube/pod.h"
#include "support/test.h"

#define QUOTED_JSON_SIZE 8192

/* Formats its arguments like printf. The caller frees the result. */
#define quoted_json(...)                                                                           \
    ({                                                                                             \
        char quoted_[QUOTED_JSON_SIZE];                                                            \
        snprintf(quoted_, sizeof(quoted_), __VA_ARGS__);                                           \
        parse_quoted(quoted_);                                                                     \
    })

static inline pl_json *parse_quoted(char *text)
{
    pl_json *value = NULL;
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    if (pl_json_parse(text, strlen(text), &value, NULL) < 0)
        fail_msg("not JSON: %s", text);
    return value;
}

/* The pod shop/web with the UID u-1. Each argument is the members of an object, or NULL. */
static inline pl_json *quoted_pod_json(const char *metadata, const char *spec, const char *status)
{
    return quoted_json("{'metadata':{%s%s'namespace':'shop','name':'web','uid':'u-1'},"
                       "'spec':{%s},'status':{%s}}",
                       metadata ?: "", metadata ? "," : "", spec ?: "", status ?: "");
}

static inline struct pl_pod *quoted_pod(const char *metadata, const char *spec, const char *status)
{
    PL_AUTO(pl_json_freep) pl_json *object = quoted_pod_json(metadata, spec, status);
    struct pl_pod *pod = NULL;
    assert_ok(pl_pod_from_json(object, &pod));
    return pod;
}
