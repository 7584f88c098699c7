/* Kubernetes quantities in exact integer arithmetic. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/json.h"

enum pl_quantity_family {
    PL_QUANTITY_DECIMAL,  /* 100M */
    PL_QUANTITY_BINARY,   /* 100Mi */
    PL_QUANTITY_EXPONENT, /* 1e8 */
};

/* Saturates at 10^28 units, far past anything that 64 bits hold. */
struct pl_quantity {
    __int128 nanos;
    enum pl_quantity_family family;
};

struct pl_quantity_text {
    char text[48];
};

int pl_quantity_parse(const char *text, struct pl_quantity *ret);
/* From a string or a bare number. -ENOENT for NULL or null, -EINVAL for anything else. */
int pl_quantity_from_json(const pl_json *value, struct pl_quantity *ret);
struct pl_quantity pl_quantity_from_bytes(int64_t bytes);

/* A sum keeps the family of its first term that is not zero. */
struct pl_quantity pl_quantity_add(struct pl_quantity a, struct pl_quantity b);

/* Rounded away from zero, saturating. */
int64_t pl_quantity_value(struct pl_quantity quantity);

/* The API server's canonical spelling: 1.5Gi is "1536Mi". */
struct pl_quantity_text pl_quantity_format(struct pl_quantity quantity);

/* A size that a person typed. The error names the right spelling of "100MB" or "1gi". */
int pl_size_parse(const char *text, int64_t *ret_bytes, struct pl_error *error);
/* Rounded for people: "512", "1.5Ki", "100Mi". */
struct pl_quantity_text pl_size_format(int64_t bytes);
