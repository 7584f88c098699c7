/* However a watch's bytes are cut into chunks, the same events come out. */
#include "kube/watch_stream.h"

#include <assert.h>
#include <string.h>

struct outcome {
    int result;
    size_t events;
    size_t content;
};

static int count_event(const char *type, const pl_json *object, void *context)
{
    struct outcome *outcome = context;

    outcome->events++;
    outcome->content += strlen(type) + pl_json_count(object);
    return 0;
}

static struct outcome feed(const char *bytes, size_t size, size_t step)
{
    struct outcome outcome = { 0 };
    struct pl_watch_stream stream = { .event = count_event, .context = &outcome };

    for (size_t at = 0; at < size && outcome.result == 0; at += step)
        outcome.result =
            pl_watch_stream_feed(&stream, bytes + at, step < size - at ? step : size - at);
    pl_watch_stream_reset(&stream);
    return outcome;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct outcome whole = feed((const char *)data, size, size);
    struct outcome cut = feed((const char *)data, size, 1 + size % 61);

    assert(whole.result == cut.result && whole.events == cut.events &&
           whole.content == cut.content);
    return 0;
}
