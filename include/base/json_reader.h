/* Reads the fields of a stored object, which a person may have edited. The first failure is kept,
 * and later reads give harmless values, so the caller checks once, at the end. */
#pragma once

#include "base/error.h"
#include "base/json.h"

struct pl_json_reader {
    int result; /* -EBADMSG or -ENOMEM */
    struct pl_error *error;
};

void pl_read_complain(struct pl_json_reader *reader, const char *field, const char *problem);
/* Returns `allocation`, and fails if that is NULL. */
void *pl_read_need(struct pl_json_reader *reader, void *allocation);

/* New strings. */
char *pl_read_text(struct pl_json_reader *reader, const pl_json *object, const char *path);
char *pl_read_optional_text(struct pl_json_reader *reader, const pl_json *object, const char *path);
/* They saturate. An amount is not negative. */
int64_t pl_read_integer(struct pl_json_reader *reader, const pl_json *object, const char *path,
                        int64_t fallback);
int64_t pl_read_amount(struct pl_json_reader *reader, const pl_json *object, const char *path,
                       int64_t fallback);
int64_t pl_read_required_amount(struct pl_json_reader *reader, const pl_json *object,
                                const char *path);
/* 0 if absent. */
int64_t pl_read_time(struct pl_json_reader *reader, const pl_json *object, const char *path);
/* NULL if absent. */
const pl_json *pl_read_list(struct pl_json_reader *reader, const pl_json *object, const char *path);
