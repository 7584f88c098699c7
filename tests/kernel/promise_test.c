/* The promise itself. Seeded random programs, whose true peak is known, run beside a neighbour that
 * syncs and writes on the same CPU. At 90% of a limit they must survive, and at 200% be stopped.
 *
 * PROMISE_SEED, PROMISE_PROGRAMS and PROMISE_STEPS override the defaults. */
#include <linux/fs.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "kernel/files.h"
#include "kernel/holds.h"
#include "kernel/truth.h"

#define LIMIT SCALED(20 * PL_MIB, 5 * PL_MIB)
#define UNIT (64 * PL_KIB)
/* Directories and extent trees are real, and come on top of a program's files. */
#define METADATA_BYTES (128 * PL_KIB)
#define FILES 5
#define LOWER_FILES 6
#define LOWER_BYTES (LIMIT / 5)

struct file {
    int64_t bytes; /* 0 if there is none */
    bool is_unlinked;
    struct file_hold hold;
    char path[32];
};

struct program {
    const struct site *site;
    unsigned seed;
    int64_t peak_bytes;
    long steps;
    bool stays;     /* at its peak, once its steps are done */
    int holders;    /* how many kinds it may use */
    int next_lower; /* each can be copied up once */
    struct file files[FILES];
};

static long pick(struct program *program, long count)
{
    return rand_r(&program->seed) % count;
}

static int64_t room_of(const struct program *program)
{
    int64_t room = program->peak_bytes;
    for (int i = 0; i < FILES; i++)
        room -= program->files[i].bytes;
    return room / UNIT * UNIT;
}

/* Overwriting a clone makes XFS stage a second copy of what is written. */
static bool clone_and_overwrite(struct program *program, int fd, int64_t bytes)
{
    PL_AUTO(pl_closep) int source = open("../original", O_RDONLY);
    if (ioctl(fd, FICLONERANGE, &(struct file_clone_range){ source, 0, bytes, 0 }) < 0)
        return false;
    for (long writes = pick(program, 100); writes > 0; writes--)
        write_at(fd, pick(program, bytes / UNIT) * UNIT, 4096 * (1 + pick(program, UNIT / 4096)));
    return true;
}

static int make(struct program *program, struct file *file, int64_t bytes)
{
    if (program->site->layout.overlay && program->next_lower < LOWER_FILES &&
        bytes >= LOWER_BYTES && pick(program, 4) == 0) {
        snprintf(file->path, sizeof(file->path), "lower/large%d", program->next_lower++);
        file->bytes = LOWER_BYTES;
        return open_file(file->path);
    }
    snprintf(file->path, sizeof(file->path), "d%td", file - program->files);
    mkdir(file->path, 0755);
    snprintf(file->path, sizeof(file->path), "d%td/file", file - program->files);
    file->bytes = bytes;

    int fd = open_file(file->path);
    if (pick(program, 5) > 0 || !clone_and_overwrite(program, fd, bytes))
        fill_file(fd, bytes, pick(program, FILL_COUNT));
    return fd;
}

static void take_space(struct program *program, struct file *file, int64_t bytes)
{
    int fd = make(program, file, bytes);
    if (pick(program, 4) == 0)
        assert_ok(sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE));
    file->is_unlinked = pick(program, 2);
    if (file->is_unlinked) {
        assert_ok(unlink(file->path));
        hold_file(&file->hold, fd, pick(program, program->holders));
    } else {
        assert_ok(close(fd));
    }
}

static void move_out(struct program *program, struct file *file)
{
    char directory[16];
    snprintf(directory, sizeof(directory), "d%td", file - program->files);
    unlink("../outside/file");
    rmdir("../outside");
    if (pick(program, 2))
        assert_ok(rename(directory, "../outside"));
    else
        assert_ok(mkdir("../outside", 0755) | rename(file->path, "../outside/file"));
}

static void free_space(struct program *program, struct file *file)
{
    long way = pick(program, 3);
    if (file->is_unlinked)
        let_go_of_file(&file->hold);
    else if (way == 0)
        assert_ok(truncate(file->path, 0));
    else if (way == 1 && !program->site->spec.sealed)
        move_out(program, file);
    else
        assert_ok(unlink(file->path));
    file->bytes = 0;
}

