/* Clusters and pods from YAML. The macros give one document each. */
#pragma once

#include "base/clock.h"
#include "fit/ranking.h"
#include "support/contents.h"

/* The reports below were observed at the epoch, and expire four minutes later. */
#define WHILE_FRESH PL_MINUTE
#define ONCE_STALE (5 * PL_MINUTE)

#define OBJECT(kind, name, rest) "---\n{kind: " kind ", metadata: {name: " name "}, " rest "}\n"
#define NODE(name, allocatable)                                                                    \
    OBJECT("Node", name ", uid: " name, "status: {allocatable: {pods: 110, " allocatable "}}")
#define ASKING(requests) "containers: [{resources: {requests: {" requests "}}}]"
#define SCRATCH(size) ASKING("") ", volumes: [{emptyDir: {sizeLimit: " size "}}]"
#define MOUNTING(claim) ASKING("") ", volumes: [{persistentVolumeClaim: {claimName: " claim "}}]"
#define POD(name, spec) OBJECT("Pod", name ", uid: " name, "spec: {" spec "}")
#define POD_ON(node, name, spec) POD(name, "nodeName: " node ", " spec)

#define DISK(roles, capacity, available, rest)                                                     \
    "{roles: [" roles "], capacityBytes: " capacity ", availableBytes: " available ", " rest "}"
#define ONE_DISK(capacity, available, rest)                                                        \
    "filesystems: [" DISK("nodefs, imagefs", capacity, available, rest) "]"
#define REPORT(node, status)                                                                       \
    OBJECT("NodeStorageReport", node,                                                              \
           "status: {nodeUID: " node ", observedAt: '1970-01-01T00:00:00Z', "                      \
           "expiresAt: '1970-01-01T00:04:00Z', " status "}")

#define CSI_NODE(node, driver) OBJECT("CSINode", node, "spec: {drivers: [{name: csi, " driver "}]}")
#define BOUND_CLAIM(name)                                                                          \
    OBJECT("PersistentVolume", name, "spec: {csi: {driver: csi, volumeHandle: " name "}}")         \
    OBJECT("PersistentVolumeClaim", name, "spec: {volumeName: " name "}")
#define ATTACHMENT(node, volume)                                                                   \
    OBJECT("VolumeAttachment", volume,                                                             \
           "spec: {attacher: csi, nodeName: " node ", source: {persistentVolumeName: " volume      \
           "}}")

pl_json *parse_yaml(const char *text);
__attribute__((format(printf, 2, 3))) void load(struct pl_fit_cluster *cluster, const char *format,
                                                ...);
void unload(struct pl_fit_cluster *cluster, const char *kind, const char *name);

struct question {
    const char *cluster;
    const char *manifest;
    const char *name;
    struct pl_fit_policy policy;
    const struct pl_fit_scoring *scoring; /* the default */
    int64_t now_ns;
};

/* About the best node. */
struct outcome {
    /* "fits", the reasons joined by "; " with "!" after an unresolvable one, or an error. */
    char text[1024];
    char figures[256]; /* of the first reason */
    char node[64];
    struct pl_fit_rank rank; /* without its pointers */
};

int try_asking(const struct question *question, struct outcome *ret);
struct outcome ask(struct question question);

#define assert_outcome(expected, ...)                                                              \
    do {                                                                                           \
        struct outcome outcome_ = ask((struct question){ __VA_ARGS__ });                           \
        assert_string_equal(outcome_.text, (expected));                                            \
    } while (0)

/* Seeded, so that a failure repeats. */
unsigned random_below(unsigned *seed, unsigned bound);
