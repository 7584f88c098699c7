#include "support/certificates.h"

#include <stdio.h>
#include <stdlib.h>

#include "support/test.h"

static char directory[] = "/tmp/plimsoll-certificates-XXXXXX";

int certificates_setup(void **state)
{
    static const char script[] =
        "cd %s && issue() { name=$1 subject=$2; shift 2; openssl req -x509 -newkey ec -nodes "
        "-pkeyopt ec_paramgen_curve:P-256 -days 2 -keyout $name.key -out $name.crt -subj $subject "
        "\"$@\" 2>/dev/null; } && signed='-CA ca.crt -CAkey ca.key' && issue ca /CN=test-ca && "
        "issue server /CN=server $signed -addext subjectAltName=IP:127.0.0.1,DNS:api.test && "
        "issue client /CN=test-client $signed && "
        "issue stranger /CN=stranger -addext subjectAltName=IP:127.0.0.1";
    char command[sizeof(script) + sizeof(directory)];

    *state = mkdtemp(directory);
    snprintf(command, sizeof(command), script, directory);
    return *state ? system(command) : -1;
}

int certificates_teardown(void **state)
{
    char command[sizeof(directory) + 16];

    snprintf(command, sizeof(command), "rm -r %s", directory);
    return system(command);
}

const char *certificates_file(const char *name)
{
    static char paths[512][128];
    static size_t count;

    assert_true(count < PL_COUNT(paths));
    snprintf(paths[count], sizeof(paths[count]), "%s/%s", directory, name);
    return paths[count++];
}
