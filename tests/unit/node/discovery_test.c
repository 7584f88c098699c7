/* Real mounts and processes, in a mount namespace of the test's own. */
#include "node/discovery.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include "base/text.h"
#include "fixture.h"
#include "node/cgroup.h"
#include "support/contents.h"

#define LAYERS "var/lib/containers/storage/overlay"

struct watcher {
    struct pl_discovery *discovery;
    char news[256];
    const struct pl_container *latest;
};

static void started(const struct pl_container *container, void *context)
{
    struct watcher *watcher = context;
    sprintf(watcher->news + strlen(watcher->news), "+%s", container->name);
    watcher->latest = container;
}

static void exited(const struct pl_container *container, void *context)
{
    struct watcher *watcher = context;
    sprintf(watcher->news + strlen(watcher->news), "-%s", container->name);
}

static void start_watching(const struct fixture *fixture, struct watcher *watcher)
{
    if (unshare(CLONE_NEWNS) < 0)
        skip();
    assert_ok(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
    struct pl_discovery_callbacks callbacks = { started, exited, watcher };
    assert_ok(pl_discovery_new(&fixture->host, &callbacks, &watcher->discovery));
    assert_ok(pl_discovery_update(watcher->discovery));
}

/* Updates only when the descriptor says so, so this fails if a change wakes nobody. */
static void await_news(struct watcher *watcher, const char *expected)
{
    struct pollfd poller = { .fd = pl_discovery_fd(watcher->discovery), .events = POLLIN };

    while (strlen(watcher->news) < strlen(expected)) {
        assert_int_equal(poll(&poller, 1, 60000), 1);
        assert_ok(pl_discovery_update(watcher->discovery));
    }
    assert_string_equal(watcher->news, expected);
    *watcher->news = '\0';
}

static void mount_layer(const struct fixture *fixture, const char *layer)
{
    fixture_run(fixture, "mkdir -p " LAYERS "/%s/merged; mount -t tmpfs none " LAYERS "/%s/merged",
                layer, layer);
}

static pid_t spawn_idler(void)
{
    pid_t pid = fork();
    if (pid == 0)
        execlp("sleep", "sleep", "600", NULL);
    assert_true(pid > 0);
    return pid;
}

static void follows_mounts_and_late_bundles(void **state)
{
    struct watcher watcher = { 0 };
    start_watching(*state, &watcher);

    mount_layer(*state, "1a");
    assert_ok(pl_discovery_update(watcher.discovery));
    put_crio_bundle(*state, "1a", "c1", "init", POD_SLICE ":crio:c1");
    await_news(&watcher, "+init");

    pl_discovery_replay(watcher.discovery, "another-pod");
    pl_discovery_replay(watcher.discovery, POD_UID);
    await_news(&watcher, "+init");

    put_crio_bundle(*state, "1b", "c2", "app", POD_SLICE ":crio:c2");
    mount_layer(*state, "1b");
    fixture_run(*state, "umount " LAYERS "/1a/merged");
    await_news(&watcher, "-init+app");

    fixture_run(*state, "umount " LAYERS "/1b/merged");
    await_news(&watcher, "-app");
    pl_discovery_free(watcher.discovery);
}

static void a_container_ends_with_its_process_though_its_root_stays(void **state)
{
    struct watcher watcher = { 0 };
    start_watching(*state, &watcher);

    /* A running container's ID is part of its /proc/PID/cgroup, and so is ":". */
    pid_t pid = spawn_idler();
    put_crio_bundle(*state, "1a", ":", "app", "/crio-:");
    put_crio_bundle(*state, "1b", "pid-was-reused", "old", "/crio-pid-was-reused");
    fixture_run(*state,
                "for bundle in ." CRIO_BUNDLES "/*; do echo %d >$bundle/userdata/pidfile; done",
                pid);
    mount_layer(*state, "1b");
    mount_layer(*state, "1a");
    await_news(&watcher, "+app");

    assert_ok(kill(pid, SIGKILL));
    await_news(&watcher, "-app");
    waitpid(pid, NULL, 0);
    fixture_run(*state, "umount " LAYERS "/*/merged");
    pl_discovery_free(watcher.discovery);
}

static void assert_on_node(const struct fixture *fixture, const char *directory, const char *entry)
{
    assert_ptr_equal(strstr(directory, fixture->root), directory);
    fixture_run(fixture, "test -e %s/%s", directory, entry);
}

/* As CRI-O mounts an image whose options would not fit in a page. */
static void finds_the_layer_of_a_deep_crio_image(void **state)
{
    struct watcher watcher = { 0 };
    start_watching(*state, &watcher);

    put_crio_bundle(*state, "1a", "c1", "app", POD_SLICE ":crio:c1");
    fixture_run(*state, "mkdir -p " LAYERS "; mount -t tmpfs none " LAYERS "; cd " LAYERS "; "
                        "lower=$(seq -f l/%%g 60); mkdir -p $lower 1a/diff 1a/work 1a/merged; "
                        "mount -t overlay overlay 1a/merged "
                        "-o upperdir=1a/diff,workdir=1a/work,lowerdir=$(echo $lower | tr ' ' :); "
                        "echo >1a/merged/written");
    await_news(&watcher, "+app");
    assert_on_node(*state, watcher.latest->upperdir, "written");
    assert_on_node(*state, watcher.latest->workdir, "work");
    fixture_run(*state, "umount --recursive " LAYERS);
    pl_discovery_free(watcher.discovery);
}

/* mount(8) cannot pass a lone quote. */
static void finds_a_layer_whose_path_has_separators_in_it(void **state)
{
    const struct fixture *fixture = *state;
    struct watcher watcher = { 0 };
    start_watching(fixture, &watcher);

    put_crio_bundle(fixture, "1a", "c1", "app", POD_SLICE ":crio:c1");
    fixture_run(fixture, "mkdir -p " LAYERS "; mount -t tmpfs none " LAYERS "; cd " LAYERS "; "
                         "mkdir -p 'l\"' 'a,workdir=b' 'c\\054 \"' 1a/merged");
    PL_AUTO(pl_freep) char *layers = pl_text_format("%s/" LAYERS, fixture->root);
    PL_AUTO(pl_freep) char *point = pl_text_format("%s/1a/merged", layers);
    PL_AUTO(pl_freep)
    char *options = pl_text_format(
        "lowerdir=%s/l\",upperdir=%s/a\\,workdir=b,workdir=%s/c\\\\054 \"", layers, layers, layers);
    assert_ok(mount("overlay", point, "overlay", 0, options));
    await_news(&watcher, "+app");
    assert_string_equal(pl_text_after(watcher.latest->upperdir, layers) ?: "", "/a,workdir=b");
    assert_string_equal(pl_text_after(watcher.latest->workdir, layers) ?: "", "/c\\054 \"");
    fixture_run(fixture, "umount --recursive " LAYERS);
    pl_discovery_free(watcher.discovery);
}

static void kills_a_cgroups_whole_tree_and_nothing_else(void **state)
{
    const struct fixture *fixture = *state;
    pid_t nested = spawn_idler();
    int status;

    fixture_run(fixture,
                "mkdir child; echo %d >child/cgroup.procs; printf '0\\n%d\\n' >cgroup.procs",
                nested, getpid());
    assert_int_equal(pl_cgroup_kill(fixture->root), 1);
    assert_int_equal(waitpid(nested, &status, 0), nested);
    assert_int_equal(WTERMSIG(status), SIGKILL);
}

/* The list is a pipe, so that it can change between being read and being acted on. */
static void spares_a_process_that_took_over_a_listed_pid(void **state)
{
    const struct fixture *fixture = *state;
    pid_t stranger = spawn_idler();
    int status;

    fixture_run(
        fixture,
        "mkfifo cgroup.procs; : >empty; { echo %d; mv empty cgroup.procs; } >cgroup.procs &",
        stranger);
    assert_int_equal(pl_cgroup_kill(fixture->root), 0);
    assert_ok(kill(stranger, SIGTERM));
    assert_int_equal(waitpid(stranger, &status, 0), stranger);
    assert_int_equal(WTERMSIG(status), SIGTERM);
}

/* An environment of 2 MiB is 12 MiB of JSON if each character needs an escape. */
static void finds_a_container_with_a_huge_environment(void **state)
{
    struct watcher watcher = { 0 };
    start_watching(*state, &watcher);

    put_crio_bundle(*state, "1a", "c1", "app", POD_SLICE ":crio:c1");
    fixture_run(*state,
                "head -c 12M /dev/zero | tr '\\0' ' ' >>." CRIO_BUNDLES "/c1/userdata/config.json");
    mount_layer(*state, "1a");
    assert_ok(pl_discovery_update(watcher.discovery));
    fixture_run(*state, "umount " LAYERS "/1a/merged");
    assert_string_equal(watcher.news, "+app");
    pl_discovery_free(watcher.discovery);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_NODE(follows_mounts_and_late_bundles),
        ON_NODE(a_container_ends_with_its_process_though_its_root_stays),
        ON_NODE(finds_the_layer_of_a_deep_crio_image),
        ON_NODE(finds_a_layer_whose_path_has_separators_in_it),
        ON_NODE(kills_a_cgroups_whole_tree_and_nothing_else),
        ON_NODE(spares_a_process_that_took_over_a_listed_pid),
        ON_NODE(finds_a_container_with_a_huge_environment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
