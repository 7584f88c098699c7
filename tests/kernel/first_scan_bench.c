/* The first scan of 500,000 files beside `du -sx`, both with warm caches, and the kernel memory
 * that tracking them takes. */
#include <string.h>

#include "base/file.h"
#include "kernel/files.h"
#include "kernel/ratios.h"
#include "kernel/site.h"

#define DIRECTORIES 1000
#define FILES_EACH 500
#define PAIRS 7

static int64_t map_memory(const struct site *site)
{
    char path[64];
    PL_AUTO(pl_freep) char *text = NULL;
    snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", site_inode_map(site));
    assert_ok(pl_file_read(AT_FDCWD, path, PL_MIB, &text, NULL));
    return strtoll(strstr(text, "memlock:") + strlen("memlock:"), NULL, 10);
}

static void first_scan(void **state)
{
    struct site *site = *state;
    double ratios[PAIRS], du_seconds[PAIRS];
    int64_t empty_bytes = 0, full_bytes = 0;

    for (int i = 0; i < DIRECTORIES; i++) {
        char directory[16];
        snprintf(directory, sizeof(directory), "%d/", i);
        assert_ok(mkdir(directory, 0755));
        make_files(directory, FILES_EACH, 0);
    }
    assert_ok(shell("sync -f ."));

    for (int pair = 0; pair < PAIRS; pair++) {
        site_load(site);
        empty_bytes = map_memory(site);
        int64_t start_ns = pl_monotonic_ns();
        site_count(site);
        int64_t scan_ns = pl_monotonic_ns() - start_ns;
        assert_int_equal(pl_scope_read(site->scope).inodes, 1 + DIRECTORIES * (1 + FILES_EACH));
        full_bytes = map_memory(site);

        start_ns = pl_monotonic_ns();
        assert_ok(shell("du -sx . >/dev/null"));
        du_seconds[pair] = (double)(pl_monotonic_ns() - start_ns) / PL_SECOND;
        ratios[pair] = (double)scan_ns / PL_SECOND / du_seconds[pair];
        pl_meter_free(PL_MOVE(site->meter));
    }

    struct spread ratio = spread_of(ratios, PAIRS);
    printf("first scan: %.2f times du's %.2f s (quartiles %.2f to %.2f)\n", ratio.median,
           spread_of(du_seconds, PAIRS).median, ratio.lower_quartile, ratio.upper_quartile);
    printf("kernel memory: %ld bytes an inode, and %ld KiB for the empty map\n",
           (full_bytes - empty_bytes) / (DIRECTORIES * (1 + FILES_EACH)), empty_bytes / PL_KIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = { TEST_ON_BOTH(first_scan) };
    return RUN_KERNEL_TESTS("first scan", tests);
}
