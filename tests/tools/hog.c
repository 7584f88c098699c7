/* A workload that fills a file and ignores SIGTERM, then holds the file open for ever.
 *
 *     hog [-r MIB_PER_SECOND] [-d DEPTH] [-u] [-f] [-x] [-p PROGRESS_FILE [-m MARK_KIB]] PATH MIB
 *
 *   -u  unlink the file first         -f  fork a new process for each write
 *   -x  exit once it is written       -d  first go down DEPTH directories named d, making them
 *   PATH "-" is standard output
 *
 * After each write the progress file holds the bytes written, then the microseconds from passing
 * the mark to the last sign of life. It is the writer's own account, which owes nothing to the
 * meter. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHUNK (64L << 10)
#define LINE 1024
#define PULSE_US 10000

struct options {
    const char *path, *progress;
    long size, rate, mark, depth;
    bool unlinked, forks, exits;
};

static long now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static struct options parse(int argc, char **argv)
{
    struct options options = { 0 };

    for (int letter; (letter = getopt(argc, argv, "r:d:ufxp:m:")) != -1;) {
        options.unlinked |= letter == 'u';
        options.forks |= letter == 'f';
        options.exits |= letter == 'x';
        if (letter == 'r')
            options.rate = strtol(optarg, NULL, 10) << 20;
        else if (letter == 'm')
            options.mark = strtol(optarg, NULL, 10) << 10;
        else if (letter == 'd')
            options.depth = strtol(optarg, NULL, 10);
        else if (letter == 'p')
            options.progress = optarg;
        else if (letter == '?')
            exit(2);
    }
    if (argc - optind != 2)
        errx(2, "expected PATH and MIB");
    options.path = argv[optind];
    options.size = strtol(argv[optind + 1], NULL, 10) << 20;
    return options;
}

static void descend(long depth)
{
    while (depth-- > 0)
        if ((mkdir("d", 0755) < 0 && errno != EEXIST) || chdir("d") < 0)
            err(1, "d");
}

static int create(const char *path, int flags)
{
    int fd = open(path, O_WRONLY | O_CREAT | flags, 0644);
    if (fd < 0)
        err(1, "%s", path);
    return fd;
}

static void write_chunk(int fd, const char *chunk, bool in_child)
{
    if (in_child && fork() != 0) {
        wait(NULL);
        return;
    }
    if (write(fd, chunk, CHUNK) < 0)
        err(1, "write");
    if (in_child)
        _exit(0);
}

static void report(int fd, long written, long past_mark_us)
{
    char line[64];
    int length = snprintf(line, sizeof(line), "%15ld %15ld\n", written, past_mark_us);
    if (fd >= 0 && pwrite(fd, line, length, 0) < 0)
        err(1, "progress");
}

int main(int argc, char **argv)
{
    static char chunk[CHUNK];
    struct options options = parse(argc, argv);
    descend(options.depth);
    int fd = strcmp(options.path, "-") == 0 ? STDOUT_FILENO : create(options.path, O_APPEND);
    int progress_fd = options.progress ? create(options.progress, 0) : -1;

    signal(SIGTERM, SIG_IGN);
    if (options.unlinked)
        unlink(options.path);
    for (long i = 0; i < CHUNK; i++)
        chunk[i] = i % LINE == LINE - 1 ? '\n' : 'x';

    long started_us = now_us(), marked_us = 0;
    for (long written = CHUNK; written <= options.size; written += CHUNK) {
        write_chunk(fd, chunk, options.forks);
        long time_us = now_us();
        if (!marked_us && written > options.mark)
            marked_us = time_us;
        /* A child may have been killed before it wrote, so ask the file. */
        report(progress_fd, options.forks ? lseek(fd, 0, SEEK_END) : written,
               marked_us ? time_us - marked_us : 0);
        long early_us = options.rate ? started_us + written * 1000000 / options.rate - time_us : 0;
        if (early_us > 0)
            usleep(early_us);
    }
    while (!options.exits && options.mark && marked_us) {
        usleep(PULSE_US);
        report(progress_fd, options.size, now_us() - marked_us);
    }
    while (!options.exits)
        pause();
    return 0;
}
