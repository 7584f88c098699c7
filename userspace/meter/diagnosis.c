#include "meter/diagnosis.h"

#include <fcntl.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/cleanup.h"
#include "base/file.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"
#define LOCKDOWN "/sys/kernel/security/lockdown"

const char *pl_kernel_needed(const char *release, const char *machine)
{
    /* arm64 got the atomic instructions of BPF later. */
    const char *oldest = strcmp(machine, "aarch64") == 0 ? "5.18" : "5.14";
    return strverscmp(release, oldest) < 0 ? oldest : NULL;
}

void pl_diagnose(const struct pl_kernel_facts *kernel, const char *filesystem, int code,
                 struct pl_error *ret)
{
    const char *oldest = pl_kernel_needed(kernel->release, kernel->machine);

    if (oldest)
        pl_error_set(ret, code, "Linux %s is too old for the probes, which need %s or later on %s",
                     kernel->release, oldest, kernel->machine);
    else if (!kernel->has_btf)
        pl_error_set(ret, code, "the kernel has no BTF (%s)", KERNEL_BTF);
    else if (kernel->lockdown && strstr(kernel->lockdown, "[confidentiality]"))
        pl_error_set(ret, code,
                     "the kernel is locked down for confidentiality, so no probe may read it");
    else if (code == -EPERM)
        pl_error_set(ret, code,
                     "loading probes is not permitted (it needs CAP_BPF and CAP_PERFMON)");
    else if (kernel->lacks_filesystem)
        pl_error_set(ret, code, "the kernel shows no %s tracepoints (its module is not loaded)",
                     filesystem);
    else if (code == -ESRCH)
        pl_error_set(ret, code,
                     "the kernel shows no %s tracepoints (reading its BTF needs CAP_SYS_ADMIN)",
                     filesystem);
    else if (code == -EINVAL && !kernel->lockdown)
        pl_error_set(ret, code,
                     "the kernel refused the %s probes: %m (lockdown=confidentiality does this; "
                     "see %s on the node)",
                     filesystem, LOCKDOWN);
    else
        pl_error_set(ret, code, "the kernel refused the %s probes: %m", filesystem);
}

static bool lacks_filesystem(const char *filesystem)
{
    PL_AUTO(pl_freep) char *known = NULL;
    char line[32];

    snprintf(line, sizeof(line), "\t%s\n", filesystem);
    return pl_file_read(AT_FDCWD, "/proc/filesystems", BUFSIZ, &known, NULL) == 0 &&
           !strstr(known, line);
}

void pl_diagnose_here(const char *filesystem, int code, struct pl_error *ret)
{
    PL_AUTO(pl_freep) char *lockdown = NULL;
    struct utsname names = { 0 };
    uname(&names);
    pl_file_read(AT_FDCWD, LOCKDOWN, BUFSIZ, &lockdown, NULL);

    struct pl_kernel_facts kernel = { names.release, names.machine, lockdown,
                                      access(KERNEL_BTF, R_OK) == 0, lacks_filesystem(filesystem) };
    pl_diagnose(&kernel, filesystem, code, ret);
}
