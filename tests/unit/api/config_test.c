#include "kube/config.h"

#include <sys/stat.h>

#include "base/text.h"
#include "support/allocation.h"
#include "support/certificates.h"
#include "support/contents.h"
#include "support/mock_api.h"

#define CONFIG(name) PL_AUTO(pl_kube_config_freep) struct pl_kube_config *name = NULL
#define ONE_CONTEXT "current-context: c\ncontexts: [{name: c, context: {cluster: k, user: u}}]\n"
#define ONE_CLUSTER "clusters: [{name: k, cluster: {server: 'https://k.test'}}]\n"
#define USER(fields) "users: [{name: u, user: {" fields "}}]\n"

static void files_merge_and_the_first_to_name_a_thing_wins(void **state)
{
    const char *first = certificates_file("first"), *second = certificates_file("second");
    PL_AUTO(pl_freep) char *list = pl_text_format("%s::/missing:%s", first, second);
    CONFIG(current);
    CONFIG(other);

    put_file(first, "current-context: ''\nusers: [{name: u, user: {token: first}}]\n");
    put_file(second,
             "current-context: c\n"
             "contexts:\n"
             "- {name: c, context: {cluster: k, user: u, namespace: team}}\n"
             "- {name: d, context: {cluster: plain, user: u}}\n"
             "clusters:\n"
             "- {name: k, cluster: {server: 'https://k.test/', certificate-authority: ca.crt}}\n"
             "- {name: plain, cluster: {server: 'http://127.0.0.1:8001'}}\n" USER("token: second"));
    setenv("KUBECONFIG", list, 1);

    assert_ok(pl_kube_config_load(&(struct pl_kube_choice){ 0 }, &current, NULL));
    assert_string_equal(current->server, "https://k.test");
    assert_string_equal(current->namespace, "team");
    assert_string_equal(current->token, "first");
    assert_string_equal(current->authority.file, certificates_file("ca.crt"));

    assert_ok(pl_kube_config_load(&(struct pl_kube_choice){ .context = "d" }, &other, NULL));
    assert_string_equal(other->namespace, "default");
    assert_null(other->token);
}

static void a_bad_file_gets_its_name_and_the_cause(void **state)
{
    static const char *const cases[][2] = {
        { "", "defines no context" },
        { "contexts: [{name: c}]", "names no current-context" },
        { "current-context: 2024", "current-context must be text" },
        { "current-context: '2024'\ncontexts: [{name: 2024}]", "name must be text" },
        { "kind: Pod", "is not a kubeconfig" },
        { "a: [\n", "line " },
        { "current-context: c", "no context named \"c\"" },
        { ONE_CONTEXT, "no cluster named \"k\"" },
        { ONE_CONTEXT "clusters: [{name: k}, {name: k}]", "two clusters are named \"k\"" },
        { ONE_CONTEXT "clusters: [{name: k}]", "cluster \"k\": server is missing" },
        { ONE_CONTEXT "clusters: [{name: k, cluster: {server: 'file:///x'}}]",
          "must begin with https" },
        { ONE_CONTEXT "clusters: [{name: k, cluster: {server: k, certificate-authority: ca.crt, "
                      "insecure-skip-tls-verify: true}}]",
          "contradicts" },
        { ONE_CONTEXT
          "clusters: [{name: k, cluster: {server: k.test, insecure-skip-tls-verify: 'true'}}]",
          "must be true or false, without quotes" },
        { ONE_CONTEXT ONE_CLUSTER USER("as: ann, as-groups: ops"), "as-groups must be a list" },
        { ONE_CONTEXT ONE_CLUSTER USER("exec: {command: x, apiVersion: v, args: get-token}"),
          "exec.args must be a list" },
        { ONE_CONTEXT ONE_CLUSTER USER("client-key-data: DATA+OMITTED"),
          "is not PEM text in base64" },
        { ONE_CONTEXT ONE_CLUSTER USER("client-certificate: gone.crt"), "gone.crt: No such file" },
        { ONE_CONTEXT ONE_CLUSTER USER("client-certificate: client.crt"), "client-key is missing" },
        { ONE_CONTEXT ONE_CLUSTER USER("token: 123"), "token must be text" },
        { ONE_CONTEXT ONE_CLUSTER USER("auth-provider: {name: gcp}"),
          "auth-provider is not supported" },
        { ONE_CONTEXT ONE_CLUSTER USER("auth-provider: {name: oidc}"), "has no id-token" },
        { ONE_CONTEXT ONE_CLUSTER USER("exec: {command: x}"), "exec.apiVersion is missing" },
    };
    struct pl_kube_choice choice = { .kubeconfig = certificates_file("bad") };

    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        struct pl_error error;
        CONFIG(config);
        put_file(choice.kubeconfig, "%s", cases[i][0]);
        assert_true(pl_kube_config_load(&choice, &config, &error) < 0);
        assert_holds(error.text, choice.kubeconfig);
        assert_holds(error.text, cases[i][1]);
    }
}

