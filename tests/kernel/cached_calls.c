#include "kernel/cached_calls.h"

#include "kernel/files.h"
#include "kernel/site.h"

#define CACHED_BYTES PL_MIB

static char data[PL_MIB];

static void append_once(int fd, size_t size, int number)
{
    assert_int_equal(write(fd, data, size), size);
}

static void overwrite_once(int fd, size_t size, int number)
{
    assert_int_equal(pwrite(fd, data, size, number * size % CACHED_BYTES), size);
}

static void read_once(int fd, size_t size, int number)
{
    assert_int_equal(pread(fd, data, size, number * size % CACHED_BYTES), size);
}

static void create_write_unlink(int unused, size_t size, int number)
{
    int fd = open_file("short-lived");
    assert_int_equal(write(fd, data, size), size);
    assert_ok(close(fd) | unlink("short-lived"));
}

static int64_t time_calls(const struct calls *calls)
{
    int fd = open_file("file");
    append(fd, calls->earlier_bytes);
    int64_t start_ns = pl_thread_cpu_ns();
    for (int i = 0; i < calls->count; i++)
        calls->call(fd, calls->size, i);
    int64_t spent_ns = pl_thread_cpu_ns() - start_ns;
    assert_ok(unlink("file") | close(fd));
    return spent_ns;
}

/* The first run warms the caches. Each of the others spans a tick, and the better is the less
 * disturbed. */
double time_cached_calls(const void *context)
{
    const struct calls *calls = context;
    time_calls(calls);
    int64_t spent_ns = time_calls(calls);
    return (double)pl_min(spent_ns, time_calls(calls)) / calls->count;
}

const struct calls cached_calls[] = {
    { "80-byte appends", append_once, 80, 8000 },
    { "4 KiB appends", append_once, 4096, 3000 },
    { "1 MiB appends", append_once, PL_MIB, 48 },
    { "cached 4 KiB overwrites", overwrite_once, 4096, 8000, CACHED_BYTES },
    { "cached 4 KiB reads", read_once, 4096, 12000, CACHED_BYTES },
    { "create, write, unlink", create_write_unlink, 4096, 300 },
};
const size_t cached_call_count = PL_COUNT(cached_calls);
