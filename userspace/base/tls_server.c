#include "base/tls_server.h"

#include <string.h>
#include <sys/stat.h>

#include <openssl/err.h>

#include "base/cleanup.h"
#include "base/log.h"
#include "base/text.h"

enum {
    CERTIFICATE,
    KEY,
    CLIENT_CA,
    FILE_COUNT
};

struct pl_tls_server {
    char *paths[FILE_COUNT];
    struct stat seen[FILE_COUNT];
    SSL_CTX *context;
};

PL_DEFINE_CLEANUP(SSL_CTX *, SSL_CTX_free)
PL_DEFINE_CLEANUP(struct pl_tls_server *, pl_tls_server_free)

static int refuse(const char *role, const char *path, struct pl_error *error)
{
    unsigned long first = ERR_peek_error();
    const char *reason =
        ERR_SYSTEM_ERROR(first) ? strerror(ERR_GET_REASON(first)) : ERR_reason_error_string(first);

    ERR_clear_error();
    return pl_fail(error, -EINVAL, "cannot use %s as the %s: %s", path, role,
                   reason ?: "it is not PEM");
}

static int load(struct pl_tls_server *server, struct pl_error *error)
{
    PL_AUTO(SSL_CTX_freep) SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    char *const *paths = server->paths;

    if (!context)
        return pl_fail(error, -ENOMEM, "%m");
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    /* A resumed session would outlive a change of the client authority. */
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);

    if (SSL_CTX_use_certificate_chain_file(context, paths[CERTIFICATE]) != 1)
        return refuse("TLS certificate", paths[CERTIFICATE], error);
    if (SSL_CTX_use_PrivateKey_file(context, paths[KEY], SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(context) != 1)
        return refuse("TLS key", paths[KEY], error);
    if (paths[CLIENT_CA]) {
        if (SSL_CTX_load_verify_locations(context, paths[CLIENT_CA], NULL) != 1)
            return refuse("clients' authority", paths[CLIENT_CA], error);
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    }
    SSL_CTX_free(server->context);
    server->context = PL_MOVE(context);
    return 0;
}

static bool notice_changes(struct pl_tls_server *server)
{
    bool changed = false;

    for (int i = 0; i < FILE_COUNT; i++) {
        struct stat now, *seen = &server->seen[i];
        if (!server->paths[i] || stat(server->paths[i], &now) < 0)
            continue;
        changed |= now.st_ino != seen->st_ino || now.st_size != seen->st_size ||
                   now.st_ctim.tv_sec != seen->st_ctim.tv_sec ||
                   now.st_ctim.tv_nsec != seen->st_ctim.tv_nsec;
        *seen = now;
    }
    return changed;
}

int pl_tls_server_new(const char *certificate_file, const char *key_file,
                      const char *client_ca_file, struct pl_tls_server **ret,
                      struct pl_error *error)
{
    if (!certificate_file || !key_file)
        return pl_fail(error, -EINVAL, "TLS needs both a certificate and its key");

    PL_AUTO(pl_tls_server_freep) struct pl_tls_server *server = calloc(1, sizeof(*server));
    if (!server || pl_text_assign(&server->paths[CERTIFICATE], certificate_file) < 0 ||
        pl_text_assign(&server->paths[KEY], key_file) < 0 ||
        pl_text_assign(&server->paths[CLIENT_CA], client_ca_file) < 0)
        return pl_fail(error, -ENOMEM, "%m");
    notice_changes(server);
    int r = load(server, error);
    if (r == 0)
        *ret = PL_MOVE(server);
    return r;
}

void pl_tls_server_free(struct pl_tls_server *server)
{
    if (!server)
        return;
    for (int i = 0; i < FILE_COUNT; i++)
        free(server->paths[i]);
    SSL_CTX_free(server->context);
    free(server);
}

SSL *pl_tls_server_accept(struct pl_tls_server *server)
{
    struct pl_error error;

    if (notice_changes(server) && load(server, &error) < 0)
        pl_warn("%s; keeping the previous TLS settings", error.text);
    return SSL_new(server->context);
}
