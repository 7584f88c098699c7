/* Every way of taking or freeing space, each compared with an independent walk. Audits are off. */
#include <liburing.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/xattr.h>

#include "kernel/files.h"
#include "kernel/truth.h"

#define MIB PL_MIB
#define assert_call(call) assert_return_code((call), errno)

static void buffered_writes(struct site *site)
{
    make_file("buffered", 3 * MIB + 123);
}

static void an_open_file(struct site *site)
{
    append(hold(open_file("open")), 5 * MIB + 1);
}

static void direct_writes(struct site *site)
{
    write_at(hold(open("direct", O_WRONLY | O_CREAT | O_DIRECT, 0644)), 0, 2 * MIB);
}

static void direct_writes_over_buffered_ones(struct site *site)
{
    make_file("mixed", MIB);
    write_at(hold(open("mixed", O_WRONLY | O_DIRECT)), MIB / 2, MIB);
}

static void mapped_writes(struct site *site)
{
    int fd = hold(open_file("mapped"));
    assert_call(ftruncate(fd, 8 * MIB));
    char *pages = mmap(NULL, 8 * MIB, PROT_WRITE, MAP_SHARED, fd, 0);
    memset(pages + MIB, 1, MIB);
    pages[7 * MIB] = 1;
    munmap(pages, 8 * MIB);
}

static void complete(struct io_uring *ring)
{
    struct io_uring_cqe *completion;
    assert_int_equal(io_uring_submit(ring), 1);
    assert_ok(io_uring_wait_cqe(ring, &completion));
    assert_true(completion->res >= 0);
    io_uring_cqe_seen(ring, completion);
}

static void io_uring_writes(struct site *site)
{
    static char data[MIB];
    struct io_uring ring;
    assert_ok(io_uring_queue_init(4, &ring, 0));
    io_uring_prep_write(io_uring_get_sqe(&ring), hold(open_file("ring")), data, sizeof(data), 0);
    complete(&ring);
    io_uring_prep_fallocate(io_uring_get_sqe(&ring), hold(open_file("ring-kept")),
                            FALLOC_FL_KEEP_SIZE, 0, KEPT_LIMIT_BYTES);
    complete(&ring);
    io_uring_queue_exit(&ring);
}

static void fallocate_in_every_mode(struct site *site)
{
    static const struct {
        int mode;
        off_t offset, length;
    } calls[] = {
        { FALLOC_FL_KEEP_SIZE, 0, KEPT_LIMIT_BYTES },
        { 0, MIB, 4 * MIB },
        { FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 2 * MIB, MIB },
        { FALLOC_FL_ZERO_RANGE, 4 * MIB, 3 * MIB },
        { FALLOC_FL_INSERT_RANGE, MIB, MIB },
        { FALLOC_FL_COLLAPSE_RANGE, 5 * MIB, MIB },
    };
    int fd = hold(open_file("fallocated"));
    for (size_t i = 0; i < PL_COUNT(calls); i++) {
        assert_call(fallocate(fd, calls[i].mode, calls[i].offset, calls[i].length));
        assert_exact(site, "a fallocate");
    }
}

static void fallocate_over_buffered_writes(struct site *site)
{
    int fd = hold(open_file("covered"));
    append(fd, 2 * MIB);
    assert_call(fallocate(fd, 0, MIB, 2 * MIB));
    assert_exact(site, "a fallocate over buffered writes");
    /* XFS may keep this file's speculation for good, which a later scan would leave in doubt. */
    assert_call(ftruncate(fd, 3 * MIB));
}

static void truncation(struct site *site)
{
    make_file("truncated", 2 * MIB);
    assert_call(truncate("truncated", 10000));
    assert_call(truncate("truncated", 100 * MIB));
}

static void a_sparse_file_of_many_extents(struct site *site)
{
    int fd = hold(open_file("sparse"));
    assert_call(ftruncate(fd, 1000 * MIB));
    for (int i = 0; i < 300; i++)
        write_at(fd, i * 3 * MIB, 100);
}