static void a_pod_uses_its_service_account(void **state)
{
    const char *directory = certificates_file(".");
    struct pl_error error;
    CONFIG(config);

    unsetenv("KUBERNETES_SERVICE_HOST");
    assert_int_equal(pl_kube_config_in_cluster(directory, &config, &error), -ENOENT);
    assert_holds(error.text, "--kubeconfig");

    setenv("KUBERNETES_SERVICE_HOST", "fd00::1", 1);
    setenv("KUBERNETES_SERVICE_PORT", "443", 1);
    put_file(certificates_file("token"), "t");
    put_file(certificates_file("namespace"), "plimsoll\n");
    assert_ok(pl_kube_config_in_cluster(directory, &config, NULL));
    assert_string_equal(config->server, "https://[fd00::1]:443");
    assert_string_equal(config->namespace, "plimsoll");
    assert_string_equal(config->token_file, certificates_file("./token"));
}

/* `user` goes through the shell, in the directory of the certificates. */
static const char *write_kubeconfig(int port, const char *user)
{
    PL_AUTO(pl_freep)
    char *command =
        pl_text_format("cd %s && cat >kubeconfig <<END\n" ONE_CONTEXT
                       "clusters: [{name: k, cluster: {server: 'https://127.0.0.1:%d/prefix', "
                       "certificate-authority-data: $(base64 -w0 ca.crt)}}]\n" USER("%s") "END\n",
                       certificates_file("."), port, user);

    assert_ok(system(command));
    return certificates_file("kubeconfig");
}

static struct pl_kube *open_as(struct mock_api *mock, const char *user)
{
    struct pl_kube_choice choice = { .kubeconfig = write_kubeconfig(mock->port, user) };
    struct pl_kube *kube;

    assert_ok(pl_kube_open(mock->base, &choice, &kube, NULL));
    return kube;
}

#define EMBEDDED_CERTIFICATE                                                                       \
    "client-certificate-data: $(base64 -w0 client.crt), client-key-data: $(base64 -w0 client.key)"

static void client_certificates_reach_the_server(void **state)
{
    static const char *const users[] = { "client-certificate: client.crt, client-key: client.key",
                                         EMBEDDED_CERTIFICATE };
    struct mock_api *mock = *state;

    for (size_t i = 0; i < PL_COUNT(users); i++) {
        PL_AUTO(pl_kube_freep) struct pl_kube *kube = open_as(mock, users[i]);
        MOCK_SCRIPT(mock, { "GET /prefix/x " });
        assert_ok(pl_kube_get(kube, "/x", NULL, NULL));
        assert_string_equal(mock->requests[0].client_name, "test-client");
    }
}

static void impersonation_is_passed_on(void **state)
{
    PL_AUTO(pl_kube_freep) struct pl_kube *kube = open_as(*state, "as: ann, as-groups: [ops]");

    MOCK_SCRIPT(*state, { "Impersonate-User: ann\r\nImpersonate-Group: ops\r\n" });
    assert_ok(pl_kube_get(kube, "/x", NULL, NULL));
}

#define OIDC "auth-provider: {name: oidc, config: {id-token: jwt}}"

static void an_id_token_is_sent_unless_the_user_has_a_token(void **state)
{
    PL_AUTO(pl_kube_freep) struct pl_kube *oidc = open_as(*state, OIDC);
    PL_AUTO(pl_kube_freep) struct pl_kube *both = open_as(*state, "token: old, token: own, " OIDC);
    struct pl_error error;

    MOCK_SCRIPT(*state, { "Bearer jwt\r", .status = 401 }, { "Bearer own\r" });
    assert_int_equal(pl_kube_get(oidc, "/x", NULL, &error), -EACCES);
    assert_holds(error.text, "renew the id-token");
    assert_ok(pl_kube_get(both, "/x", NULL, NULL));
}

#define PLUGIN_USER                                                                                \
    "exec: {apiVersion: client.authentication.k8s.io/v1, command: ./plugin, args: [arg], "         \
    "env: [{name: HOME, value: env}], provideClusterInfo: true, interactiveMode: Never}"

