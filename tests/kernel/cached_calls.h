/* Programs that do nothing but use the page cache. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct calls {
    const char *name;
    void (*call)(int fd, size_t size, int number);
    size_t size;
    int count;
    int64_t earlier_bytes;
};

extern const struct calls cached_calls[];
extern const size_t cached_call_count;

/* Makes some `struct calls` in the current directory, and returns the CPU nanoseconds of each. */
double time_cached_calls(const void *context);
