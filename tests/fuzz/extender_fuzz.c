/* The input is the body of each of the scheduler's calls in turn. Every reply must be JSON. */
#include <string.h>

#include "base/yaml.h"
#include "extender/extender.h"
#include "fit/documents.h"

static const char cluster[] =
    "- {kind: Node, metadata: {name: a}, status: {allocatable: {ephemeral-storage: 10Gi}}}\n"
    "- {kind: Node, metadata: {name: b}}\n"
    "- {kind: Pod, metadata: {name: p, uid: watched}}\n"
    "- {kind: CSINode, metadata: {name: a}, spec: {drivers: [{name: d, allocatable: {count: "
    "1}}]}}\n"
    "- {kind: PersistentVolume, metadata: {name: v}, spec: {csi: {driver: d, volumeHandle: h}}}\n"
    "- {kind: PersistentVolumeClaim, metadata: {name: c}, spec: {volumeName: v}}\n";

static void check_reply(int (*write_reply)(const struct pl_offer *, char **, size_t *),
                        const struct pl_offer *offer)
{
    PL_AUTO(pl_freep) char *text = NULL;
    PL_AUTO(pl_json_freep) pl_json *reply = NULL;
    size_t size;
    if (write_reply(offer, &text, &size) < 0 || pl_json_parse(text, size, &reply, NULL) < 0)
        abort();
}

static void ignore_wake(const struct pl_fit_key *pod, void *context)
{
}

static void make_calls(struct pl_extender *extender, const pl_json *arguments)
{
    PL_AUTO(pl_offer_done) struct pl_offer offer = { 0 };
    struct pl_bind_request bind;
    struct pl_moment now = { 0 };
    struct pl_error error;

    if (pl_offer_from_json(arguments, &offer, &error) == 0) {
        if (pl_extender_filter(extender, &offer, true, now, &error) == 0)
            check_reply(pl_offer_filter_reply, &offer);
        if (pl_extender_prioritize(extender, &offer, now, &error) == 0)
            check_reply(pl_offer_priority_reply, &offer);
    }
    if (pl_bind_request_from_json(arguments, &bind, &error) == 0 &&
        pl_extender_begin_bind(extender, &bind, now, &error) == 0)
        pl_extender_end_bind(extender, bind.pod.uid, PL_BIND_UNKNOWN, now);
    PL_AUTO(pl_json_discard) struct pl_json_builder victims = { 0 };
    pl_extender_preempt(extender, arguments, now, &victims, &error);
    for (; now.monotonic_ns <= PL_HOUR; now.monotonic_ns += PL_HOUR)
        pl_extender_tick(extender, now, ignore_wake, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    PL_AUTO(pl_json_freep) pl_json *arguments = NULL;
    PL_AUTO(pl_json_freep) pl_json *documents = NULL;
    if (pl_json_parse((const char *)data, size, &arguments, NULL) < 0)
        return 0;

    PL_AUTO(pl_extender_done) struct pl_extender extender;
    struct pl_error error;
    pl_extender_init(&extender, &(struct pl_fit_policy){ 0 });
    if (pl_yaml_parse_all(cluster, strlen(cluster), &documents, NULL, &error) < 0 ||
        pl_fit_documents_load(documents, &extender.cluster, &error) < 0)
        abort();
    make_calls(&extender, arguments);
    return 0;
}
