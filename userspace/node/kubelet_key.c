#include "node/kubelet_key.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/sha.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/number.h"
#include "base/text.h"

#define HASH_TEXT_SIZE (4 * ((SHA256_DIGEST_LENGTH + 2) / 3) + 1)

PL_DEFINE_CLEANUP(BIO *, BIO_free)
PL_DEFINE_CLEANUP(X509 *, X509_free)

static const char *const certificates[] = {
    "/var/lib/kubelet/pki/kubelet.crt",             /* the kubelet's default, as with kubeadm */
    "/var/snap/microk8s/current/certs/kubelet.crt", /* MicroK8s */
    "/etc/kubernetes/certs/kubeletserver.crt",      /* AKS */
};

static bool hash_public_key(const char *pem, unsigned char text[static HASH_TEXT_SIZE])
{
    PL_AUTO(BIO_freep) BIO *input = BIO_new_mem_buf(pem, -1);
    PL_AUTO(X509_freep)
    X509 *certificate = input ? PEM_read_bio_X509(input, NULL, NULL, NULL) : NULL;
    unsigned char *key = NULL, hash[SHA256_DIGEST_LENGTH];

    int size = certificate ? i2d_X509_PUBKEY(X509_get_X509_PUBKEY(certificate), &key) : 0;
    if (size > 0)
        EVP_EncodeBlock(text, SHA256(key, (size_t)size, hash), sizeof(hash));
    OPENSSL_free(key);
    ERR_clear_error();
    return size > 0;
}

int pl_kubelet_key_hashes(const struct pl_host *host, char **ret)
{
    PL_AUTO(pl_freep) char *list = NULL;

    for (size_t i = 0; i < PL_COUNT(certificates); i++) {
        PL_AUTO(pl_freep) char *pem = NULL;
        unsigned char hash[HASH_TEXT_SIZE];
        if (pl_host_read(host, certificates[i], PL_MIB, &pem, NULL) < 0 ||
            !hash_public_key(pem, hash))
            continue;
        PL_AUTO(pl_freep) char *shorter = list;
        list = pl_text_format("%s%ssha256//%s", shorter ?: "", shorter ? ";" : "", hash);
        if (!list)
            return -ENOMEM;
    }
    *ret = PL_MOVE(list);
    return 0;
}
