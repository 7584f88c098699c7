#include "serve/roles.h"

#include <string.h>

struct pl_roles_text pl_roles_format(unsigned roles)
{
    struct pl_roles_text names = { "" };
    for (unsigned role = PL_ROLE_NODEFS; role <= PL_ROLE_LOGS; role <<= 1) {
        size_t length = strlen(names.text);
        if (roles & role)
            snprintf(names.text + length, sizeof(names.text) - length, "%s%s", length ? "," : "",
                     pl_role_name((enum pl_role)role));
    }
    return names;
}
