/* The whole agent, between a mock API server and a laid-out node. It walks, so no fence is armed,
 * and the only process that its cgroup file lists is the test's child. */
#include "agent/state.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "agent/metrics.h"
#include "base/log.h"
#include "base/text.h"
#include "fixture.h"
#include "support/allocation.h"
#include "support/certificates.h"
#include "support/contents.h"
#include "support/event_loop.h"
#include "support/mock_api.h"
#include "support/quoted_json.h"

#define OTHER_UID "0a1b2c3d-1111-2222-3333-777788889999"
#define VOLUME "k/pods/%s/volumes/kubernetes.io~empty-dir/d"
#define CGROUP "/pod" POD_UID "/c1"
#define ROOTFS "run/io.containerd.runtime.v2.task/k8s.io/c1/rootfs"
#define LIST(items) "{'metadata':{'resourceVersion':'1'},'items':[" items "]}"
#define MARK                                                                                       \
    "'annotations':{'" PL_EVICTION_ANNOTATION "':'{\\'uid\\':\\'" POD_UID "\\',"                   \
    "\\'time\\':\\'2026-01-01T00:00:00Z\\',\\'cause\\':\\'emptyDir\\',\\'attempt\\':1}'},"
#define NAMESPACE "{'metadata':{'name':'shop','uid':'s'}}"
#define RUNNING "'phase':'Running'"
#define EVICTED "'phase':'Failed','reason':'Evicted'"
#define LIMITED "'sizeLimit':'1Mi'"
#define BUDGET_REFUSAL                                                                             \
    {                                                                                              \
        .status = 429, .body = "{'details':{'causes':[{'reason':'DisruptionBudget'}]}}"            \
    }

struct rig {
    struct fixture *node;
    struct mock_api *mock;
    struct pl_kube *kube;
    struct pl_meter *meter;
    struct pl_agent_options options;
    struct pl_agent *agent;
    char kubelet_root[96], cgroup_root[96];
    pid_t container; /* 0 once it has been killed */

    char pods[2][1024];               /* what a read of POD_UID and of OTHER_UID gives, or "" */
    const struct mock_reply *answers; /* to eviction requests; the last one repeats */
    size_t answer_count;
    /* A letter for each read of a pod (r), and each PATCH, POST and DELETE of one (s, e, d). */
    char story[64];
    size_t requests;
};

#define ANSWERS(rig, ...)                                                                          \
    (rig)->answers = (const struct mock_reply[]){ __VA_ARGS__ },                                   \
    (rig)->answer_count = PL_COUNT(((const struct mock_reply[]){ __VA_ARGS__ }))

static struct mock_reply answer_for_pod(struct rig *rig, const char *request, const char *name)
{
    const char *pod = rig->pods[pl_text_after(name, OTHER_UID) != NULL];
    size_t length = strlen(rig->story);

    assert_true(length < sizeof(rig->story) - 1);
    if (pl_text_after(request, "GET")) {
        rig->story[length] = 'r';
        return (struct mock_reply){ .status = *pod ? 200 : 404, .body = pod };
    }
    rig->story[length] = (char)(*request == 'D' ? 'd' : pl_text_after(request, "POST") ? 'e' : 's');
    assert_true(rig->answer_count > 0);
    return rig->answers[pl_min((int64_t)rig->requests++, (int64_t)rig->answer_count - 1)];
}

static struct mock_reply route(const char *request, void *context)
{
    const char *path = strchr(request, ' ') + 1;
    const char *pod = pl_text_after(path, "/api/v1/namespaces/shop/pods/");

    if (pod)
        return answer_for_pod(context, request, pod);
    if (strstr(path, "watch=true"))
        return (struct mock_reply){ .ending = MOCK_HOLD, .body = "" };
    if (pl_text_after(path, "/api/v1/nodes?"))
        return (struct mock_reply){ .body = LIST(
                                        "{'metadata':{'name':'n','uid':'n'},"
                                        "'status':{'allocatable':{'ephemeral-storage':'1Gi'}}}") };
    if (pl_text_after(path, "/api/v1/namespaces?"))
        return (struct mock_reply){ .body = LIST(NAMESPACE) };
    return (struct mock_reply){ .body = LIST("") };
}

