/* The token or certificate to show now: from the configuration, a file, or an exec plugin. */
#pragma once

#include <stdint.h>

#include "kube/config.h"

struct pl_credentials {
    char *token;
    struct pl_pem certificate; /* a plugin's */
    struct pl_pem key;
    int64_t expires_ns; /* of a plugin's answer, by the wall clock */
    uint64_t version;   /* grows with each change */
};

/* Call before each request. A plugin runs only once its last answer has expired, and this waits
 * for it, as it may ask the user to log in. */
int pl_credentials_refresh(struct pl_credentials *credentials, const struct pl_kube_config *config,
                           struct pl_error *error);
/* The server refused them, so a plugin must be asked again. */
void pl_credentials_expire(struct pl_credentials *credentials);
void pl_credentials_done(struct pl_credentials *credentials);
