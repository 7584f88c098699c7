#include "kernel/confinement.h"

#include <string.h>
#include <sys/syscall.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "support/test.h"

static uint64_t granted_capabilities(const char *names_with_commas)
{
    static const char *const names[] = {
        [CAP_BPF] = "BPF",
        [CAP_PERFMON] = "PERFMON",
        [CAP_SYS_ADMIN] = "SYS_ADMIN",
        [CAP_SYS_PTRACE] = "SYS_PTRACE",
        [CAP_DAC_READ_SEARCH] = "DAC_READ_SEARCH",
        [CAP_CHECKPOINT_RESTORE] = "CHECKPOINT_RESTORE",
        [CAP_KILL] = "KILL",
        [CAP_SETPCAP] = "SETPCAP",
    };
    PL_AUTO(pl_freep) char *list = strdup(names_with_commas);
    uint64_t granted = 0;

    for (char *rest = list, *name; (name = strsep(&rest, ","));) {
        size_t i = 0;
        while (i < PL_COUNT(names) && (!names[i] || strcmp(names[i], name) != 0))
            i++;
        if (i == PL_COUNT(names))
            fail_msg("the manifest grants %s, which this test does not know", name);
        granted |= UINT64_C(1) << i;
    }
    return granted;
}

static void use_capabilities(uint64_t effective)
{
    struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct sets[2];
    assert_ok(syscall(SYS_capget, &header, sets));
    sets[0].effective = sets[0].permitted & effective;
    sets[1].effective = sets[1].permitted & effective >> 32;
    assert_ok(syscall(SYS_capset, &header, sets));
}

void confine(uint64_t without)
{
    const char *granted = getenv("PLIMSOLL_TEST_CAPABILITIES");
    if (granted)
        use_capabilities(granted_capabilities(granted) & ~without);
}

void unconfine(void)
{
    use_capabilities(UINT64_MAX);
}
