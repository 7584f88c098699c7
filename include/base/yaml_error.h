#pragma once

#include <yaml.h>

#include "base/error.h"

#define pl_yaml_fail(error, mark, code, format, ...)                                               \
    pl_fail((error), (code), "line %zu, column %zu: " format, (mark).line + 1, (mark).column + 1,  \
            ##__VA_ARGS__)

/* Puts in words why the parser failed on this text. Returns -EBADMSG or -ENOMEM. */
int pl_yaml_syntax_error(const yaml_parser_t *parser, const char *text, size_t size,
                         struct pl_error *error);
