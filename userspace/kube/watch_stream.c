#include "kube/watch_stream.h"

#include <string.h>

void pl_watch_stream_reset(struct pl_watch_stream *stream)
{
    free(PL_MOVE(stream->partial));
    stream->partial_size = 0;
}

static int keep(struct pl_watch_stream *stream, const char *bytes, size_t size)
{
    if (size == 0)
        return 0;
    char *longer = realloc(stream->partial, stream->partial_size + size);
    if (!longer)
        return -ENOMEM;
    memcpy(longer + stream->partial_size, bytes, size);
    stream->partial = longer;
    stream->partial_size += size;
    return 0;
}

static int decode(struct pl_watch_stream *stream, const char *line, size_t size)
{
    PL_AUTO(pl_json_freep) pl_json *event = NULL;

    if (size == 0)
        return 0;
    int r = pl_json_parse(line, size, &event, NULL);
    if (r < 0)
        return r;
    const char *type = pl_json_string(event, "type");
    const pl_json *object = pl_json_member(event, "object");
    if (!type || !pl_json_is_object(object))
        return -EBADMSG;
    return stream->event(type, object, stream->context);
}

static int end_line(struct pl_watch_stream *stream, const char *tail, size_t size)
{
    if (!stream->partial)
        return decode(stream, tail, size);
    int r = keep(stream, tail, size) ?: decode(stream, stream->partial, stream->partial_size);
    pl_watch_stream_reset(stream);
    return r;
}

int pl_watch_stream_feed(struct pl_watch_stream *stream, const char *bytes, size_t size)
{
    while (size > 0) {
        const char *newline = memchr(bytes, '\n', size);
        size_t piece = newline ? (size_t)(newline - bytes) : size;
        if (stream->partial_size + piece > PL_WATCH_LINE_MAX)
            return -EMSGSIZE;
        if (!newline)
            return keep(stream, bytes, size);
        int r = end_line(stream, bytes, piece);
        if (r < 0)
            return r;
        bytes += piece + 1;
        size -= piece + 1;
    }
    return 0;
}
