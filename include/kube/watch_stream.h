/* Turns the bytes of a watch, cut anywhere, into its events. */
#pragma once

#include "base/json.h"
#include "base/number.h"

/* Several times the largest object that etcd stores, as JSON is longer than protobuf. */
#define PL_WATCH_LINE_MAX (16 * PL_MIB)

struct pl_watch_stream {
    int (*event)(const char *type, const pl_json *object, void *context);
    void *context;
    char *partial; /* the start of a line whose end has not come */
    size_t partial_size;
};

/* Stops at the first failure: the callback's, -EBADMSG for a line that is not an event, or
 * -EMSGSIZE for one that is too long. */
int pl_watch_stream_feed(struct pl_watch_stream *stream, const char *bytes, size_t size);
/* Drops an unfinished line. */
void pl_watch_stream_reset(struct pl_watch_stream *stream);