/* It mostly takes all the room that it has, so that any space counted twice passes the limit. */
static int run_program(void *context)
{
    struct program *program = context;
    stay_on_one_cpu();

    for (long step = 0; step < program->steps; step++) {
        struct file *file = &program->files[pick(program, FILES)];
        if (file->bytes)
            free_space(program, file);
        file = &program->files[pick(program, FILES)];
        int64_t units = room_of(program) / UNIT;
        if (!file->bytes && units > 0)
            take_space(program, file, UNIT * (pick(program, 2) ? units : 1 + pick(program, units)));
        if (pick(program, 8) == 0)
            usleep(pick(program, 20000));
    }
    for (struct file *file = program->files; program->stays && room_of(program) > 0;) {
        if (file->bytes)
            free_space(program, file);
        program->next_lower = LOWER_FILES;
        take_space(program, file, room_of(program));
    }
    return program->stays ? pause() : 0;
}

static bool is_walked(const struct site *site)
{
    return site->options.walk_only || site->layout.disk == BTRFS;
}

/* A walk finds unlinked files through /proc alone, so only what shows there must be stopped. */
static struct program program_at(const struct site *site, unsigned seed, int percent)
{
    return (struct program){
        .site = site,
        .seed = seed,
        .peak_bytes = LIMIT * percent / 100,
        .steps = percent > 100 ? seed % 8 : setting("PROMISE_STEPS", SCALED(120, 30)),
        .stays = percent > 100,
        .holders = percent > 100 && is_walked(site) ? HOLDERS_IN_PROC : HOLDER_COUNT,
    };
}

static void assert_survives(struct site *site, struct program program)
{
    int status;
    pid_t child = site_spawn(site, run_program, &program);
    while (waitpid(child, &status, WNOHANG) == 0) {
        site_pump(site);
        pl_group_read(site->group);
    }
    struct pl_group_reading reading = pl_group_read(site->group);
    if (status != 0 || reading.peak_bytes > program.peak_bytes + METADATA_BYTES)
        fail_msg("seed %u ended with status %#x: it held %ld bytes at most, and was charged %ld",
                 program.seed, status, program.peak_bytes, reading.peak_bytes);
    /* It was armed, and saw the program. */
    assert_true(reading.peak_bytes > LIMIT / 4);
}

/* The fence kills it, or else the meter proves the excess to its caller, who does. */
static void assert_is_stopped(struct site *site, struct program program)
{
    pid_t child = site_spawn(site, run_program, &program);
    int64_t deadline_ns = pl_monotonic_ns() + PATIENCE_NS;
    while (pl_group_read(site->group).peak_bytes <= LIMIT) {
        if (pl_monotonic_ns() > deadline_ns)
            fail_msg("seed %u holds %ld bytes, and was charged %ld", program.seed,
                     program.peak_bytes, pl_group_read(site->group).peak_bytes);
        site_pump(site);
    }
    kill(child, SIGKILL);
    assert_int_equal(site_wait(site, child), 128 + SIGKILL);
}

/* Each program gets a tenant of its own and an empty scope. */
static void start_afresh(struct site *site, unsigned seed)
{
    site_start_over(site);
    assert_ok(shell("rm -rf ../outside"));
    site_track(site);
    site_refresh(site);
    site_set_fine_gear(site, seed % 2);
    site_fence(site, LIMIT, PL_UNLIMITED);
}

static void keep_the_promise(struct site *site)
{
    unsigned first = setting("PROMISE_SEED", 1), count = setting("PROMISE_PROGRAMS", SCALED(2, 1));
    make_file("../original", 2 * LIMIT);
    if (site->layout.overlay)
        make_files("../image/lower/large", LOWER_FILES, LOWER_BYTES);
    site_load(site);
    pid_t neighbour = site_spawn(site, disturb, site->base);

    for (unsigned seed = first; seed < first + count; seed++) {
        start_afresh(site, seed);
        assert_survives(site, program_at(site, seed, 90));
        start_afresh(site, seed);
        assert_is_stopped(site, program_at(site, seed, 200));
    }
    kill(neighbour, SIGKILL);
    assert_int_equal(site_wait(site, neighbour), 128 + SIGKILL);
}

static void in_a_pods_volume(void **state)
{
    keep_the_promise(*state);
}

static void in_a_directory_with_open_edges(void **state)
{
    struct site *site = *state;
    site->spec.sealed = false;
    keep_the_promise(site);
}

static void with_the_walking_meter(void **state)
{
    struct site *site = *state;
    site->options.walk_only = true;
    site->spec.sealed = false;
    keep_the_promise(site);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_THROUGH_OVERLAY_ON_BOTH(in_a_pods_volume),
        TEST_ON_BOTH(in_a_directory_with_open_edges),
        TEST_ON(with_the_walking_meter, XFS),
        TEST_ON(with_the_walking_meter, BTRFS),
    };
    return RUN_KERNEL_TESTS("promise", tests);
}
