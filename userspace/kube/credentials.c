#include "kube/credentials.h"

#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/number.h"
#include "base/text.h"
#include "kube/exec_plugin.h"

#define MAX_TOKEN_BYTES (64 * PL_KIB)
#define SPACE " \t\r\n"

static int replace(struct pl_credentials *credentials, char **slot, const char *text)
{
    if (pl_text_equal(*slot, text))
        return 0;
    credentials->version++;
    return pl_text_assign(slot, text);
}

static int set_token(struct pl_credentials *credentials, const char *text, struct pl_error *error)
{
    if (!text)
        return replace(credentials, &credentials->token, NULL);

    text += strspn(text, SPACE);
    size_t size = strcspn(text, SPACE);
    if (text[size + strspn(text + size, SPACE)])
        return pl_fail(error, -EINVAL, "the bearer token holds a space or a line break");
    PL_AUTO(pl_freep) char *token = strndup(text, size);
    return token ? replace(credentials, &credentials->token, size ? token : NULL) : -ENOMEM;
}

/* The kubelet swaps the file at a time of its own, and one small read a request is cheap. */
static int from_file(struct pl_credentials *credentials, const char *path, struct pl_error *error)
{
    PL_AUTO(pl_freep) char *text = NULL;

    int r = pl_file_read(AT_FDCWD, path, MAX_TOKEN_BYTES, &text, NULL);
    if (credentials->token && (r < 0 || !*text))
        return 0;
    if (r < 0)
        return pl_fail(error, r, "token file %s: %m", path);
    return set_token(credentials, text, error);
}

static int from_plugin(struct pl_credentials *credentials, const struct pl_kube_config *config,
                       struct pl_error *error)
{
    PL_AUTO(pl_json_freep) pl_json *answer = NULL;
    int64_t expires_ns = INT64_MAX;

    if (pl_realtime_ns() < credentials->expires_ns)
        return 0;
    int r = pl_exec_plugin_run(config, &answer, error);
    if (r < 0)
        return r;
    const pl_json *status = pl_json_member(answer, "status");
    const char *expiry = pl_json_string(status, "expirationTimestamp");
    if (expiry && pl_time_parse(expiry, &expires_ns) < 0)
        expires_ns = INT64_MAX; /* a 401 will tell */

    r = set_token(credentials, pl_json_string(status, "token"), error)
            ?: replace(credentials, &credentials->certificate.text,
                       pl_json_string(status, "clientCertificateData"))
            ?: replace(credentials, &credentials->key.text, pl_json_string(status, "clientKeyData"));
    if (r == 0)
        credentials->expires_ns = expires_ns;
    return r;
}

int pl_credentials_refresh(struct pl_credentials *credentials, const struct pl_kube_config *config,
                           struct pl_error *error)
{
    int r;

    if (config->token_file)
        r = from_file(credentials, config->token_file, error);
    else if (config->plugin && !config->token && !pl_pem_is_set(&config->certificate))
        r = from_plugin(credentials, config, error);
    else
        r = set_token(credentials, config->token, error);
    return r == -ENOMEM ? pl_fail(error, r, "%m") : r;
}

void pl_credentials_expire(struct pl_credentials *credentials)
{
    credentials->expires_ns = 0;
}

void pl_credentials_done(struct pl_credentials *credentials)
{
    free(credentials->token);
    free(credentials->certificate.text);
    free(credentials->key.text);
}
