#include "fixture.h"

#include <stdlib.h>

#include "support/contents.h"
#include "support/quoted_json.h"

int fixture_setup(void **state)
{
    struct fixture *fixture = calloc(1, sizeof(*fixture));
    snprintf(fixture->root, sizeof(fixture->root), "/tmp/plimsoll-node-XXXXXX");
    assert_non_null(mkdtemp(fixture->root));
    fixture->host = (struct pl_host){ fixture->root, "/proc/self/mountinfo" };
    *state = fixture;
    return 0;
}

int fixture_teardown(void **state)
{
    struct fixture *fixture = *state;
    fixture_run(fixture, "rm -r --one-file-system %s", fixture->root);
    free(fixture);
    return 0;
}

void fixture_run(const struct fixture *fixture, const char *format, ...)
{
    char command[2048];
    int length = snprintf(command, sizeof(command), "set -e; cd %s; ", fixture->root);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(command + length, sizeof(command) - length, format, arguments);
    va_end(arguments);
    assert_ok(system(command));
}

static void put_config(const struct fixture *fixture, const char *bundle, pl_json *config)
{
    PL_AUTO(pl_freep) char *text = pl_json_print(config);
    char path[1024];

    fixture_run(fixture, "mkdir -p .%s", bundle);
    snprintf(path, sizeof(path), "%s%s/config.json", fixture->root, bundle);
    put_file(path, "%s", text);
    pl_json_free(config);
}

void put_containerd_bundle(const struct fixture *fixture, const char *state, const char *id,
                           const char *name, const char *cgroups_path)
{
    char bundle[512];
    snprintf(bundle, sizeof(bundle), "%s/io.containerd.runtime.v2.task/k8s.io/%s", state, id);
    put_config(fixture, bundle,
               quoted_json("{'root':{'path':'rootfs'},'linux':{'cgroupsPath':'%s'},'annotations':{"
                           "'io.kubernetes.cri.container-type':'%s',"
                           "'io.kubernetes.cri.container-name':'%s',"
                           "'io.kubernetes.cri.sandbox-uid':'" POD_UID "'},'mounts':["
                           "{'source':'proc'},"
                           "{'source':'/k/pods/" POD_UID "/volumes/kubernetes.io~empty-dir/d'},"
                           "{'source':'/k/pods/" POD_UID "/containers/app/5e1f'},"
                           "{'source':'/r/io.containerd.grpc.v1.cri/containers/%s/volumes/77'}]}",
                           cgroups_path, name ? "container" : "sandbox", name ?: "", id));
}

void put_crio_bundle(const struct fixture *fixture, const char *layer, const char *id,
                     const char *name, const char *cgroups_path)
{
    char bundle[512];
    snprintf(bundle, sizeof(bundle), CRIO_BUNDLES "/%s/userdata", id);
    /* The first annotation is the pod's own, which CRI-O copies. */
    put_config(fixture, bundle,
               quoted_json("{'root':{'path':'/var/lib/containers/storage/overlay/%s/merged'},"
                           "'linux':{'cgroupsPath':'%s'},'annotations':{"
                           "'io.kubernetes.cri.container-type':'sandbox',"
                           "'io.kubernetes.cri-o.ContainerType':'%s',"
                           "'io.kubernetes.container.name':'%s',"
                           "'io.kubernetes.pod.uid':'" POD_UID "'}}",
                           layer, cgroups_path, name ? "container" : "sandbox", name ?: "POD"));
}
