#include "large_cluster.h"

#include <string.h>

#include "base/array.h"
#include "base/number.h"
#include "history/history.h"

#define PODS_PER_NODE (LARGE_PODS / LARGE_NODES)
#define VOLUMES_PER_NODE (PODS_PER_NODE / 10)
#define WORKLOADS (LARGE_PODS / 10)
#define VOLUMES (LARGE_NODES * VOLUMES_PER_NODE)

/* Pod i is on node i % LARGE_NODES, and has volume i if there is one. */
#define NODE_NAME "\"ip-10-0-%04zu.eu-west-1.compute.internal\""
#define UID(prefix) "\"" prefix "-0000-4000-8000-%012zu\""
#define METADATA(name, uid)                                                                        \
    "{\"metadata\":{\"name\":" name ",\"uid\":" UID(uid) ",\"namespace\":\"default\"},"
#define POD_UID "00000001"
#define NODE_UID "00000002"
#define LONG_AGO "\"2020-01-01T00:00:00Z\""
#define DRIVER "\"ebs.csi.aws.com\""

void large_write_node_name(FILE *out, size_t index)
{
    fprintf(out, NODE_NAME, index);
}

static void write_node(FILE *out, size_t i)
{
    fprintf(
        out,
        METADATA(NODE_NAME,
                 NODE_UID) "\"status\":{\"allocatable\":{\"pods\":\"110\","
                           "\"cpu\":\"%zu\",\"memory\":\"64Gi\",\"ephemeral-storage\":\"180Gi\"}}}",
        i, i, 16 + i % 17);
}

static void write_pod_spec(FILE *out, const char *disk, bool with_volume, size_t volume)
{
    fprintf(
        out,
        "\"containers\":[{\"name\":\"app\",\"image\":\"example.com/app:1\",\"resources\":"
        "{\"requests\":{\"cpu\":\"250m\",\"memory\":\"512Mi\",\"ephemeral-storage\":\"100Mi\"}}}],"
        "\"volumes\":[{\"name\":\"tmp\",\"emptyDir\":{\"sizeLimit\":\"%s\"}}",
        disk);
    if (with_volume)
        fprintf(out, ",{\"name\":\"data\",\"persistentVolumeClaim\":{\"claimName\":\"v%zu\"}}",
                volume);
    fputs("]}}", out);
}

static void write_pod(FILE *out, size_t i)
{
    fprintf(out,
            "{\"metadata\":{\"name\":\"app-7d4b9c8f5d-%06zu\",\"uid\":" UID(
                POD_UID) ",\"namespace\":\"default\","
                         "\"ownerReferences\":[{\"controller\":true,\"kind\":\"StatefulSet\","
                         "\"name\":\"app%zu\"}]},"
                         "\"status\":{\"startTime\":" LONG_AGO "},\"spec\":{\"nodeName\":" NODE_NAME
                         ",",
            i, i, i % WORKLOADS, i % LARGE_NODES);
    write_pod_spec(out, "1Gi", i < VOLUMES, i);
}

void large_write_incoming_pod(FILE *out, size_t index, bool with_volume)
{
    fprintf(out, METADATA("\"new-%zu\"", "00000003") "\"spec\":{", index, index);
    write_pod_spec(out, "3Gi", with_volume, index);
}

static void write_claim(FILE *out, size_t i)
{
    fprintf(out, METADATA("\"v%zu\"", "00000004") "\"spec\":{\"volumeName\":\"v%zu\"}}", i, i, i);
}

static void write_volume(FILE *out, size_t i)
{
    fprintf(out,
            METADATA("\"v%zu\"", "00000005") "\"spec\":{\"csi\":{\"driver\":" DRIVER
                                             ",\"volumeHandle\":\"vol-%017zu\"}}}",
            i, i, i);
}

static void write_attachment(FILE *out, size_t i)
{
    fprintf(out,
            METADATA("\"csi-%064zu\"",
                     "00000006") "\"spec\":{\"attacher\":" DRIVER ",\"nodeName\":" NODE_NAME
                                 ",\"source\":{\"persistentVolumeName\":\"v%zu\"}}}",
            i, i, i % LARGE_NODES, i);
}

