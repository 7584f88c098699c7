#pragma once

#include "node/host.h"

/* The public keys of the self-signed serving certificates on the node, as libcurl pins them:
 * "sha256//BASE64;...". NULL if there are none. Such a certificate names no address and is never
 * renewed, so its key is all that can be checked. */
int pl_kubelet_key_hashes(const struct pl_host *host, char **ret);