static int rig_setup(void **state)
{
    struct rig *rig = calloc(1, sizeof(*rig));

    fixture_setup((void **)&rig->node);
    mock_setup((void **)&rig->mock);
    rig->mock->route = route;
    rig->mock->route_context = rig;
    rig->kube = mock_client(rig->mock, NULL);
    snprintf(rig->kubelet_root, sizeof(rig->kubelet_root), "%s/k", rig->node->root);
    snprintf(rig->cgroup_root, sizeof(rig->cgroup_root), "%s/cgroup", rig->node->root);
    rig->options = (struct pl_agent_options){
        .node_name = "n",
        .host_pid = getpid(),
        .kubelet_root = rig->kubelet_root,
        .pod_logs_root = rig->kubelet_root,
        .slack_bytes = 4 * PL_MIB,
        .defaults = { PL_UNLIMITED, PL_UNLIMITED },
        .server.listen = "127.0.0.1:0",
    };
    *state = rig;
    return 0;
}

static int rig_teardown(void **state)
{
    struct rig *rig = *state;

    pl_agent_free(rig->agent);
    pl_meter_free(rig->meter);
    pl_kube_free(rig->kube);
    if (rig->container > 0 && kill(rig->container, SIGKILL) == 0)
        waitpid(rig->container, NULL, 0);
    fixture_run(rig->node, "umount --quiet --lazy k " ROOTFS " || true");
    mock_teardown((void **)&rig->mock);
    fixture_teardown((void **)&rig->node);
    free(rig);
    return 0;
}
#define RIGGED(test) cmocka_unit_test_setup_teardown(test, rig_setup, rig_teardown)

