#pragma once

#include "report/report.h"

struct pl_roles_text {
    char text[32];
};

/* A filesystem's roles as "nodefs,imagefs,logs". */
struct pl_roles_text pl_roles_format(unsigned roles);
