/* Runtimes, cgroup drivers and distributions that the lab cannot run, from laid-out files. */
#include "fixture.h"

#include "base/text.h"
#include "node/cgroup.h"
#include "node/container.h"
#include "support/allocation.h"
#include "support/contents.h"

#define SYSTEMD_POD "/kubepods.slice/kubepods-burstable.slice/" POD_SLICE
#define TASKS "/io.containerd.runtime.v2.task/k8s.io/"

static int load(const struct fixture *fixture, const char *point, const char *type,
                struct pl_container **ret)
{
    struct pl_mount mount = {
        .device = 77,
        .point = point,
        .type = type,
        .options = "rw,lowerdir=/l,upperdir=/my\\040disk/9/fs,workdir=/my\\040disk/9/work",
    };
    assert_true(pl_mount_is_container_root(&mount));
    return pl_container_load(&fixture->host, &mount, ret);
}

static void finds_containerd_under_each_distribution(void **state)
{
    static const char *const states[] = {
        "/run/containerd",
        "/run/k3s/containerd", /* RKE2 as well */
        "/run/k0s/containerd",
        "/var/snap/microk8s/common/run/containerd",
    };
    for (size_t i = 0; i < PL_COUNT(states); i++) {
        PL_AUTO(pl_freep) char *point = pl_text_format("%s" TASKS "c1/rootfs", states[i]);
        PL_AUTO(pl_container_freep) struct pl_container *container = NULL;
        put_containerd_bundle(*state, states[i], "c1", "app", "/kubepods/pod" POD_UID "/c1");

        assert_ok(load(*state, point, "overlay", &container));
        assert_string_equal(container->id, "c1");
        assert_string_equal(container->name, "app");
        assert_string_equal(container->pod_uid, POD_UID);
        assert_string_equal(container->upperdir, "/my disk/9/fs");
        assert_string_equal(container->workdir, "/my disk/9/work");
        assert_string_equal(container->termination_log, "/k/pods/" POD_UID "/containers/app/5e1f");
        assert_int_equal(container->image_volume_count, 1);
        assert_holds(container->image_volumes[0], "/c1/volumes/77");
    }
}

static void reads_both_cgroup_drivers(void **state)
{
    static const char *const cases[][3] = {
        { "/kubepods/besteffort/pod" POD_UID "/c1", "/kubepods/besteffort/pod" POD_UID, "/c1" },
        { "/kubelet/kubepods/pod" POD_UID "/c1", "/kubelet/kubepods/pod" POD_UID, "/c1" },
        { POD_SLICE ":cri-containerd:c1", SYSTEMD_POD, "/cri-containerd-c1.scope" },
        { "/k8s.io/c1", NULL, "/k8s.io/c1" }, /* cgroupsPerQOS: false */
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        PL_AUTO(pl_container_freep) struct pl_container *container = NULL;
        put_containerd_bundle(*state, "/s", "c1", NULL, cases[i][0]);

        assert_ok(load(*state, "/s" TASKS "c1/rootfs", "zfs", &container));
        assert_null(container->name);
        assert_null(container->upperdir);
        assert_string_equal(container->pod_uid, POD_UID);
        assert_string_equal(container->pod_cgroup ?: "", cases[i][1] ?: "");
        assert_string_equal(container->cgroup + strlen(cases[i][1] ?: ""), cases[i][2]);
    }
}

static void never_takes_a_wider_cgroup_for_the_containers(void **state)
{
    static const char *const paths[] = { "", "/", "/kubepods", "/kubepods/../c1", "a.slice:c1" };

    for (size_t i = 0; i < PL_COUNT(paths); i++) {
        struct pl_container *container;
        put_containerd_bundle(*state, "/s", "c1", "app", paths[i]);
        assert_int_equal(load(*state, "/s" TASKS "c1/rootfs", "overlay", &container), -EINVAL);
    }
}

static void waits_for_a_whole_config(void **state)
{
    struct pl_container *container;
    assert_int_equal(load(*state, "/s" TASKS "c1/rootfs", "overlay", &container), -ENOENT);
    put_containerd_bundle(*state, "/s", "c1", "app", "/k8s.io/c1");
    fixture_run(*state, "truncate -s 40 s" TASKS "c1/config.json");
    assert_int_equal(load(*state, "/s" TASKS "c1/rootfs", "overlay", &container), -ENOENT);
}

