/* Names of resources and CSI drivers are stored once, so that the filters compare pointers. */
#pragma once

#include <stdbool.h>

#include "base/table.h"

struct pl_fit_name {
    const char *text;
    bool is_csi_driver; /* a StorageClass's provisioner need not be one */
    bool publishes_capacity;
};

/* The result lives as long as `names`, whose values take free(). NULL when memory runs out. */
struct pl_fit_name *pl_fit_name(struct pl_table *names, const char *text);
struct pl_fit_name *pl_fit_driver_name(struct pl_table *names, const char *text);
