/* The processes that a test runs in its site. */
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/file.h"
#include "kernel/files.h"
#include "kernel/site.h"

pid_t site_spawn(struct site *site, int (*work)(void *context), void *context)
{
    pid_t child = fork();
    assert_true(child >= 0);
    if (child > 0)
        return child;

    /* A failed assertion must end the child, not go on to the next test in it. */
    setenv("CMOCKA_TEST_ABORT", "1", true);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (site->cgroup)
        assert_ok(pl_file_write(open(site->cgroup, O_PATH | O_CLOEXEC), "cgroup.procs", "0"));
    _exit(work(context));
}

int site_wait(struct site *site, pid_t child)
{
    int status;
    while (waitpid(child, &status, WNOHANG) == 0)
        site_pump(site);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int site_run(struct site *site, int (*work)(void *context), void *context)
{
    return site_wait(site, site_spawn(site, work, context));
}

void stay_on_one_cpu(void)
{
    cpu_set_t allowed, one;
    int cpu = 0;
    assert_ok(sched_getaffinity(0, sizeof(allowed), &allowed));
    while (!CPU_ISSET(cpu, &allowed))
        cpu++;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    assert_ok(sched_setaffinity(0, sizeof(one), &one));
}

/* It keeps the probes busy, so that a kernel that can preempt it inside one does. */
int disturb(void *directory)
{
    stay_on_one_cpu();
    assert_ok(chdir(directory));
    for (int fd = open_file("noise");; assert_ok(syncfs(fd))) {
        for (int i = 0; i < 200; i++) {
            write_at(fd, 0, 512);
            assert_ok(ftruncate(fd, 0));
        }
    }
}
