#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

void pl_error_set(struct pl_error *error, int code, const char *format, ...)
{
    if (!error)
        return;

    struct pl_error fresh;
    va_list arguments;
    va_start(arguments, format);
    errno = -code;
    vsnprintf(fresh.text, sizeof(fresh.text), format, arguments);
    va_end(arguments);
    *error = fresh;
}
