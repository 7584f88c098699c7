#include "rig.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/text.h"
#include "support/contents.h"
#include "support/event_loop.h"

#define VOLUME "k/pods/%s/volumes/kubernetes.io~empty-dir/d"
#define LOGS "k/shop_" POD_UID "_" POD_UID "/app"
#define CGROUP "/pod" POD_UID "/c1"
#define LIST(items) "{'metadata':{'resourceVersion':'1'},'items':[" items "]}"

static struct mock_reply answer_for_pod(struct rig *rig, const char *request, const char *name)
{
    const char *pod = rig->pods[pl_text_after(name, OTHER_UID) != NULL];
    size_t length = strlen(rig->story);

    assert_true(length < sizeof(rig->story) - 1);
    if (pl_text_after(request, "GET")) {
        rig->story[length] = 'r';
        return (struct mock_reply){ .status = *pod ? 200 : 404, .body = pod };
    }
    if (pl_text_after(request, "PATCH"))
        rig->story[length] = strstr(request, "/status?") ? 's' : 'p';
    else
        rig->story[length] = pl_text_after(request, "POST") ? 'e' : 'd';
    assert_true(rig->answer_count > 0);
    return rig->answers[pl_min((int64_t)rig->requests++, (int64_t)rig->answer_count - 1)];
}

static struct mock_reply answer_for_event(struct rig *rig, const char *request)
{
    if (rig->event_refusals > 0) {
        rig->event_refusals--;
        return (struct mock_reply){ .status = 503 };
    }
    if (strstr(request, PL_RECORD_ANNOTATION))
        snprintf(rig->record_event, sizeof(rig->record_event), "%s", request);
    return (struct mock_reply){ .status = 201 };
}

static struct mock_reply route(const char *request, void *context)
{
    struct rig *rig = context;
    const char *path = strchr(request, ' ') + 1;
    const char *pod = pl_text_after(path, "/api/v1/namespaces/shop/pods/");

    if (pod)
        return answer_for_pod(rig, request, pod);
    if (strstr(path, "/namespaces/shop/events"))
        return answer_for_event(rig, request);
    if (pl_text_after(path, PL_REPORTS_PATH "/n/status"))
        snprintf(rig->report, sizeof(rig->report), "%s", request);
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

int rig_setup(void **state)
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
        .pods.node_name = "n",
        .node.host_pid = getpid(),
        .kubelet.eviction_thresholds =
            "nodefs.available<10%,nodefs.inodesFree<5%,imagefs.available<15%",
        .node.kubelet_root = rig->kubelet_root,
        .node.pod_logs_root = rig->kubelet_root,
        .pods.slack_bytes = 4 * PL_MIB,
        .pods.defaults = { PL_UNLIMITED, PL_UNLIMITED },
        .server.listen = "127.0.0.1:0",
    };
    *state = rig;
    return 0;
}

int rig_teardown(void **state)
{
    struct rig *rig = *state;

    pl_agent_free(rig->agent);
    pl_meter_free(rig->meter);
    pl_kube_free(rig->kube);
    if (rig->container > 0 && kill(rig->container, SIGKILL) == 0)
        waitpid(rig->container, NULL, 0);
    fixture_run(rig->node, "umount --quiet --lazy k " ROOTFS " 2>/dev/null || true");
    mock_teardown((void **)&rig->mock);
    fixture_teardown((void **)&rig->node);
    free(rig);
    return 0;
}

void lay_out_node(struct rig *rig, const char *mount_disk)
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
                "mkdir -p k cgroup" CGROUP " " ROOTFS "; %s; mkdir -p " LOGS " " VOLUME " " VOLUME
                "; "
                "echo %d >cgroup" CGROUP "/cgroup.procs; mount -t tmpfs none " ROOTFS,
                mount_disk, POD_UID, OTHER_UID, rig->container);
    walking.walk_only = true;
    assert_ok(pl_meter_new(&walking, &rig->meter));
}

void start_on(struct rig *rig, const char *mount_disk)
{
    lay_out_node(rig, mount_disk);
    assert_ok(pl_agent_new(&rig->options, rig->kube, rig->meter, &rig->agent, NULL));
    rig->agent->node.layout.cgroup_root = rig->cgroup_root;
    RUN_UNTIL(rig->mock->base, !pl_tracker_not_ready(rig->agent->tracker));
}

void start(struct rig *rig)
{
    start_on(rig, "mount -t tmpfs none k");
}

char *store_pod(struct rig *rig, const char *uid, const char *metadata, const char *volume,
                const char *status)
{
    char *pod = rig->pods[pl_text_equal(uid, OTHER_UID)];

    snprintf(pod, sizeof(rig->pods[0]),
             "{'metadata':{%s'namespace':'shop','name':'%s','uid':'%s','resourceVersion':'2'},"
             "'spec':{'containers':[{'name':'app'%s}],'volumes':[{'name':'d','emptyDir':{%s}}]},"
             "'status':{%s}}",
             metadata, uid, uid, rig->resources ?: "", volume, status);
    return pod;
}

void tell_watch(struct rig *rig, const char *type, const char *pod)
{
    PL_AUTO(pl_freep) char *event = pl_text_format("{'type':'%s','object':%s}\n", type, pod);
    mock_push(rig->mock, "/api/v1/pods?", event);
}

static void resize(const char *path, int64_t mebibytes)
{
    PL_AUTO(pl_closep) int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    assert_ok(ftruncate(fd, mebibytes * PL_MIB) ||
              (mebibytes > 0 && fallocate(fd, 0, 0, mebibytes * PL_MIB)));
}

void hold_mebibytes(struct rig *rig, const char *uid, int64_t count)
{
    PL_AUTO(pl_freep) char *path = pl_text_format("%s/" VOLUME "/file", rig->node->root, uid);
    resize(path, count);
}

void hold_log_mebibytes(struct rig *rig, int64_t count)
{
    PL_AUTO(pl_freep) char *path = pl_text_format("%s/" LOGS "/0.log", rig->node->root);
    resize(path, count);
}

void add_pod_holding(struct rig *rig, int64_t mebibytes)
{
    hold_mebibytes(rig, POD_UID, mebibytes);
    tell_watch(rig, "ADDED", store_pod(rig, POD_UID, "", LIMITED, RUNNING));
    RUN_UNTIL(rig->mock->base, rig->agent->tracker->pods);
}

struct pl_tracked_pod *tracked(struct rig *rig)
{
    return pl_tracker_find(rig->agent->tracker, POD_UID);
}

int64_t evictions(struct rig *rig, enum pl_outcome outcome)
{
    return rig->agent->evictor.counters.evictions_total[PL_CAUSE_EMPTY_DIR][outcome];
}

bool is_killed(struct rig *rig)
{
    if (rig->container > 0 && waitpid(rig->container, NULL, WNOHANG) > 0) {
        rig->container = 0;
        fixture_run(rig->node, ": >cgroup" CGROUP "/cgroup.procs");
    }
    return rig->container == 0;
}

void await_eviction(struct rig *rig, enum pl_outcome outcome)
{
    RUN_UNTIL(rig->mock->base, evictions(rig, outcome));
}

void await_tick(struct rig *rig)
{
    uint64_t ticks = rig->agent->tracker->ticks;
    RUN_UNTIL(rig->mock->base, rig->agent->tracker->ticks > ticks);
}

void assert_untouched(struct rig *rig)
{
    assert_false(pl_eviction_is_committed(&tracked(rig)->eviction));
    assert_false(is_killed(rig));
}
