/* How far past the fence each way of taking space gets before its process is dead. Each tries to
 * take 512 MiB against a fence at 100 MiB. */
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "kernel/files.h"
#include "kernel/site.h"

#define FENCE_BYTES (100 * PL_MIB)
#define WANTED_BYTES (512 * PL_MIB)

static int write_in_calls_of(size_t size, int flags)
{
    void *zeros = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int fd = open("big", O_WRONLY | O_CREAT | flags, 0644);
    for (size_t done = 0; done < WANTED_BYTES; done += size)
        assert_int_equal(write(fd, zeros, size), size);
    return 0;
}

static int buffered_small(void *unused)
{
    return write_in_calls_of(4096, 0);
}

static int buffered_at_once(void *unused)
{
    return write_in_calls_of(WANTED_BYTES, 0);
}

static int direct_small(void *unused)
{
    return write_in_calls_of(PL_MIB, O_DIRECT);
}

static int direct_at_once(void *unused)
{
    return write_in_calls_of(WANTED_BYTES, O_DIRECT);
}

static int mapped(void *unused)
{
    int fd = open_file("big");
    assert_ok(ftruncate(fd, WANTED_BYTES));
    memset(mmap(NULL, WANTED_BYTES, PROT_WRITE, MAP_SHARED, fd, 0), 1, WANTED_BYTES);
    return 0;
}

static int fallocated(void *unused)
{
    return fallocate(open_file("big"), 0, 0, WANTED_BYTES);
}

static int copied_up(void *unused)
{
    return chmod("huge", 0600);
}

static int reflinked(void *unused)
{
    return ioctl(open_file("big"), FICLONE, open("huge", O_RDONLY));
}

static void bytes_past_the_fence(void **state)
{
    static const struct {
        const char *name;
        int (*take)(void *unused);
    } ways[] = {
        { "buffered, 4 KiB calls", buffered_small },
        { "buffered, one call", buffered_at_once },
        { "mmap", mapped },
        { "direct, 1 MiB calls", direct_small },
        { "direct, one call", direct_at_once },
        { "fallocate, one call", fallocated },
        { "reflink", reflinked },
        { "copy-up", copied_up },
    };
    struct site *site = *state;
    make_file("../image/huge", WANTED_BYTES);
    site_count(site);
    site_fence(site, FENCE_BYTES, PL_UNLIMITED);

    for (size_t i = 0; i < PL_COUNT(ways); i++) {
        if (ways[i].take == reflinked && !site_is_xfs(site))
            continue;
        pl_scope_free(site->scope);
        site_count(site);
        site_fence(site, FENCE_BYTES, PL_UNLIMITED);
        int status = site_wait(site, site_spawn(site, ways[i].take, NULL));
        printf("%-24s %8ld KiB past, status %d\n", ways[i].name,
               (pl_scope_read(site->scope).peak_bytes - FENCE_BYTES) / PL_KIB, status);
        unlink("big");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { TEST_THROUGH_OVERLAY_ON_BOTH(bytes_past_the_fence) };
    return RUN_KERNEL_TESTS("overshoot", tests);
}
