/* One attempt at a request, as libcurl wants it. */
#pragma once

#include <curl/curl.h>

#include "kube/client.h"
#include "kube/credentials.h"

struct pl_transfer {
    CURL *easy;
    struct curl_slist *headers;
    struct curl_slist *connect_to;
    char problem[CURL_ERROR_SIZE];
};

/* Sets all but the callbacks, on a zeroed transfer. The request must have its defaults filled in,
 * and its body must outlive the transfer. */
int pl_transfer_prepare(struct pl_transfer *transfer, const struct pl_kube_config *config,
                        const struct pl_credentials *credentials,
                        const struct pl_kube_request *request, struct pl_error *error);
/* Leaves it zeroed. */
void pl_transfer_clear(struct pl_transfer *transfer);
