#include "base/array.h"
#include "base/json_builder.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/flags.h"
#include "extender/certificates.h"
#include "kube/client.h"

#define SECRET "plimsoll-extender-tls"
#define RETRIES 5

static int print_secret(const struct pl_certificates *certificates, char **ret)
{
    struct pl_json_builder json = { 0 };
    pl_json_open_object(&json, NULL);
    pl_json_add_string(&json, "type", "kubernetes.io/tls");

    pl_json_open_object(&json, "stringData");
    pl_json_add_string(&json, "ca.crt", certificates->authority);
    pl_json_add_string(&json, "tls.crt", certificates->server);
    pl_json_add_string(&json, "tls.key", certificates->server_key);
    pl_json_add_string(&json, "client.crt", certificates->client);
    pl_json_add_string(&json, "client.key", certificates->client_key);
    pl_json_close(&json);

    pl_json_open_object(&json, "metadata");
    pl_json_add_string(&json, "name", SECRET);
    /* Or the upgrade that renews a Secret of Helm's own would go on to delete this one. */
    pl_json_open_object(&json, "annotations");
    pl_json_add_string(&json, "helm.sh/resource-policy", "keep");
    pl_json_close(&json);
    pl_json_open_object(&json, "labels");
    pl_json_add_string(&json, "app.kubernetes.io/name", "plimsoll");
    pl_json_add_string(&json, "app.kubernetes.io/component", "extender");
    return pl_json_finish_text(&json, ret);
}

static int create_secret(struct pl_kube *kube, const char *namespace, struct pl_error *error)
{
    PL_AUTO(pl_certificates_done) struct pl_certificates certificates = { 0 };
    PL_AUTO(pl_freep) char *host = pl_text_format("plimsoll-extender.%s.svc", namespace);
    PL_AUTO(pl_freep) char *path = pl_kube_path("/api/v1/namespaces/%s/secrets", namespace);
    PL_AUTO(pl_freep) char *body = NULL;
    if (!host || pl_certificates_issue(host, &certificates) < 0 ||
        print_secret(&certificates, &body) < 0)
        return pl_fail(error, -ENOMEM, "cannot make the certificates");

    struct pl_kube_request request = {
        .method = "POST", .path = path, .body = body, .retries = RETRIES, .idempotent = true
    };
    return pl_kube_do(kube, &request, NULL, error);
}

static int certificates_main(int argc, char **argv)
{
    static const struct pl_usage_text usage = {
        .synopsis = "certificates [FLAGS]",
        .description =
            "Creates the Secret " SECRET ", unless it exists. It holds certificates for\n"
            "the extender and its scheduler, which last ten years. The chart runs this.",
        .examples = "plimsoll certificates -n plimsoll\n",
    };
    struct pl_kube_choice choice = { 0 };
    const char *namespace = NULL;
    const struct pl_flag flags[] = {
        { "namespace", 'n', "NAME", "Where the extender runs (default: the context's)",
          .text = &namespace },
        PL_KUBE_FLAGS(&choice),
    };
    int status = pl_flags_parse(&usage, flags, PL_COUNT(flags), &argc, argv);
    if (status != PL_FLAGS_PARSED)
        return status;
    if (argc > 1)
        return pl_usage_error("unexpected argument \"%s\"", argv[1]);

    PL_AUTO(pl_kube_freep) struct pl_kube *kube = NULL;
    struct pl_error error;
    if (pl_kube_open(NULL, &choice, &kube, &error) < 0)
        return pl_usage_error("%s", error.text);

    int r = create_secret(kube, namespace ?: pl_kube_namespace(kube), &error);
    if (r < 0 && r != -EEXIST) {
        pl_error_errno(0, "%s", error.text);
        return EXIT_FAILURE;
    }
    printf("secret/" SECRET " %s\n", r == 0 ? "created" : "unchanged");
    return EXIT_SUCCESS;
}

PL_COMMAND("certificates", certificates_main, "Create the extender's TLS Secret");
