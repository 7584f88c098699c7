#include "extender/certificates.h"

#include <string.h>

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "base/cleanup.h"
#include "base/text.h"

#define VALID_DAYS 3650
/* For a node whose clock is behind. */
#define BACKDATED_SECONDS 3600
#define SERIAL_BITS 128

struct identity {
    EVP_PKEY *key;
    X509 *certificate;
};

struct extension {
    int id;
    const char *value; /* as in OpenSSL's configuration; NULL ends a list */
};

PL_DEFINE_CLEANUP(BIO *, BIO_free)
PL_DEFINE_CLEANUP(BIGNUM *, BN_free)
PL_DEFINE_CLEANUP(X509_EXTENSION *, X509_EXTENSION_free)

static void identity_done(struct identity *identity)
{
    EVP_PKEY_free(identity->key);
    X509_free(identity->certificate);
}

static bool describe(X509 *certificate, const char *name)
{
    PL_AUTO(BN_freep) BIGNUM *serial = BN_new();
    return serial && BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
           BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate)) &&
           X509_set_version(certificate, X509_VERSION_3) &&
           X509_time_adj_ex(X509_getm_notBefore(certificate), 0, -BACKDATED_SECONDS, NULL) &&
           X509_time_adj_ex(X509_getm_notAfter(certificate), VALID_DAYS, 0, NULL) &&
           X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_UTF8,
                                      (const unsigned char *)name, -1, -1, 0);
}

static bool extend(X509 *certificate, X509 *issuer, const struct extension *extensions)
{
    X509V3_CTX context;
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    for (const struct extension *each = extensions; each->value; each++) {
        PL_AUTO(X509_EXTENSION_freep)
        X509_EXTENSION *made = X509V3_EXT_nconf_nid(NULL, &context, each->id, each->value);
        if (!made || !X509_add_ext(certificate, made, -1))
            return false;
    }
    return true;
}

/* `issuer` may be `subject`. A burst of binds opens many connections, and ECDSA signs far faster
 * than RSA. */
static bool issue(struct identity *subject, const struct identity *issuer, const char *name,
                  const struct extension *extensions)
{
    subject->key = EVP_EC_gen("P-256");
    X509 *certificate = subject->certificate = X509_new();
    return subject->key && certificate && describe(certificate, name) &&
           X509_set_pubkey(certificate, subject->key) &&
           X509_set_issuer_name(certificate, X509_get_subject_name(issuer->certificate)) &&
           extend(certificate, issuer->certificate, extensions) &&
           X509_sign(certificate, issuer->key, EVP_sha256());
}

static bool take_text(BIO *memory, char **ret)
{
    char *bytes;
    long size = BIO_get_mem_data(memory, &bytes);
    *ret = strndup(bytes, (size_t)size);
    return *ret && BIO_reset(memory) > 0;
}

/* `ret_key` may be NULL. */
static bool print(const struct identity *identity, char **ret_certificate, char **ret_key)
{
    PL_AUTO(BIO_freep) BIO *memory = BIO_new(BIO_s_mem());
    if (!memory || !PEM_write_bio_X509(memory, identity->certificate) ||
        !take_text(memory, ret_certificate))
        return false;
    return !ret_key ||
           (PEM_write_bio_PrivateKey(memory, identity->key, NULL, NULL, 0, NULL, NULL) &&
            take_text(memory, ret_key));
}

int pl_certificates_issue(const char *host, struct pl_certificates *ret)
{
    PL_AUTO(identity_done) struct identity authority = { 0 }, server = { 0 }, client = { 0 };
    PL_AUTO(pl_freep) char *dns_name = pl_text_format("DNS:%s", host);
    const struct extension signs[] = { { NID_basic_constraints, "critical,CA:TRUE" },
                                       { NID_key_usage, "critical,keyCertSign" },
                                       { NID_subject_key_identifier, "hash" },
                                       { 0 } };
    const struct extension serves[] = { { NID_ext_key_usage, "serverAuth" },
                                        { NID_authority_key_identifier, "keyid" },
                                        { NID_subject_alt_name, dns_name },
                                        { 0 } };
    const struct extension calls[] = { { NID_ext_key_usage, "clientAuth" },
                                       { NID_authority_key_identifier, "keyid" },
                                       { 0 } };
    struct pl_certificates made = { 0 };

    /* A host's name may be longer than a common name can be. */
    if (!dns_name || !issue(&authority, &authority, "plimsoll-extender-ca", signs) ||
        !issue(&server, &authority, "plimsoll-extender", serves) ||
        !issue(&client, &authority, "kube-scheduler", calls) ||
        !print(&authority, &made.authority, NULL) ||
        !print(&server, &made.server, &made.server_key) ||
        !print(&client, &made.client, &made.client_key)) {
        pl_certificates_done(&made);
        return -ENOMEM;
    }
    *ret = made;
    return 0;
}

void pl_certificates_done(struct pl_certificates *certificates)
{
    free(certificates->authority);
    free(certificates->server);
    free(certificates->server_key);
    free(certificates->client);
    free(certificates->client_key);
    *certificates = (struct pl_certificates){ 0 };
}
