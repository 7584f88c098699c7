#include "cli/command.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/log.h"

int pl_usage_error(const char *format, ...)
{
    char cause[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof(cause), format, arguments);
    va_end(arguments);

    pl_log(PL_LOG_ERROR, 0, "%s", cause);
    return PL_EXIT_USAGE;
}
