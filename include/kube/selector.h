#pragma once

#include <stdbool.h>

#include "base/array.h"
#include "base/json.h"

/* Whether a LabelSelector (matchLabels and matchExpressions) selects an object with these labels.
 * An absent selector selects nothing, an empty one everything, an unknown operator nothing. */
bool pl_selector_matches(const pl_json *selector, const pl_json *labels);
/* Whether the labels hold every one of `wanted`, as a pod's nodeSelector asks. */
bool pl_labels_include(const pl_json *labels, const pl_json *wanted);
/* A NodeSelector, of a pod's or a volume's required affinity: one of its terms must match. An
 * absent selector selects every node. */
bool pl_node_selector_matches(const pl_json *selector, const char *name, const pl_json *labels);
/* A StorageClass's allowedTopologies. None allows every node. */
bool pl_topology_allows(const pl_json *terms, const pl_json *labels);
/* Whether the text is in the array. */
bool pl_values_include(const pl_json *values, const char *value);

/* A Bloom filter of labels, for matching many selectors with many objects: labels that do not cover
 * a selector's matchLabels cannot match it. */
struct pl_label_filter {
    uint64_t bits[8];
};

struct pl_label_filter pl_label_filter_of(const pl_json *labels);

static inline bool pl_label_filter_covers(const struct pl_label_filter *filter,
                                          const struct pl_label_filter *wanted)
{
    uint64_t missing = 0;
    for (size_t i = 0; i < PL_COUNT(filter->bits); i++)
        missing |= wanted->bits[i] & ~filter->bits[i];
    return !missing;
}
