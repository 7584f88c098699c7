#include "kernel/random_program.h"

#include <linux/fs.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "kernel/files.h"

#define UNIT (64 * PL_KIB)
#define LOWER_FILES 6
#define LOWER_BYTES (LIMIT / 5)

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
    if (pick(program, 5) == 0 && clone_and_overwrite(program, fd, bytes))
        return fd;
    enum filling filling = pick(program, FILL_COUNT);
    fill_file(fd, bytes,
              filling == FILL_MAPPED && program->shuns_mappings ? FILL_BUFFERED : filling);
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
int run_program(void *context)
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
struct program program_at(const struct site *site, unsigned seed, int percent)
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

void assert_survives(struct site *site, struct program program)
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

void start_afresh(struct site *site, unsigned seed)
{
    site_start_over(site);
    assert_ok(shell("rm -rf ../outside"));
    site_track(site);
    site_refresh(site);
    site_set_fine_gear(site, seed % 2);
}

void for_each_seed(struct site *site, void (*check)(struct site *site, unsigned seed))
{
    unsigned first = setting("PROMISE_SEED", 1), count = setting("PROMISE_PROGRAMS", SCALED(2, 1));
    make_file("../original", 2 * LIMIT);
    if (site->layout.overlay)
        make_files("../image/lower/large", LOWER_FILES, LOWER_BYTES);
    site_load(site);
    pid_t neighbour = site_spawn(site, disturb, site->base);

    for (unsigned seed = first; seed < first + count; seed++)
        check(site, seed);
    kill(neighbour, SIGKILL);
    assert_int_equal(site_wait(site, neighbour), 128 + SIGKILL);
}
