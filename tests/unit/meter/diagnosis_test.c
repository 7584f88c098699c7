#include <errno.h>

#include "base/array.h"
#include "meter/diagnosis.h"
#include "support/contents.h"
#include "support/test.h"

static void the_true_cause_is_named(void **state)
{
    static const struct {
        struct pl_kernel_facts kernel;
        int code;
        const char *cause;
    } cases[] = {
        { { "5.10.0-32-amd64", "x86_64", NULL, true },
          -EPERM,
          "too old for the probes, which need 5.14" },
        { { "5.4.0", "x86_64", NULL, false }, -ENOENT, "too old" },
        { { "5.15.0-1", "aarch64", NULL, true }, -EINVAL, "need 5.18 or later on aarch64" },
        { { "5.15.0-1", "x86_64", NULL, true }, -EPERM, "CAP_BPF" },
        { { "6.1.0", "x86_64", NULL, false }, -ESRCH, "no BTF" },
        { { "6.12.9", "x86_64", "none integrity [confidentiality]\n", true },
          -EINVAL,
          "locked down" },
        { { "10.0", "x86_64", "none [integrity] confidentiality\n", true },
          -EINVAL,
          "refused the xfs probes: Invalid" },
        { { "6.1.0", "x86_64", NULL, true }, -ESRCH, "no xfs tracepoints" },
        { { "7.3.8", "x86_64", NULL, true, true }, -EINVAL, "its module is not loaded" },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        struct pl_error problem;
        pl_diagnose(&cases[i].kernel, "xfs", cases[i].code, &problem);
        assert_holds(problem.text, cases[i].cause);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(the_true_cause_is_named) };
    return cmocka_run_group_tests_name("diagnosis", tests, NULL, NULL);
}
