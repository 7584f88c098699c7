#include <stdint.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/mountinfo.h"
#include "base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    PL_AUTO(pl_freep) char *text = strndup((const char *)data, size);
    PL_AUTO(pl_mounts_done) struct pl_mounts mounts = { 0 };
    if (pl_mounts_parse(text, &mounts) < 0)
        abort();

    for (size_t i = 0; i < mounts.count; i++) {
        PL_AUTO(pl_freep) char *upper = NULL, *printable = pl_text_printable(mounts.items[i].point);
        pl_mount_option(&mounts.items[i], "upperdir", &upper);
        if (strpbrk(printable, "\n\r\x1b") || !pl_mounts_holding(&mounts, mounts.items[i].point))
            abort();
    }
    return 0;
}
