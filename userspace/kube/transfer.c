#include "kube/transfer.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/version.h"

#define CONNECT_TIMEOUT_SECONDS 10L
/* With the kernel's nine probes, a peer that vanished is noticed within 100 s. */
#define KEEPALIVE_SECONDS 10L

#define SET(transfer, option, value)                                                               \
    (curl_easy_setopt((transfer)->easy, (option), (value)) == CURLE_OK ? 0 : -ENOMEM)

PL_DEFINE_CLEANUP(CURLU *, curl_url_cleanup)
PL_DEFINE_CLEANUP(char *, curl_free)

static int append(struct curl_slist **list, const char *prefix, const char *value)
{
    if (!value)
        return 0;
    if (strpbrk(value, "\r\n"))
        return -EINVAL;
    PL_AUTO(pl_freep) char *line = pl_text_format("%s%s", prefix, value);
    struct curl_slist *longer = line ? curl_slist_append(*list, line) : NULL;
    if (!longer)
        return -ENOMEM;
    *list = longer;
    return 0;
}

static int set_headers(struct pl_transfer *transfer, const struct pl_kube_config *config,
                       const char *token, const struct pl_kube_request *request)
{
    struct curl_slist **list = &transfer->headers;

    int r = append(list, "Accept: ", request->accept)
                ?: append(list, "Content-Type: ", request->body ? request->content_type : NULL)
                ?: append(list, "Expect:", "")
                ?: append(list, "Authorization: Bearer ", token)
                ?: append(list, "Impersonate-User: ", config->impersonated_user)
                ?: append(list, "", request->header);
    PL_JSON_FOREACH (group, config->impersonated_groups)
        r = r ?: append(list, "Impersonate-Group: ", pl_json_string(group, ""));
    return r ?: SET(transfer, CURLOPT_HTTPHEADER, *list);
}

static int set_pem(struct pl_transfer *transfer, const struct pl_pem *pem, CURLoption file_option,
                   CURLoption blob_option)
{
    if (pem->text) {
        struct curl_blob blob = { pem->text, strlen(pem->text), CURL_BLOB_COPY };
        return SET(transfer, blob_option, &blob);
    }
    return pem->file ? SET(transfer, file_option, pem->file) : 0;
}

static int set_tls(struct pl_transfer *transfer, const struct pl_kube_config *config,
                   const struct pl_credentials *credentials)
{
    bool from_plugin = pl_pem_is_set(&credentials->certificate);

    curl_easy_setopt(transfer->easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    /* The cluster's own authority replaces the system's. */
    if (pl_pem_is_set(&config->authority) || config->insecure_skip_verify) {
        curl_easy_setopt(transfer->easy, CURLOPT_CAINFO, NULL);
        curl_easy_setopt(transfer->easy, CURLOPT_CAPATH, NULL);
    }
    if (config->pinned_keys && SET(transfer, CURLOPT_PINNEDPUBLICKEY, config->pinned_keys) < 0)
        return -ENOMEM;
    if (config->insecure_skip_verify || config->pinned_keys) {
        curl_easy_setopt(transfer->easy, CURLOPT_SSL_VERIFYPEER, 0L);
        curl_easy_setopt(transfer->easy, CURLOPT_SSL_VERIFYHOST, 0L);
    }
    return set_pem(transfer, &config->authority, CURLOPT_CAINFO, CURLOPT_CAINFO_BLOB)
               ?: set_pem(transfer, from_plugin ? &credentials->certificate : &config->certificate,
                          CURLOPT_SSLCERT, CURLOPT_SSLCERT_BLOB)
               ?: set_pem(transfer, from_plugin ? &credentials->key : &config->key, CURLOPT_SSLKEY,
                          CURLOPT_SSLKEY_BLOB);
}

/* libcurl verifies the name in the URL, so put that name there and connect to the real host. */
static int set_server_name(struct pl_transfer *transfer, CURLU *url, const char *host,
                           const char *name)
{
    PL_AUTO(pl_freep) char *target = pl_text_format("%s:", host);
    if (!target)
        return -ENOMEM;
    if (curl_url_set(url, CURLUPART_HOST, name, 0) != CURLUE_OK)
        return -EINVAL;
    return append(&transfer->connect_to, "::", target)
               ?: SET(transfer, CURLOPT_CONNECT_TO, transfer->connect_to);
}

static int set_url(struct pl_transfer *transfer, const struct pl_kube_config *config,
                   const char *path)
{
    PL_AUTO(curl_url_cleanupp) CURLU *url = curl_url();
    PL_AUTO(curl_freep) char *host = NULL, *server = NULL;

    if (!url)
        return -ENOMEM;
    if (curl_url_set(url, CURLUPART_URL, config->server, 0) != CURLUE_OK ||
        curl_url_get(url, CURLUPART_HOST, &host, 0) != CURLUE_OK)
        return -EINVAL;
    int r =
        config->tls_server_name ? set_server_name(transfer, url, host, config->tls_server_name) : 0;
    if (r < 0)
        return r;

    /* Like kubectl, use the environment's proxy for every host but this one. */
    bool local = pl_text_equal(host, "localhost") || pl_text_equal(host, "127.0.0.1") ||
                 pl_text_equal(host, "[::1]");
    if (config->proxy_url)
        r = SET(transfer, CURLOPT_PROXY, config->proxy_url) ?: SET(transfer, CURLOPT_NOPROXY, "");
    else if (local)
        r = SET(transfer, CURLOPT_PROXY, "");
    if (r < 0 || curl_url_get(url, CURLUPART_URL, &server, 0) != CURLUE_OK)
        return -ENOMEM;

    PL_AUTO(pl_freep)
    char *whole = pl_text_format("%s%s", server, path + pl_text_ends_with(server, "/"));
    return whole ? SET(transfer, CURLOPT_URL, whole) : -ENOMEM;
}

static int set_request(struct pl_transfer *transfer, const struct pl_kube_request *request)
{
    CURL *easy = transfer->easy;

    /* A connection for each request in flight: one that stalls takes no other down with it. */
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->problem);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_SECONDS);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)(request->timeout_ns / PL_MILLISECOND));
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPIDLE, KEEPALIVE_SECONDS);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPINTVL, KEEPALIVE_SECONDS);
    if (request->body)
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->body);
    return SET(transfer, CURLOPT_USERAGENT, "plimsoll/" PL_VERSION)
               ?: SET(transfer, CURLOPT_CUSTOMREQUEST, request->method);
}

int pl_transfer_prepare(struct pl_transfer *transfer, const struct pl_kube_config *config,
                        const struct pl_credentials *credentials,
                        const struct pl_kube_request *request, struct pl_error *error)
{
    transfer->easy = curl_easy_init();
    int r = transfer->easy ? set_url(transfer, config, request->path) : -ENOMEM;
    if (r == -EINVAL)
        return pl_fail(error, r, "%s is not a valid address for a server", config->server);
    r = r ?: set_headers(transfer, config, credentials->token, request)
                 ?: set_tls(transfer, config, credentials) ?: set_request(transfer, request);
    return r < 0 ? pl_fail(error, r, "cannot make the request: %m") : 0;
}

void pl_transfer_clear(struct pl_transfer *transfer)
{
    curl_easy_cleanup(transfer->easy);
    curl_slist_free_all(transfer->headers);
    curl_slist_free_all(transfer->connect_to);
    *transfer = (struct pl_transfer){ 0 };
}
