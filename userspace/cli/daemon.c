#include "cli/daemon.h"

#include <signal.h>

#include "base/log.h"

PL_DEFINE_CLEANUP(struct event *, event_free)

const char *const pl_log_format_names[] = { [PL_LOG_TEXT] = "text", [PL_LOG_JSON] = "json", NULL };
const char *const pl_log_level_names[] = { "debug", "info", "warning", "error", NULL };

static void on_signal(evutil_socket_t number, short events, void *base)
{
    (void)number;
    (void)events;
    event_base_loopbreak(base);
}

int pl_run_until_signalled(struct event_base *base, void (*wind_down)(void *context), void *context)
{
    PL_AUTO(event_freep) struct event *terminate = evsignal_new(base, SIGTERM, on_signal, base);
    PL_AUTO(event_freep) struct event *interrupt = evsignal_new(base, SIGINT, on_signal, base);
    if (!terminate || !interrupt || event_add(terminate, NULL) < 0 ||
        event_add(interrupt, NULL) < 0)
        return pl_error_errno(-ENOMEM, "cannot catch signals");
    if (event_base_dispatch(base) < 0)
        return pl_error_errno(-EIO, "the event loop failed");
    if (wind_down)
        wind_down(context);
    return 0;
}