/* The script's $run counts its runs, and `answer STATUS` prints an ExecCredential. */
static struct pl_kube *open_with_plugin(struct mock_api *mock, const char *script)
{
    const char *path = certificates_file("plugin");

    put_file(certificates_file("runs"), "%s", "");
    put_file(path,
             "#!/bin/sh\ncd \"${0%%/*}\"; echo >>runs; run=$(wc -l <runs)\n"
             "answer() { printf '{\"apiVersion\":\"client.authentication.k8s.io/v1\","
             "\"kind\":\"ExecCredential\",\"status\":{%%s}}' \"$1\"; }\n%s\n",
             script);
    assert_ok(chmod(path, 0700));
    return open_as(mock, PLUGIN_USER);
}

static void a_plugins_token_is_kept_until_it_is_refused(void **state)
{
    PL_AUTO(pl_kube_freep)
    struct pl_kube *kube = open_with_plugin(
        *state,
        "case $KUBERNETES_EXEC_INFO in *'\"interactive\":false'*/prefix*) ;; *) exit 1 ;; esac\n"
        "answer \"\\\"token\\\":\\\"$1-$HOME-$run\\\"\"");

    MOCK_SCRIPT(*state, { "Bearer arg-env-1\r" }, { "Bearer arg-env-1\r", .status = 401 },
                { "Bearer arg-env-2\r" });
    assert_ok(pl_kube_get(kube, "/x", NULL, NULL));
    assert_ok(pl_kube_get(kube, "/x", NULL, NULL));
}

static void a_plugin_is_asked_again_when_its_answer_expires(void **state)
{
    struct mock_api *mock = *state;
    PL_AUTO(pl_kube_freep)
    struct pl_kube *kube = open_with_plugin(
        mock, "pem() { awk '{ printf \"%s\\\\n\", $0 }' $1; }\n"
              "[ $run = 1 ] && answer "
              "'\"token\":\"old\",\"expirationTimestamp\":\"2001-01-01T00:00:00Z\"' ||"
              " answer \"\\\"clientCertificateData\\\":\\\"$(pem "
              "client.crt)\\\",\\\"clientKeyData\\\":\\\"$(pem client.key)\\\"\"");

    MOCK_SCRIPT(mock, { "Bearer old" }, { "GET" });
    assert_ok(pl_kube_get(kube, "/x", NULL, NULL));
    assert_ok(pl_kube_get(kube, "/x", NULL, NULL));
    assert_string_equal(mock->requests[1].client_name, "test-client");
    assert_null(strstr(mock->requests[1].text, "Bearer"));
}

static void a_failing_plugin_is_named(void **state)
{
    static const char *const cases[][2] = {
        { "exit 3", "plugin failed with status 3" },
        { "echo Please log in", "plugin printed no ExecCredential" },
        { "answer '\"token\":\"a\\r\\nX-Injected: b\"'", "line break" },
    };

    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        PL_AUTO(pl_kube_freep) struct pl_kube *kube = open_with_plugin(*state, cases[i][0]);
        struct pl_error error;
        assert_int_equal(pl_kube_get(kube, "/x", NULL, &error), -EIO);
        assert_holds(error.text, cases[i][1]);
    }
}

static int load_once(void *choice)
{
    CONFIG(config);
    return pl_kube_config_load(choice, &config, NULL);
}

static void failed_allocations_leak_nothing(void **state)
{
    setenv("KUBECONFIG", write_kubeconfig(1, EMBEDDED_CERTIFICATE ", " PLUGIN_USER), 1);
    fail_each_allocation(load_once, &(struct pl_kube_choice){ 0 });
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_merge_and_the_first_to_name_a_thing_wins),
        cmocka_unit_test(a_bad_file_gets_its_name_and_the_cause),
        cmocka_unit_test(a_pod_uses_its_service_account),
        MOCKED(client_certificates_reach_the_server),
        MOCKED(impersonation_is_passed_on),
        MOCKED(an_id_token_is_sent_unless_the_user_has_a_token),
        MOCKED(a_plugins_token_is_kept_until_it_is_refused),
        MOCKED(a_plugin_is_asked_again_when_its_answer_expires),
        MOCKED(a_failing_plugin_is_named),
        cmocka_unit_test(failed_allocations_leak_nothing),
    };
    return cmocka_run_group_tests(tests, certificates_setup, certificates_teardown);
}
