/* What the fence does about the processes that come after its first kill. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/text.h"
#include "kernel/files.h"
#include "kernel/site.h"

#define MIB PL_MIB
#define LIMIT (20 * MIB)
#define KILLED (128 + SIGKILL)

static int append_a_mib(void *name)
{
    make_file(name, MIB);
    return 0;
}

static void each_new_writer_is_stopped_at_its_first_block(void **state)
{
    struct site *site = *state;
    site_arm(site, LIMIT);
    for (int i = 0; i < 100; i++)
        site_run(site, append_a_mib, "big");
    assert_true(pl_group_read(site->group).fired);
    /* The 80 that find it full each get one folio in. */
    assert_in_range(site_usage(site).bytes, LIMIT, LIMIT + 81 * 256 * PL_KIB);
}

/* As site_run(), for work that calls setsid(). It also waits for the children that it leaves. */
static int run_session(struct site *site, int (*work)(void *context), void *context)
{
    assert_ok(prctl(PR_SET_CHILD_SUBREAPER, true));
    pid_t leader = site_spawn(site, work, context);
    int status = site_wait(site, leader);
    while (waitpid(-leader, NULL, 0) > 0)
        continue;
    return status;
}

static int fork_for_every_write(void *name)
{
    setsid();
    for (int i = 0; i < 100; i++) {
        if (fork() == 0)
            _exit(append_a_mib(name));
        wait(NULL);
    }
    return 0;
}

static void a_loop_that_starts_writers_is_stopped_with_the_first(void **state)
{
    struct site *site = *state;
    site_arm(site, LIMIT);
    site_pause_meter(site);
    int status = run_session(site, fork_for_every_write, "big");
    site_resume_meter(site);
    assert_int_equal(status, KILLED);
    /* The last child is already born when its parent is signalled. */
    assert_in_range(site_usage(site).bytes, LIMIT, LIMIT + 4 * MIB);
}

static int pass_the_limit(void *name)
{
    make_file(name, 5 * LIMIT);
    return 0;
}

static int fork_a_child(void *unused)
{
    setsid();
    if (fork() == 0)
        _exit(0);
    return wait(NULL) < 0;
}

/* As a runtime's monitor is: in the pod's cgroup, but in none of its containers. */
static int fork_from_another_cgroup(void *cgroup)
{
    assert_ok(pl_file_write(open(cgroup, O_PATH), "cgroup.procs", "0"));
    return fork_a_child(NULL);
}

static void only_the_stopped_writers_cgroup_cannot_fork(void **state)
{
    struct site *site = *state;
    site_arm(site, LIMIT);
    PL_AUTO(pl_freep) char *monitor = pl_text_format("%s/monitor", site->cgroup);
    assert_int_equal(site_run(site, fork_a_child, NULL), 0);
    assert_int_equal(site_run(site, pass_the_limit, "big"), KILLED);

    assert_int_equal(run_session(site, fork_a_child, NULL), KILLED);
    assert_ok(mkdir(monitor, 0755));
    assert_int_equal(site_run(site, fork_from_another_cgroup, monitor), 0);
    assert_ok(rmdir(monitor));

    site_start_over(site);
    site_arm(site, LIMIT);
    assert_int_equal(site_run(site, fork_a_child, NULL), 0);
}

static void a_raised_limit_lets_that_cgroup_fork_again(void **state)
{
    struct site *site = *state;
    site_arm(site, LIMIT);
    assert_int_equal(site_run(site, pass_the_limit, "big"), KILLED);
    site_fence(site, 2 * LIMIT, PL_UNLIMITED);
    assert_int_equal(run_session(site, fork_a_child, NULL), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_ON(each_new_writer_is_stopped_at_its_first_block, EXT4),
        TEST_ON_BOTH(a_loop_that_starts_writers_is_stopped_with_the_first),
        TEST_ON(only_the_stopped_writers_cgroup_cannot_fork, EXT4),
        TEST_ON(a_raised_limit_lets_that_cgroup_fork_again, EXT4),
    };
    return RUN_KERNEL_TESTS("forks", tests);
}
