#include "agent/taint_expiry.h"

#include <string.h>

#include "support/test.h"

/* A read of the Lease gives its version, or fails. */
struct read {
    int64_t at_seconds;
    const char *version;
    int error;
    bool is_gone;
};

static void check(const struct read *reads)
{
    struct pl_lease_silence silence = { 0 };
    for (const struct read *it = reads; it->at_seconds; it++) {
        PL_AUTO(pl_json_freep) pl_json *lease = NULL;
        char text[80] = "{}";
        if (it->version)
            snprintf(text, sizeof(text), "{\"metadata\":{\"resourceVersion\":\"%s\"}}",
                     it->version);
        assert_int_equal(pl_json_parse(text, strlen(text), &lease, NULL), 0);
        struct pl_kube_response response = { .error = it->error, .json = lease };
        assert_int_equal(pl_lease_silence_observe(&silence, &response, it->at_seconds * PL_SECOND),
                         it->is_gone);
    }
}

static void a_lease_that_is_renewed_keeps_the_taint(void **state)
{
    check((struct read[]){
        { 100, "1" }, { 140, "2" }, { 184, "2" }, { 185, "2", 0, true }, { 190, "3" }, { 0 } });
}

static void a_missing_lease_is_not_renewed(void **state)
{
    check((struct read[]){ { 100, NULL, -ENOENT }, { 145, NULL, -ENOENT, true }, { 0 } });
}

static void an_outage_is_no_evidence(void **state)
{
    check((struct read[]){ { 100, "1" },
                           { 150, NULL, -ETIMEDOUT },
                           { 200, NULL, -EACCES },
                           { 250, "1" },
                           { 295, "1", 0, true },
                           { 0 } });
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lease_that_is_renewed_keeps_the_taint),
        cmocka_unit_test(a_missing_lease_is_not_renewed),
        cmocka_unit_test(an_outage_is_no_evidence),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
