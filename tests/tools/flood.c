/*
 * flood FILE MIB PROGRESS: writes MIB MiB to FILE at full speed. After each write it puts
 * "BYTES MICROSECONDS" in PROGRESS, which tells how far it got even if it is killed.
 */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static long long now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

static int create(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    if (fd < 0)
        err(1, "%s", path);
    return fd;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: flood FILE MIB PROGRESS");

    static char block[64 * 1024];
    int file = create(argv[1]), progress = create(argv[3]);
    long long goal = strtoll(argv[2], NULL, 10) << 20, written = 0, started_us = now_us();
    while (written < goal) {
        ssize_t count = write(file, block, sizeof(block));
        if (count < 0)
            err(1, "%s", argv[1]);
        written += count;

        char line[64];
        int length = snprintf(line, sizeof(line), "%lld %lld\n", written, now_us() - started_us);
        if (pwrite(progress, line, (size_t)length, 0) < 0)
            err(1, "%s", argv[3]);
    }
    return 0;
}
