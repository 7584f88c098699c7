/* The objects of a cluster at Kubernetes' own limits. A tenth of its pods have a CSI volume. */
#pragma once

#include <stdio.h>

#include "fit/cluster.h"

#define LARGE_NODES 5000
#define LARGE_PODS 150000

size_t large_count(const struct pl_fit_kind *kind);
void large_write(FILE *out, const struct pl_fit_kind *kind, size_t index);
void large_write_node_name(FILE *out, size_t index);
/* A pending pod that needs 3Gi of disk, which one node in ten lacks, and perhaps a volume. */
void large_write_incoming_pod(FILE *out, size_t index, bool with_volume);

/* Sorts the samples. */
double quantile(double *samples, size_t count, double fraction);

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition);                \
            exit(EXIT_FAILURE);                                                                    \
        }                                                                                          \
    } while (0)

/* The text that the statement writes to `out`, as a new string. */
#define WRITTEN(statement)                                                                         \
    ({                                                                                             \
        char *text_;                                                                               \
        size_t size_;                                                                              \
        FILE *out = open_memstream(&text_, &size_);                                                \
        CHECK(out);                                                                                \
        statement;                                                                                 \
        fclose(out);                                                                               \
        text_;                                                                                     \
    })
