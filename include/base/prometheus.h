/* Prometheus' text format. A failed write shows when the page is finished. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#define PL_PROMETHEUS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Names and values in turn. A label whose value is NULL is left out. */
#define PL_LABELS(...) ((const char *const[]){ __VA_ARGS__, NULL })

struct pl_prometheus {
    const char *prefix;        /* of every name */
    const char *const *labels; /* put on every sample, or NULL */

    const char *family;
    FILE *out;
    char *page;
    size_t size;
};

/* Every page that was begun must be finished, and must not move meanwhile. The caller frees it. */
int pl_prometheus_begin(struct pl_prometheus *text);
int pl_prometheus_finish(struct pl_prometheus *text, char **ret);

/* Begins the family that the next samples belong to. A name that ends in _total is a counter's,
 * and any other a gauge's. */
void pl_prometheus_family(struct pl_prometheus *text, const char *name, const char *help);
/* `labels` may be NULL. Their values may hold any bytes. */
void pl_prometheus_integer(struct pl_prometheus *text, const char *const *labels, int64_t value);
void pl_prometheus_real(struct pl_prometheus *text, const char *const *labels, double value);
/* A family of one sample. */
void pl_prometheus_single(struct pl_prometheus *text, const char *name, const char *help,
                          int64_t value);
