#include "doctor/kernel.h"

#include <string.h>

const char *pl_kernel_needed(const char *release, const char *machine)
{
    /* arm64 learnt BPF's atomic exchanges late. */
    const char *needed = strcmp(machine, "aarch64") == 0 ? "5.18" : "5.14";
    return strverscmp(release, needed) < 0 ? needed : NULL;
}
