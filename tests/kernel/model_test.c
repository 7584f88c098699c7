/* Several processes do seeded random operations on the same few names. The first scan starts in the
 * middle of it. At rest, the meter must equal an independent walk, with no audit to help it.
 *
 * MODEL_SEED and MODEL_OPERATIONS (in all, for each test) override the defaults. */
#include <linux/fs.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "kernel/files.h"
#include "kernel/truth.h"
#include "meter/abi.h"

#define WORKERS 3
#define HELD_FILES 4
#define FILE_SPAN (512 * PL_KIB)

/* Shared between the test and its workers. */
struct progress {
    long done;
    /* On XFS, not before the first scan: in a file that fallocate has touched unseen, the probes
     * leave in doubt what the walk charges. */
    bool may_allocate;
};

struct worker {
    unsigned seed;
    int number;
    long operations;
    struct progress *progress;
    int held[HELD_FILES];
    char path[64], other[64];
};

static long pick(struct worker *worker, long count)
{
    return rand_r(&worker->seed) % count;
}

/* Up to three directories deep. It often does not exist, and the operation then fails. */
static const char *pick_path(struct worker *worker, char *path, char kind)
{
    char *end = path;
    for (long depth = pick(worker, kind == 'd' ? 3 : 4); depth > 0; depth--)
        end += sprintf(end, "d%ld/", pick(worker, 3));
    if (kind == 'f' && pick(worker, 16) == 0)
        end = stpcpy(path, "lower/");
    sprintf(end, "%c%ld", kind, pick(worker, kind == 'd' ? 3 : 8));
    return path;
}

static off_t pick_blocks(struct worker *worker, off_t span)
{
    return pick(worker, span / 4096) * 4096;
}

static int allocate(struct worker *worker, int fd, int mode, off_t offset, off_t length)
{
    return PL_ONCE(worker->progress->may_allocate) ? fallocate(fd, mode, offset, length) : 0;
}

static void write_mapped(struct worker *worker, int fd)
{
    char *page = mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, fd, pick_blocks(worker, FILE_SPAN));
    /* The kernel does the store, so a page past the end is an error and not a SIGBUS. */
    if (page != MAP_FAILED)
        syscall(SYS_getcwd, page, 4096);
    munmap(page, 4096);
}

static void copy_into(struct worker *worker, int fd)
{
    int source = open(pick_path(worker, worker->other, 'f'), O_RDONLY | O_NOFOLLOW);
    off_t from = pick_blocks(worker, FILE_SPAN), to = pick_blocks(worker, FILE_SPAN);
    copy_file_range(source, &from, fd, &to, 64 * PL_KIB, 0);
    close(source);
}

/* Results are ignored throughout: others change the same files, and failing is part of the test. */
static long change_file(struct worker *worker, int fd)
{
    static _Alignas(4096) char data[128 * PL_KIB];
    off_t offset = pick_blocks(worker, FILE_SPAN),
          length = 4096 + pick_blocks(worker, sizeof(data));

    switch (pick(worker, 14)) {
    case 0:
    case 1:
        return pwrite(fd, data, pick(worker, sizeof(data)), pick(worker, FILE_SPAN));
    case 2:
    case 3:
        return pwrite(fd, data, pick(worker, sizeof(data)),
                      lseek(fd, 0, SEEK_END) % (4 * FILE_SPAN));
    case 4:
        fcntl(fd, F_SETFL, O_DIRECT);
        return pwrite(fd, data, length, offset) + fcntl(fd, F_SETFL, 0);
    case 5:
        return ftruncate(fd, pick(worker, FILE_SPAN));
    case 6:
        return allocate(worker, fd, pick(worker, 2) ? 0 : FALLOC_FL_ZERO_RANGE, offset, length);
    case 7:
        return fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, length);
    case 8:
        return allocate(worker, fd, FALLOC_FL_KEEP_SIZE, 0, KEPT_LIMIT_BYTES);
    case 9:
        return fsetxattr(fd, "user.a", data, pick(worker, 900), 0);
    case 10:
        return fremovexattr(fd, "user.a");
    case 11:
        return sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    case 12:
        write_mapped(worker, fd);
        return 0;
    default:
        copy_into(worker, fd);
        return 0;
    }
}

/* A held file is unlinked from the top directory: elsewhere it would also pin removed directories,
 * which the meter rightly counts and no walk can see. */
static void hold_unlinked(struct worker *worker, int *slot)
{
    char name[16];
    snprintf(name, sizeof(name), "held%d", worker->number);
    close(*slot);
    if (pick(worker, 4) == 0 || rename(pick_path(worker, worker->path, 'f'), name) < 0) {
        *slot = open(".", O_TMPFILE | O_RDWR, 0644);
        return;
    }
    *slot = open(name, O_RDWR | O_NOFOLLOW);
    unlink(name);
}