/* `mount_disk` is a command that mounts the kubelet's root at k. */
static void lay_out_node(struct rig *rig, const char *mount_disk)
{
    struct pl_meter_options walking = pl_meter_defaults();

    if (unshare(CLONE_NEWNS) < 0)
        skip();
    assert_ok(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
    assert_ok(mount("none", "/dev/shm", "tmpfs", 0, NULL)); /* for the agent's socket */
    rig->container = fork();
    if (rig->container == 0)
        _exit(prctl(PR_SET_PDEATHSIG, SIGKILL) ?: execlp("sleep", "sleep", "600", NULL));
    assert_true(rig->container > 0);

    put_containerd_bundle(rig->node, "/run", "c1", "app", CGROUP);
    fixture_run(rig->node,
                "mkdir -p k cgroup" CGROUP " " ROOTFS "; %s; mkdir -p " VOLUME " " VOLUME "; "
                "echo %d >cgroup" CGROUP "/cgroup.procs; mount -t tmpfs none " ROOTFS,
                mount_disk, POD_UID, OTHER_UID, rig->container);
    walking.walk_only = true;
    assert_ok(pl_meter_new(&walking, &rig->meter));
}

static void start_on(struct rig *rig, const char *mount_disk)
{
    lay_out_node(rig, mount_disk);
    assert_ok(pl_agent_new(&rig->options, rig->kube, rig->meter, &rig->agent, NULL));
    rig->agent->layout.cgroup_root = rig->cgroup_root;
    RUN_UNTIL(rig->mock->base, !pl_agent_not_ready(rig->agent));
}

static void start(struct rig *rig)
{
    start_on(rig, "mount -t tmpfs none k");
}

/* Changes what a read gives, but tells the watch nothing. A pod is named after its UID. */
static char *store_pod(struct rig *rig, const char *uid, const char *metadata, const char *volume,
                       const char *status)
{
    char *pod = rig->pods[pl_text_equal(uid, OTHER_UID)];

    snprintf(pod, sizeof(rig->pods[0]),
             "{'metadata':{%s'namespace':'shop','name':'%s','uid':'%s','resourceVersion':'2'},"
             "'spec':{'containers':[{'name':'app'}],'volumes':[{'name':'d','emptyDir':{%s}}]},"
             "'status':{%s}}",
             metadata, uid, uid, volume, status);
    return pod;
}

static void tell_watch(struct rig *rig, const char *type, const char *pod)
{
    PL_AUTO(pl_freep) char *event = pl_text_format("{'type':'%s','object':%s}\n", type, pod);
    mock_push(rig->mock, "/api/v1/pods?", event);
}

static void hold_mebibytes(struct rig *rig, const char *uid, int64_t count)
{
    PL_AUTO(pl_freep) char *path = pl_text_format("%s/" VOLUME "/file", rig->node->root, uid);
    PL_AUTO(pl_closep) int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    assert_ok(ftruncate(fd, count * PL_MIB) || (count > 0 && fallocate(fd, 0, 0, count * PL_MIB)));
}

static void add_pod_holding(struct rig *rig, int64_t mebibytes)
{
    hold_mebibytes(rig, POD_UID, mebibytes);
    tell_watch(rig, "ADDED", store_pod(rig, POD_UID, "", LIMITED, RUNNING));
    RUN_UNTIL(rig->mock->base, rig->agent->residents);
}

static bool is_killed(struct rig *rig)
{
    if (rig->container > 0 && waitpid(rig->container, NULL, WNOHANG) > 0) {
        rig->container = 0;
        fixture_run(rig->node, ": >cgroup" CGROUP "/cgroup.procs");
    }
    return rig->container == 0;
}

static void await_eviction(struct rig *rig, enum pl_outcome outcome)
{
    RUN_UNTIL(rig->mock->base,
              is_killed(rig) && rig->agent->counters.evictions_total[PL_CAUSE_EMPTY_DIR][outcome]);
}

static void await_tick(struct rig *rig)
{
    uint64_t ticks = rig->agent->ticks;
    RUN_UNTIL(rig->mock->base, rig->agent->ticks > ticks);
}

static void assert_untouched(struct rig *rig)
{
    assert_false(pl_resident_find(rig->agent, POD_UID)->eviction.committed);
    assert_false(is_killed(rig));
}

static void it_reads_the_pod_again_before_each_attempt(void **state)
{
    struct rig *rig = *state;

    rig->options.method = PL_METHOD_API;
    ANSWERS(rig, BUDGET_REFUSAL, { .status = 504 }, { .status = 403 }, { .status = 201 });
    start(rig);
    add_pod_holding(rig, 2);
    RUN_UNTIL(rig->mock->base, rig->requests == 3);
    assert_untouched(rig);
    await_eviction(rig, PL_OUTCOME_DELETED);
    assert_string_equal(rig->story, "rererere");
}

static void a_status_outlasts_conflicts_and_errors_and_yields_to_a_refusal(void **state)
{
    struct rig *rig = *state;

    ANSWERS(rig, { .status = 409 }, { .status = 500 }, { .status = 403 }, { .status = 200 });
    start(rig);
    add_pod_holding(rig, 2);
    await_eviction(rig, PL_OUTCOME_DELETED);
    assert_string_equal(rig->story, "rsrsrsrd");
}

static void a_server_that_is_starting_does_not_get_a_pod_deleted(void **state)
{
    struct rig *rig = *state;

    ANSWERS(rig, { .body = "{", .ending = MOCK_CUT }, { .status = 403 }, { .status = 200 });
    start(rig);
    add_pod_holding(rig, 2);
    await_eviction(rig, PL_OUTCOME_EVICTED);
    assert_string_equal(rig->story, "rsrsrs");
}

static void a_pod_that_is_gone_or_replaced_is_spared(void **state)
{
    struct rig *rig = *state;

    rig->options.method = PL_METHOD_API;
    ANSWERS(rig, { .status = 409 }, { .status = 404 });
    start(rig);
    add_pod_holding(rig, 2);
    RUN_UNTIL(rig->mock->base, rig->agent->counters.spared_total == 2);
    assert_string_equal(rig->story, "rere");
    assert_untouched(rig);
}

static void a_status_that_the_watch_shows_needs_no_answer(void **state)
{
    struct rig *rig = *state;

    ANSWERS(rig, { .ending = MOCK_SILENT });
    start(rig);
    add_pod_holding(rig, 2);
    RUN_UNTIL(rig->mock->base, rig->requests == 1);
    tell_watch(rig, "MODIFIED", store_pod(rig, POD_UID, MARK, LIMITED, EVICTED));
    await_eviction(rig, PL_OUTCOME_EVICTED);
    assert_string_equal(rig->story, "rs");
    assert_int_equal(rig->agent->counters.eviction_errors_total, 0);
}

static void forge_a_mark_once_spared(struct rig *rig)
{
    start(rig);
    add_pod_holding(rig, 2);
    RUN_UNTIL(rig->mock->base, rig->requests == 1);
    hold_mebibytes(rig, POD_UID, 0);
    RUN_UNTIL(rig->mock->base, rig->agent->counters.spared_total == 1);
    tell_watch(rig, "MODIFIED", store_pod(rig, POD_UID, MARK, LIMITED, RUNNING));
    RUN_UNTIL(rig->mock->base,
              pl_pod_annotation(rig->agent->residents->pod, PL_EVICTION_ANNOTATION));
    assert_untouched(rig);
}

static void a_mark_that_no_agent_wrote_kills_nothing(void **state)
{
    struct rig *rig = *state;

    rig->options.method = PL_METHOD_API;
    ANSWERS(rig, BUDGET_REFUSAL);
    forge_a_mark_once_spared(rig);
}

static void nor_does_one_that_follows_a_rejected_status(void **state)
{
    struct rig *rig = *state;

    ANSWERS(rig, { .status = 409 });
    forge_a_mark_once_spared(rig);
}

static void a_deleted_pod_stays_fenced_while_it_runs(void **state)
{
    struct rig *rig = *state;

    start(rig);
    add_pod_holding(rig, 0);
    tell_watch(rig, "DELETED", rig->pods[0]);
    mock_push(rig->mock, "/api/v1/namespaces?", "{'type':'DELETED','object':" NAMESPACE "}\n");
    *rig->pods[0] = '\0';
    hold_mebibytes(rig, POD_UID, 2);
    await_tick(rig);
    assert_non_null(rig->agent->residents);
    assert_untouched(rig);

    hold_mebibytes(rig, POD_UID, 6);
    await_eviction(rig, PL_OUTCOME_DELETED);
    assert_null(strpbrk(rig->story, "sed"));
    fixture_run(rig->node, "umount " ROOTFS);
    RUN_UNTIL(rig->mock->base, !rig->agent->residents);
}

static void ignore(void *context)
{
}

/* Both pods grow by a few MiB. A walk that is asked for spares the wait for one that is due. */
static void fill_disk_for_a_tick(struct rig *rig, bool walk)
{
    hold_mebibytes(rig, POD_UID, 4 * (int64_t)rig->agent->ticks);
    hold_mebibytes(rig, OTHER_UID, 4 * (int64_t)rig->agent->ticks);
    fixture_run(rig->node, "sync --file-system k"); /* btrfs shows its free space at a commit */
    for (struct pl_resident *each = rig->agent->residents; each && walk; each = each->hh.next)
        assert_ok(pl_tenant_refresh(each->account->tenant, ignore, NULL));
    await_tick(rig);
    is_killed(rig);
}

static void a_walked_pod_keeps_its_pace_until_a_walk_shows_it_idle(void **state)
{
    struct rig *rig = *state;

    start(rig);
    tell_watch(rig, "ADDED", store_pod(rig, POD_UID, "", "", RUNNING));
    RUN_UNTIL(rig->mock->base, rig->agent->residents);
    const struct pl_account *account = rig->agent->residents->account;
    const struct pl_holding *volume = account->holdings;
    while (volume->part.kind != PL_PART_EMPTY_DIR)
        volume++;
    while (pl_trend_rate(&volume->bytes) == 0)
        fill_disk_for_a_tick(rig, true);
    for (int i = 0; i < PL_TREND_SAMPLES; i++) {
        fill_disk_for_a_tick(rig, false);
        assert_true(pl_trend_rate(&volume->bytes) > 0);
    }
    for (int i = 0; i < PL_TREND_SAMPLES + 2; i++) {
        assert_ok(pl_tenant_refresh(account->tenant, ignore, NULL));
        await_tick(rig);
    }
    assert_int_equal(pl_trend_rate(&volume->bytes), 0);
}

/* On btrfs, a file's device is not that of its filesystem. */
static void relief_takes_one_pod_at_a_time_on_btrfs(void **state)
{
    struct rig *rig = *state;

    rig->options.method = PL_METHOD_API;
    rig->options.relief = (struct pl_relief_options){ .enabled = true,
                                                      .horizon_ns = PL_HOUR,
                                                      .interval_ns = PL_HOUR };
    ANSWERS(rig, { .status = 201 });
    start_on(rig, "truncate -s 1G disk; mkfs.btrfs -q disk >/dev/null; mount -o loop disk k");
    tell_watch(rig, "ADDED", store_pod(rig, POD_UID, "", "", RUNNING));
    tell_watch(rig, "ADDED", store_pod(rig, OTHER_UID, "", "", RUNNING));

    while (rig->requests == 0 && rig->agent->ticks < 60)
        fill_disk_for_a_tick(rig, true);
    for (int i = 0; i < 3; i++)
        fill_disk_for_a_tick(rig, true);
    assert_int_equal(rig->requests, 1);
    assert_int_equal(rig->agent->counters.evictions_total[PL_CAUSE_NODE_BYTES][PL_OUTCOME_DELETED],
                     1);
}

struct attempt {
    struct rig *rig;
    pl_json *pod;
};

static int follow_a_pod(void *context)
{
    const struct attempt *attempt = context;
    struct rig *rig = attempt->rig;
    PL_AUTO(pl_agent_freep) struct pl_agent *agent = NULL;
    PL_AUTO(pl_view_done) struct pl_view view = { 0 };
    PL_AUTO(pl_freep) char *metrics = NULL;

    int r = pl_agent_new(&rig->options, rig->kube, rig->meter, &agent, NULL);
    if (r < 0)
        return r;
    agent->layout.cgroup_root = rig->cgroup_root;
    r = pl_resident_put(agent, attempt->pod) ?: pl_agent_view(agent, &view);
    return r ?: pl_metrics_render(&view, (int64_t[PL_AUTH_VERDICT_COUNT]){ 0 }, &metrics);
}

static void failed_allocations_leak_nothing(void **state)
{
    struct rig *rig = *state;
    PL_AUTO(pl_json_freep)
    pl_json *pod = parse_quoted(store_pod(rig, POD_UID, "", LIMITED, RUNNING));

    lay_out_node(rig, "mount -t tmpfs none k");
    fail_each_allocation(follow_a_pod, &(struct attempt){ rig, pod });
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(it_reads_the_pod_again_before_each_attempt),
        RIGGED(a_status_outlasts_conflicts_and_errors_and_yields_to_a_refusal),
        RIGGED(a_server_that_is_starting_does_not_get_a_pod_deleted),
        RIGGED(a_pod_that_is_gone_or_replaced_is_spared),
        RIGGED(a_status_that_the_watch_shows_needs_no_answer),
        RIGGED(a_mark_that_no_agent_wrote_kills_nothing),
        RIGGED(nor_does_one_that_follows_a_rejected_status),
        RIGGED(a_deleted_pod_stays_fenced_while_it_runs),
        RIGGED(a_walked_pod_keeps_its_pace_until_a_walk_shows_it_idle),
        RIGGED(relief_takes_one_pod_at_a_time_on_btrfs),
        RIGGED(failed_allocations_leak_nothing),
    };
    pl_log_setup(PL_LOG_PLAIN, PL_LOG_ERROR);
    return cmocka_run_group_tests(tests, certificates_setup, certificates_teardown);
}
