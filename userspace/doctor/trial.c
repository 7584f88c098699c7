#include "doctor/trial.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define FILE_BYTES PL_MIB
#define PATIENCE_NS PL_MINUTE
#define POLL_MILLISECONDS 20

struct bench {
    struct pl_meter *meter;
    struct pl_tenant *tenant;
    struct pl_scope *scope;
    bool refreshed;
    char *directory;
    char *file;
    int fd;
};

static void bench_done(struct bench *bench)
{
    if (bench->tenant)
        pl_tenant_free(bench->tenant);
    pl_closep(&bench->fd);
    if (bench->file)
        unlink(bench->file);
    if (bench->directory)
        rmdir(bench->directory);
    free(bench->file);
    free(bench->directory);
}

static void on_refreshed(void *bench)
{
    ((struct bench *)bench)->refreshed = true;
}

static int refresh(struct bench *bench)
{
    int64_t deadline_ns = pl_monotonic_ns() + PATIENCE_NS;
    bench->refreshed = false;
    int r = pl_tenant_refresh(bench->tenant, on_refreshed, bench);

    while (r == 0 &&
           (!bench->refreshed || pl_scope_read(bench->scope).state == PL_SCOPE_SCANNING)) {
        poll(&(struct pollfd){ .fd = pl_meter_fd(bench->meter), .events = POLLIN }, 1,
             POLL_MILLISECONDS);
        pl_meter_dispatch(bench->meter);
        r = pl_monotonic_ns() < deadline_ns ? 0 : -ETIMEDOUT;
    }
    return r;
}

/* Only a walked scope is measured afresh. Any other must have been kept current by the probes. */
static int measure(struct bench *bench, struct pl_usage *ret)
{
    int r = pl_scope_read(bench->scope).state == PL_SCOPE_WALKED ? refresh(bench) : 0;
    pl_meter_settle(bench->meter);
    *ret = pl_scope_read(bench->scope);
    return r;
}

static int prepare(struct bench *bench, const char *parent)
{
    PL_AUTO(pl_freep) char *directory = pl_text_format("%s/.plimsoll-doctor-XXXXXX", parent);
    if (!directory || !mkdtemp(directory))
        return -errno;
    bench->directory = PL_MOVE(directory);
    bench->file = pl_text_format("%s/test", bench->directory);
    if (!bench->file)
        return -ENOMEM;
    bench->fd = open(bench->file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return bench->fd < 0 ? -errno : 0;
}

/* Random, so that a filesystem that compresses has to store it all. */
static int write_file(int fd, int64_t *ret_allocated_bytes)
{
    PL_AUTO(pl_freep) char *bytes = calloc(1, FILE_BYTES);
    if (!bytes || getrandom(bytes, FILE_BYTES, 0) < 0)
        return -errno;
    int r = pl_file_write_fd(fd, bytes, FILE_BYTES);
    if (r < 0)
        return r;

    struct stat status;
    if (fsync(fd) < 0 || fstat(fd, &status) < 0)
        return -errno;
    /* XFS may preallocate past the end, and the meter rightly leaves that out. */
    *ret_allocated_bytes = pl_min(status.st_blocks * 512, FILE_BYTES);
    return 0;
}

static int count_a_write(struct bench *bench, struct pl_trial *trial)
{
    struct pl_scope_spec spec = { .label = "trial", .path = bench->directory, .sealed = true };
    struct pl_usage before, written = { 0 }, deleted = { 0 };

    int r = pl_tenant_new(bench->meter, &bench->tenant)
                ?: pl_scope_new(bench->tenant, &spec, &bench->scope) ?: refresh(bench);
    if (r < 0)
        return r;
    before = pl_scope_read(bench->scope);
    r = write_file(bench->fd, &trial->allocated_bytes) ?: measure(bench, &written);
    if (r < 0)
        return r;
    r = unlink(bench->file) < 0 ? -errno : measure(bench, &deleted);
    if (r < 0)
        return r;

    trial->counted_bytes = written.bytes - before.bytes;
    trial->unlinked_bytes = deleted.unlinked_bytes;
    snprintf(trial->why_walked, sizeof(trial->why_walked), "%s", written.why_walked ?: "");
    return 0;
}

int pl_trial_run(struct pl_meter *meter, const char *directory, struct pl_trial *ret,
                 struct pl_error *error)
{
    PL_AUTO(bench_done) struct bench bench = { .meter = meter, .fd = -EBADF };

    int r = prepare(&bench, directory);
    if (r < 0)
        return pl_fail(error, r, "cannot make a test file: %m");
    r = count_a_write(&bench, ret);
    return r < 0 ? pl_fail(error, r, "the test write failed: %m") : 0;
}