static void hard_links(struct site *site)
{
    make_file("first-name", MIB);
    assert_call(link("first-name", "second-name"));
    assert_exact(site, "a link");
    assert_call(unlink("first-name"));
}

static void copies_by_the_kernel(struct site *site)
{
    int source = hold(open_file("source")), ends[2];
    append(source, MIB);
    assert_call(copy_file_range(source, &(off_t){ 0 }, hold(open_file("copy")), NULL, MIB, 0));
    if (site_is_xfs(site))
        assert_call(ioctl(hold(open_file("clone")), FICLONE, source));

    assert_call(pipe(ends));
    ssize_t piped = splice(source, &(off_t){ 0 }, hold(ends[1]), NULL, 32 * PL_KIB, 0);
    assert_int_equal(splice(hold(ends[0]), NULL, hold(open_file("spliced")), NULL, piped, 0),
                     piped);
}

static void long_symlinks_and_special_files(struct site *site)
{
    char target[1000] = "";
    memset(target, 'x', sizeof(target) - 1);
    assert_call(symlink(target, "long-symlink"));
    assert_call(symlink("/", "short-symlink"));
    assert_call(mkfifo("fifo", 0644));
}

static void attribute_blocks(struct site *site)
{
    static const char value[900];
    make_file("attributed", 0);
    assert_call(setxattr("attributed", "user.large", value, sizeof(value), 0));
}

static void a_growing_directory(struct site *site)
{
    assert_call(mkdir("crowded", 0755));
    make_files("crowded/a-name-long-enough-to-fill-blocks-quickly-", 400, 0);
}

static void temporary_files(struct site *site)
{
    char link[32];
    int fd = open(".", O_TMPFILE | O_RDWR, 0644);
    /* Overlays have it from 6.10. */
    if (fd < 0 && errno == EOPNOTSUPP && site->layout.overlay)
        fd = open_file("no-tmpfile");
    assert_exact(site, "opening a temporary file");
    append(hold(fd), MIB);
    assert_exact(site, "writing a temporary file");
    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    assert_call(linkat(AT_FDCWD, link, AT_FDCWD, "no-longer-temporary", AT_SYMLINK_FOLLOW));
}

static void an_unlinked_open_file(struct site *site)
{
    int fd = hold(open_file("unlinked"));
    append(fd, MIB);
    assert_call(unlink("unlinked"));
    append(fd, MIB);
    assert_true(site_usage(site).unlinked_bytes >= 2 * MIB);
    make_file("trace", 1);
}

static void an_unlinked_mapped_file(struct site *site)
{
    make_file("mapping", MIB);
    int fd = open_file("mapping");
    void *pages = mmap(NULL, MIB, PROT_READ, MAP_SHARED, fd, 0);
    assert_call(close(fd) | unlink("mapping"));
    assert_int_equal(site_usage(site).unlinked_bytes, MIB);
    munmap(pages, MIB);
    make_file("mapping-trace", 1);
}

static void renames(struct site *site)
{
    assert_call(mkdir("from", 0755) | mkdir("to", 0755) | mkdir("from/tree", 0755));
    make_files("from/", 3, MIB);
    make_files("to/", 2, 5000);
    make_file("from/tree/leaf", MIB);
    assert_call(rename("from/0", "to/new"));
    assert_call(rename("from/1", "to/1"));
    assert_call(renameat2(AT_FDCWD, "from/2", AT_FDCWD, "to/0", RENAME_EXCHANGE));
    assert_call(rename("from/tree", "to/tree"));
}

static void reused_inode_numbers(struct site *site)
{
    for (int i = 0; i < 50; i++) {
        make_file("../outsider", 20000);
        assert_call(unlink("../outsider"));
        make_file("insider", 10000);
        assert_call(unlink("insider"));
    }
    make_file("../outsider", MIB);
    make_file("insider", 10000);
}

static void inodes_read_again(struct site *site)
{
    assert_call(mkdir("cold", 0755));
    make_files("cold/", 3, 100000);
    drop_cached_names(site->view);
    drop_cached_files(site->root);
    assert_call(access("cold/2", F_OK));
    make_file("cold/0", MIB);
    make_file("cold/new", MIB);
    assert_call(unlink("cold/1"));
}

