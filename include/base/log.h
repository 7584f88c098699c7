/* One line on stderr for each call, whatever bytes the arguments hold. Safe from any thread. */
#pragma once

#include "base/json.h"

enum pl_log_level {
    PL_LOG_DEBUG,
    PL_LOG_INFO,
    PL_LOG_WARNING,
    PL_LOG_ERROR,
};

enum pl_log_format {
    PL_LOG_TEXT,  /* time, level and message: for daemons */
    PL_LOG_JSON,  /* the same as one object */
    PL_LOG_PLAIN, /* "plimsoll: message": for commands, and the default */
};

void pl_log_setup(enum pl_log_format format, enum pl_log_level threshold);

/* Appends strerror(-code) unless `code` is 0. Returns `code`. */
__attribute__((format(printf, 3, 4))) int pl_log(enum pl_log_level level, int code,
                                                 const char *format, ...);

/* A JSON line in every format: time, level, message, and `value` under `key`. */
void pl_log_record(enum pl_log_level level, const char *message, const char *key,
                   const pl_json *value);

#define pl_debug(...) pl_log(PL_LOG_DEBUG, 0, __VA_ARGS__)
#define pl_info(...) pl_log(PL_LOG_INFO, 0, __VA_ARGS__)
#define pl_warn(...) pl_log(PL_LOG_WARNING, 0, __VA_ARGS__)
#define pl_warn_errno(code, ...) pl_log(PL_LOG_WARNING, (code), __VA_ARGS__)
#define pl_error_errno(code, ...) pl_log(PL_LOG_ERROR, (code), __VA_ARGS__)
