#pragma once

#include <stddef.h>

struct spread {
    double lower_quartile, median, upper_quartile;
};

/* Sorts the values. */
struct spread spread_of(double *values, size_t count);
