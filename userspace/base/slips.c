#include "base/slips.h"

#include <stdarg.h>

#include "base/log.h"

void pl_slips_add(struct pl_slips *slips, const char *format, ...)
{
    if (!slips || slips->count++ >= PL_SLIPS_KEPT)
        return;
    struct pl_error *slip = &slips->kept[slips->count - 1];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(slip->text, sizeof(slip->text), format, arguments);
    va_end(arguments);
}

void pl_slips_warn(const struct pl_slips *slips, const char *file)
{
    for (size_t i = 0; i < slips->count && i < PL_SLIPS_KEPT; i++)
        pl_warn("%s: %s", file, slips->kept[i].text);
    if (slips->count > PL_SLIPS_KEPT)
        pl_warn("%s: and %zu more", file, slips->count - PL_SLIPS_KEPT);
}