static int load_crio_layer(void *fixture)
{
    PL_AUTO(pl_container_freep) struct pl_container *container = NULL;
    int r = load(fixture, "/var/lib/containers/storage/overlay/1b/merged", "overlay", &container);
    if (r < 0)
        return r;
    assert_string_equal(container->name, "app");
    assert_string_equal(container->pod_uid, POD_UID);
    assert_string_equal(container->cgroup, SYSTEMD_POD "/crio-c2.scope");
    assert_string_equal(container->pid_file, CRIO_BUNDLES "/c2/userdata/pidfile");
    return 0;
}

static void finds_the_bundle_of_a_crio_layer(void **state)
{
    put_crio_bundle(*state, "1a", "c1", NULL, POD_SLICE ":crio:c1");
    put_crio_bundle(*state, "01b", "c3", "other", POD_SLICE ":crio:c3");
    assert_int_equal(load_crio_layer(*state), -ENOENT);
    put_crio_bundle(*state, "1b", "c2", "app", POD_SLICE ":crio:c2");
    fail_each_allocation(load_crio_layer, *state);
}

static void assert_kubelet_root(const struct fixture *fixture, const char *mountinfo,
                                const char *expected)
{
    PL_AUTO(pl_mounts_done) struct pl_mounts mounts = { 0 };
    PL_AUTO(pl_freep) char *root = NULL;

    assert_ok(pl_mounts_parse(mountinfo, &mounts));
    assert_int_equal(pl_host_kubelet_root(&fixture->host, &mounts, &root), expected ? 0 : -ENOENT);
    assert_string_equal(root ?: "", expected ?: "");
}

#define MOUNT(point, type) "9 1 0:9 / " point " rw - " type " none rw\n"
#define TOKEN(root) MOUNT(root "/pods/u/volumes/kubernetes.io~projected/token", "tmpfs")

static void finds_the_kubelets_root(void **state)
{
    assert_kubelet_root(*state, MOUNT("/", "ext4"), NULL);
    assert_kubelet_root(*state, TOKEN("/data/pods/k"), "/data/pods/k");
    assert_kubelet_root(*state, TOKEN("/mnt/aks/kubelet") TOKEN("/var/lib/kubelet"),
                        "/var/lib/kubelet");

    fixture_run(*state, "mkdir -p var/lib/kubelet/device-plugins var/lib/k0s/kubelet/pods");
    assert_kubelet_root(*state, MOUNT("/", "ext4"), "/var/lib/k0s/kubelet");
}

/* MicroK8s links /var/lib/kubelet to an absolute path, which means the node's and not ours. */
static void follows_symlinks_as_the_node_would(void **state)
{
    const struct fixture *fixture = *state;
    PL_AUTO(pl_freep) char *path = NULL;
    fixture_run(fixture, "mkdir -p snap/kubelet/pods var/lib; ln -s /snap/kubelet var/lib/kubelet;"
                         "ln -s /proc out");

    assert_ok(pl_host_path(&fixture->host, "/var/lib/kubelet/pods/", &path));
    assert_string_equal(pl_text_after(path, fixture->root), "/snap/kubelet/pods");
    assert_int_equal(pl_host_path(&fixture->host, "/out", &path), -ENOENT);
}

static void picks_the_cgroup_hierarchy(void **state)
{
    static const char *const cases[][2] = {
        { MOUNT("/sys/fs/cgroup", "cgroup2"), "/sys/fs/cgroup" },
        { MOUNT("/sys/fs/cgroup", "tmpfs") MOUNT("/sys/fs/cgroup/unified", "cgroup2")
              MOUNT("/sys/fs/cgroup/pids", "cgroup"),
          "/sys/fs/cgroup/pids" },
        { MOUNT("/sys", "sysfs"), "none" },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        PL_AUTO(pl_mounts_done) struct pl_mounts mounts = { 0 };
        assert_ok(pl_mounts_parse(cases[i][0], &mounts));
        assert_string_equal(pl_host_cgroup_root(&mounts) ?: "none", cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_NODE(finds_containerd_under_each_distribution),
        ON_NODE(reads_both_cgroup_drivers),
        ON_NODE(never_takes_a_wider_cgroup_for_the_containers),
        ON_NODE(waits_for_a_whole_config),
        ON_NODE(finds_the_bundle_of_a_crio_layer),
        ON_NODE(finds_the_kubelets_root),
        ON_NODE(follows_symlinks_as_the_node_would),
        cmocka_unit_test(picks_the_cgroup_hierarchy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
