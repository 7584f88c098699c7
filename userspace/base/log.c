#include "base/log.h"

#include <stdarg.h>
#include <string.h>

#include "base/clock.h"
#include "base/json_builder.h"
#include "base/text.h"

#define MESSAGE_MAX 2048

/* Process-wide, as stderr is. Set once, before any thread starts. */
static struct {
    enum pl_log_format format;
    enum pl_log_level threshold;
} settings = { PL_LOG_PLAIN, PL_LOG_INFO };

static const char *const level_names[] = { "debug", "info", "warning", "error" };

void pl_log_setup(enum pl_log_format format, enum pl_log_level threshold)
{
    settings.format = format;
    settings.threshold = threshold;
}

void pl_log_record(enum pl_log_level level, const char *message, const char *key,
                   const pl_json *value)
{
    if (level < settings.threshold)
        return;

    struct pl_json_builder json = { 0 };
    pl_json_open_object(&json, NULL);
    pl_json_add_string(&json, "time", pl_time_format_micro(pl_realtime_ns()).text);
    pl_json_add_string(&json, "level", level_names[level]);
    pl_json_add_string(&json, "message", message);
    pl_json_add_copy(&json, key, value);

    PL_AUTO(pl_freep) char *line = NULL;
    if (pl_json_finish_text(&json, &line) == 0)
        fprintf(stderr, "%s\n", line);
}

static void write_text(enum pl_log_level level, const char *message)
{
    PL_AUTO(pl_freep) char *printable = pl_text_printable(message);
    const char *text = printable ?: "out of memory";

    if (settings.format == PL_LOG_PLAIN)
        fprintf(stderr, "plimsoll: %s\n", text);
    else
        fprintf(stderr, "%s %-7s %s\n", pl_time_format_micro(pl_realtime_ns()).text,
                level_names[level], text);
}

int pl_log(enum pl_log_level level, int code, const char *format, ...)
{
    if (level < settings.threshold)
        return code;

    char message[MESSAGE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    if (code) {
        size_t length = strlen(message);
        snprintf(message + length, sizeof(message) - length, ": %s", strerror(-code));
    }

    if (settings.format == PL_LOG_JSON)
        pl_log_record(level, message, NULL, NULL);
    else
        write_text(level, message);
    return code;
}