static void write_csi_node(FILE *out, size_t i)
{
    fprintf(out,
            METADATA(NODE_NAME, "00000007") "\"spec\":{\"drivers\":[{\"name\":" DRIVER
                                            ",\"allocatable\":{\"count\":25}}]}}",
            i, i);
}

static void write_report(FILE *out, size_t i)
{
    size_t available_gib = i % 10 == 0 ? 52 : 60 + i % 120;
    fprintf(out,
            METADATA(NODE_NAME, "00000008") "\"status\":{\"nodeUID\":" UID(
                NODE_UID) ",\"expiresAt\":\"2200-01-01T00:00:00Z\",\"filesystems\":[{\"roles\":["
                          "\"nodefs\",\"imagefs\"],"
                          "\"capacityBytes\":%ld,\"availableBytes\":%zu,\"promisedBytes\":%ld,"
                          "\"inodes\":9000000,"
                          "\"inodesFree\":8000000,\"evictionThreshold\":{\"bytes\":%ld}}],"
                          "\"includedPods\":[",
            i, i, i, 200 * PL_GIB, available_gib * PL_GIB, 3 * PL_GIB, 20 * PL_GIB);
    for (size_t n = 0; n < PODS_PER_NODE; n++)
        fprintf(out, "%s" UID(POD_UID), n ? "," : "", i + n * LARGE_NODES);
    fputs("],\"csiDrivers\":[{\"name\":" DRIVER ",\"registered\":true,\"limit\":25,\"volumes\":[",
          out);
    for (size_t n = 0; n < VOLUMES_PER_NODE; n++)
        fprintf(out, "%s{\"handle\":\"vol-%017zu\"}", n ? "," : "", i + n * LARGE_NODES);
    fputs("]}]}}", out);
}

static void write_history(FILE *out, size_t i)
{
    fprintf(
        out,
        METADATA(
            "\"statefulset-app%zu\"",
            "00000009") "\"status\":{\"workload\":{\"apiVersion\":\"apps/v1\","
                        "\"kind\":\"StatefulSet\",\"name\":\"app%zu\"},\"firstSeenAt\":" LONG_AGO
                        ",\"lastSeenAt\":" LONG_AGO
                        ",\"peakBytes\":%ld,\"scopes\":[{\"kind\":\"emptyDir\",\"name\":\"tmp\","
                        "\"peakBytes\":%ld}]}}",
        i, i, i, PL_GIB, PL_GIB);
}

static const struct collection {
    const char *kind;
    size_t count;
    void (*write)(FILE *out, size_t index);
} collections[] = {
    { "Node", LARGE_NODES, write_node },
    { "Pod", LARGE_PODS, write_pod },
    { "PersistentVolumeClaim", VOLUMES, write_claim },
    { "PersistentVolume", VOLUMES, write_volume },
    { "VolumeAttachment", VOLUMES, write_attachment },
    { "CSINode", LARGE_NODES, write_csi_node },
    { PL_REPORT_KIND, LARGE_NODES, write_report },
    { PL_HISTORY_KIND, WORKLOADS, write_history },
};

static struct collection collection_of(const struct pl_fit_kind *kind)
{
    for (size_t i = 0; i < PL_COUNT(collections); i++)
        if (strcmp(collections[i].kind, kind->name) == 0)
            return collections[i];
    return (struct collection){ 0 };
}

size_t large_count(const struct pl_fit_kind *kind)
{
    return collection_of(kind).count;
}

void large_write(FILE *out, const struct pl_fit_kind *kind, size_t index)
{
    struct collection collection = collection_of(kind);
    CHECK(index < collection.count);
    collection.write(out, index);
}

static int compare_doubles(const void *a, const void *b)
{
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

double quantile(double *samples, size_t count, double fraction)
{
    qsort(samples, count, sizeof(*samples), compare_doubles);
    return samples[(size_t)(fraction * (double)(count - 1))];
}
