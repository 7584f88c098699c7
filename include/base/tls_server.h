/* A server's TLS settings, kept in step with their files. */
#pragma once

#include <openssl/ssl.h>

#include "base/error.h"

struct pl_tls_server;

/* `client_ca_file` may be NULL. With it, clients are asked for a certificate but need show none. */
int pl_tls_server_new(const char *certificate_file, const char *key_file,
                      const char *client_ca_file, struct pl_tls_server **ret,
                      struct pl_error *error);
void pl_tls_server_free(struct pl_tls_server *server);

/* The state for a new connection, or NULL when memory runs out. */
SSL *pl_tls_server_accept(struct pl_tls_server *server);
