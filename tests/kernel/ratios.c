#include "kernel/ratios.h"

#include <stdlib.h>

static int compare(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

struct spread spread_of(double *values, size_t count)
{
    qsort(values, count, sizeof(*values), compare);
    return (struct spread){ values[count / 4], values[count / 2], values[count * 3 / 4] };
}
