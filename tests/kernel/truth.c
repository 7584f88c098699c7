#include "kernel/truth.h"

#include <bpf/bpf.h>
#include <fts.h>
#include <glob.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <search.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

#include "base/text.h"
#include "meter/abi.h"

/* Well short of the 30 s after which writeback would hide a missed event. */
#define AGREEMENT_PATIENCE_NS (10 * PL_SECOND)

struct walk {
    const struct site *site;
    bool explaining;
    void *seen;
    struct truth sum;
};

static int compare_inodes(const void *a, const void *b)
{
    return (a > b) - (a < b);
}

static void keep_number(void *number)
{
}

static int64_t bytes_past(const char *path, int64_t offset)
{
    union {
        struct fiemap map;
        char room[8192];
    } request = { .map = { offset, FIEMAP_MAX_OFFSET, .fm_extent_count = 128 } };
    PL_AUTO(pl_closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    assert_return_code(ioctl(fd, FS_IOC_FIEMAP, &request.map), errno);

    int64_t bytes = 0;
    for (unsigned i = 0; i < request.map.fm_mapped_extents; i++) {
        const struct fiemap_extent *extent = &request.map.fm_extents[i];
        bytes += (int64_t)(extent->fe_logical + extent->fe_length) -
                 pl_max((int64_t)extent->fe_logical, offset);
    }
    return bytes;
}

/* Only for a failure's message. */
static void print_if_misjudged(const struct site *site, const char *path, const struct stat *status,
                               int64_t bytes)
{
    struct pl_inode_key key = { status->st_ino, status->st_ino >> 32,
                                major(status->st_dev) << 20 | minor(status->st_dev) };
    struct pl_inode_entry entry = { 0 };
    if (site_inode_map(site) < 0)
        return;
    bool tracked = bpf_map_lookup_elem(site_inode_map(site), &key, &entry) == 0;
    if (!tracked || pl_charge_bytes(entry.charge) != bytes)
        print_error(
            "size %ld, allocated %ld, true charge %ld, %s %lld, kept blocks %u-%u: %.200s\n",
            status->st_size, status->st_blocks * 512, bytes, tracked ? "charged" : "untracked",
            pl_charge_bytes(entry.charge), entry.kept_start, entry.kept_end, path);
}

static void add(struct walk *walk, const char *path, const struct stat *status)
{
    void *number = (void *)(uintptr_t)status->st_ino;
    if (tfind(number, &walk->seen, compare_inodes))
        return;
    tsearch(number, &walk->seen, compare_inodes);

    int64_t bytes = status->st_blocks * 512,
            block = walk->site->layout.disk == XFS_1K ? 1024 : 4096;
    if (site_is_xfs(walk->site) && S_ISREG(status->st_mode) && bytes > 0)
        bytes -= bytes_past(
            path, pl_max(KEPT_LIMIT_BYTES, (status->st_size + block - 1) / block * block));
    if (walk->explaining)
        print_if_misjudged(walk->site, path, status, bytes);
    walk->sum.bytes += bytes;
    walk->sum.unlinked_bytes += status->st_nlink == 0 ? bytes : 0;
    walk->sum.inodes++;
}

static void add_tree(struct walk *walk, const char *root, int from_level)
{
    FTS *tree = fts_open((char *[]){ (char *)root, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    for (FTSENT *entry; (entry = fts_read(tree));)
        if (entry->fts_info != FTS_DP && entry->fts_info != FTS_NS &&
            entry->fts_level >= from_level)
            add(walk, entry->fts_path, entry->fts_statp);
    fts_close(tree);
}

static void add_unlinked(struct walk *walk, pid_t holder)
{
    char pattern[64];
    glob_t links;
    snprintf(pattern, sizeof(pattern), "/proc/%d/fd/*", holder);
    assert_ok(glob(pattern, 0, NULL, &links));

    for (size_t i = 0; i < links.gl_pathc; i++) {
        char target[PATH_MAX] = "";
        struct stat status;
        if (readlink(links.gl_pathv[i], target, sizeof(target) - 1) < 0 ||
            !pl_text_after(target, walk->site->view) || stat(links.gl_pathv[i], &status) < 0 ||
            status.st_nlink > 0)
            continue;
        /* Through an overlay, a copy shows its original's number, which nothing in the scope has.
         */
        add(walk, links.gl_pathv[i], &status);
    }
    globfree(&links);
}

static struct truth walk_site(const struct site *site, const pid_t *holders, size_t holder_count,
                              bool explaining)
{
    struct walk walk = { site, explaining };
    add_tree(&walk, site->root, 0);
    if (site->layout.overlay)
        add_tree(&walk, site->workdir, 2);
    add_unlinked(&walk, getpid());
    for (size_t i = 0; i < holder_count; i++)
        add_unlinked(&walk, holders[i]);
    tdestroy(walk.seen, keep_number);
    return walk.sum;
}

struct truth measure_truth(const struct site *site, const pid_t *holders, size_t holder_count)
{
    return walk_site(site, holders, holder_count, false);
}

void assert_true_count(struct site *site, const char *after, const pid_t *holders,
                       size_t holder_count)
{
    int64_t deadline_ns = pl_monotonic_ns() + AGREEMENT_PATIENCE_NS;
    for (int looks = 0;; looks++, site_pump(site)) {
        struct truth truth = measure_truth(site, holders, holder_count);
        struct pl_usage usage = pl_scope_read(site->scope);
        if (usage.bytes == truth.bytes && usage.unlinked_bytes == truth.unlinked_bytes &&
            usage.inodes == truth.inodes)
            return;
        /* The rescan that follows a skip is in no hurry. */
        if (looks == 2 && site_has_skipped_probes(site))
            site_refresh(site);
        if (looks < 3 || pl_monotonic_ns() < deadline_ns)
            continue;
        walk_site(site, holders, holder_count, true);
        fail_msg("after %s the meter is off by %ld bytes, %ld unlinked bytes and %ld inodes", after,
                 usage.bytes - truth.bytes, usage.unlinked_bytes - truth.unlinked_bytes,
                 usage.inodes - truth.inodes);
    }
}

void free_xfs_speculation(const struct site *site)
{
    if (site_is_xfs(site))
        assert_ok(shell("sync -f %s && xfs_spaceman -c 'prealloc -s' \"$(stat -c %%m %s)\"",
                        site->base, site->base));
}