static long change_names(struct worker *worker)
{
    char kind = pick(worker, 3) ? 'f' : 'd', target[300] = "";
    const char *path = pick_path(worker, worker->path, kind);
    const char *other = pick_path(worker, worker->other, kind);

    switch (pick(worker, 6)) {
    case 0:
        return rename(path, other);
    case 1:
        return renameat2(AT_FDCWD, path, AT_FDCWD, other, RENAME_EXCHANGE);
    case 2:
    case 3:
        return kind == 'd' ? mkdir(path, 0755) : link(path, other);
    case 4:
        return remove(path);
    default:
        memset(target, 'x', 1 + pick(worker, sizeof(target) - 1));
        return kind == 'd' || pick(worker, 4) ? remove(path) : symlink(target, path);
    }
}

static int operate(void *context)
{
    struct worker *worker = context;
    memset(worker->held, -1, sizeof(worker->held));

    for (long i = 0; i < worker->operations; i++) {
        long choice = pick(worker, 20);
        int *slot = &worker->held[pick(worker, HELD_FILES)];
        if (choice == 0) {
            hold_unlinked(worker, slot);
        } else if (choice < 3) {
            change_file(worker, *slot);
        } else if (choice < 11) {
            change_names(worker);
        } else {
            int fd =
                open(pick_path(worker, worker->path, 'f'), O_RDWR | O_CREAT | O_NOFOLLOW, 0644);
            change_file(worker, fd);
            close(fd);
        }
        __atomic_fetch_add(&worker->progress->done, 1, __ATOMIC_RELAXED);
    }
    return pause();
}

/* These keep the scan busy inside the directories that are being moved about. */
static void plant_ballast(void)
{
    for (int i = 0; i < 3 * 3; i++) {
        char directory[32];
        snprintf(directory, sizeof(directory), "d%d", i / 3);
        mkdir(directory, 0755);
        snprintf(directory, sizeof(directory), "d%d/d%d/", i / 3, i % 3);
        assert_ok(mkdir(directory, 0755));
        make_files(directory, SCALED(400, 40), 1);
    }
}

/* Returns how many rescans were asked for after the first scan. Before its end, a rename that was
 * under way when it began can look like one across the edge. */
static unsigned run_model(struct site *site)
{
    long each = setting("MODEL_OPERATIONS", SCALED(30000, 2400)) / WORKERS, total = each * WORKERS;
    struct progress *progress =
        mmap(NULL, sizeof(*progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t workers[WORKERS];

    progress->may_allocate = !site_is_xfs(site);
    plant_ballast();
    site_load(site);
    for (int i = 0; i < WORKERS; i++)
        workers[i] = site_spawn(
            site, operate,
            &(struct worker){ setting("MODEL_SEED", 1) * WORKERS + i, i, each, progress });
    while (PL_ONCE(progress->done) < total / 4)
        site_pump(site);
    site_count(site);
    PL_ONCE(progress->may_allocate) = true;
    unsigned early_rescans = site_rescans(site);
    while (PL_ONCE(progress->done) < total) {
        assert_int_equal(waitpid(-1, NULL, WNOHANG), 0);
        site_pump(site);
    }

    drop_cached_names(site->view);
    drop_cached_files(site->root);
    /* stat counts a reflink's staged blocks, and only XFS can say which those are. */
    free_xfs_speculation(site);
    site_await(site, PL_SCOPE_EXACT);
    assert_true_count(site, "the operations", workers, WORKERS);
    for (int i = 0; i < WORKERS; i++) {
        kill(workers[i], SIGKILL);
        site_wait(site, workers[i]);
    }
    assert_exact(site, "the workers' exit");
    assert_true(pl_meter_health(site->meter).audits_total == 0 || site_has_skipped_probes(site));
    munmap(progress, sizeof(*progress));
    return site_rescans(site) - early_rescans;
}

static void a_pod_volume_stays_exact(void **state)
{
    assert_true(run_model(*state) == 0 || site_has_skipped_probes(*state));
}

static void a_directory_with_open_edges_stays_exact(void **state)
{
    struct site *site = *state;
    site->spec.sealed = false;
    run_model(site);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_ON_BOTH(a_pod_volume_stays_exact),
        TEST_THROUGH_OVERLAY_ON_BOTH(a_pod_volume_stays_exact),
        TEST_ON_BOTH(a_directory_with_open_edges_stays_exact),
    };
    return RUN_KERNEL_TESTS("model", tests);
}
