#pragma once

/* The extender's and its scheduler's certificates and keys, and their authority, in PEM. */
struct pl_certificates {
    char *authority;
    char *server;
    char *server_key;
    char *client;
    char *client_key;
};

/* The authority is new, and its key is not kept. `host` is the server's DNS name. */
int pl_certificates_issue(const char *host, struct pl_certificates *ret);
void pl_certificates_done(struct pl_certificates *certificates);