/* On XFS a copy is a reflink, and setting its size stages an overwrite of its last block. */
static void copy_up(struct site *site)
{
    make_file("lower/f0", 1);
    assert_call(chmod("lower/f1", 0600) | chmod("lower/empty", 0600));
    assert_call(link("lower/f2", "linked-copy"));
    free_xfs_speculation(site);
}

static void whiteouts(struct site *site)
{
    assert_call(unlink("lower/f3") | unlink("lower/f0"));
    assert_call(rename("lower/f4", "moved-copy"));
    free_xfs_speculation(site);
    assert_exact(site, "whiteouts");
    assert_ok(shell("rm -r lower && mkdir lower"));
}

#define WAY(function)                                                                              \
    {                                                                                              \
#function, function                                                                        \
    }

struct way {
    const char *name;
    void (*take_space)(struct site *site);
};

static void try_ways(struct site *site, const struct way *ways, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct pl_usage before = site_usage(site);
        ways[i].take_space(site);
        assert_exact(site, ways[i].name);
        release_held_files();
        assert_exact(site, ways[i].name);
        if (site_usage(site).bytes == before.bytes)
            fail_msg("%s changed nothing", ways[i].name);
        if (site_rescans(site) > 0 && !site_has_skipped_probes(site))
            fail_msg("the probes needed a rescan to follow %s", ways[i].name);
    }
}

static void every_way_is_counted(void **state)
{
    static const struct way ways[] = {
        WAY(buffered_writes),
        WAY(an_open_file),
        WAY(direct_writes),
        WAY(direct_writes_over_buffered_ones),
        WAY(mapped_writes),
        WAY(io_uring_writes),
        WAY(fallocate_in_every_mode),
        WAY(fallocate_over_buffered_writes),
        WAY(truncation),
        WAY(a_sparse_file_of_many_extents),
        WAY(hard_links),
        WAY(copies_by_the_kernel),
        WAY(long_symlinks_and_special_files),
        WAY(attribute_blocks),
        WAY(a_growing_directory),
        WAY(temporary_files),
        WAY(an_unlinked_open_file),
        WAY(an_unlinked_mapped_file),
        WAY(renames),
        WAY(reused_inode_numbers),
        WAY(inodes_read_again),
    };
    static const struct way overlay_ways[] = { WAY(copy_up), WAY(whiteouts) };
    struct site *site = *state;

    site_count(site);
    try_ways(site, ways, PL_COUNT(ways));
    if (site->layout.overlay)
        try_ways(site, overlay_ways, PL_COUNT(overlay_ways));
    assert_ok(shell("sync -f ."));
    assert_exact(site, "writeback");

    /* A scan from nothing agrees. */
    pl_scope_free(site->scope);
    site_count(site);
    assert_exact(site, "a first scan");

    assert_ok(shell("rm -r -- *"));
    assert_exact(site, "removing everything");
}

/* stat's own figure for reserved clusters is approximate, so this compares after writeback. */
static void clusters_are_counted_whole(void **state)
{
    struct site *site = *state;
    site_count(site);
    make_file("small", 1);
    make_file("large", MIB);
    assert_int_equal(site_usage(site).bytes, MIB + 2 * 16384);
    assert_ok(shell("sync -f ."));
    assert_exact(site, "writeback");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_ON_BOTH(every_way_is_counted),
        TEST_THROUGH_OVERLAY_ON_BOTH(every_way_is_counted),
        TEST_ON(every_way_is_counted, EXT4_1K),
        TEST_ON(every_way_is_counted, XFS_1K),
        TEST_ON(every_way_is_counted, EXT4_LAZYTIME),
        TEST_ON(every_way_is_counted, XFS_LAZYTIME),
        TEST_ON(clusters_are_counted_whole, EXT4_BIGALLOC),
    };
    return RUN_KERNEL_TESTS("counting", tests);
}
