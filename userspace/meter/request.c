/* Refreshes and surveys: asked for and answered on the caller's thread, done on the worker's. */
#include <utlist.h>

#include "base/array.h"
#include "base/clock.h"
#include "meter/state.h"

static struct pl_request *request_new(struct pl_tenant *tenant, void *context)
{
    struct pl_request *request = calloc(1, sizeof(*request));
    if (!request)
        return NULL;
    request->tenant = tenant;
    request->ticket = ++tenant->meter->last_ticket;
    request->context = context;
    DL_APPEND(tenant->requests, request);

    pl_worker_nudge(tenant->meter);
    /* A survey of a tenant without scopes has its answer already. */
    pl_meter_wake_caller(tenant->meter);
    return request;
}

void pl_request_destroy(struct pl_request *request)
{
    pl_du_free(request->du);
    pl_largest_files_done(&request->largest);
    free(request->scopes);
    DL_DELETE(request->tenant->requests, request);
    free(request);
}

int pl_tenant_refresh(struct pl_tenant *tenant, void (*done)(void *context), void *context)
{
    PL_METER_LOCKED(tenant->meter);
    struct pl_request *request = request_new(tenant, context);
    if (!request)
        return -ENOMEM;
    request->refreshed = done;

    struct pl_scope *scope;
    tenant->proof_progress.wanted = request->ticket;
    tenant->refreshed_ns = pl_monotonic_ns();
    DL_FOREACH (tenant->scopes, scope) {
        scope->progress.wanted = request->ticket;
        if (scope->why_walked && !scope->whole_tmpfs) {
            pl_want_search(tenant->meter, true);
            tenant->search_wanted = tenant->meter->last_ticket;
        }
    }
    return 0;
}

int pl_tenant_survey(struct pl_tenant *tenant, pl_survey_done *done, void *context)
{
    PL_METER_LOCKED(tenant->meter);
    struct pl_request *request = request_new(tenant, context);
    if (!request)
        return -ENOMEM;
    request->surveyed = done;

    struct pl_scope *scope;
    DL_FOREACH (tenant->scopes, scope) {
        struct pl_scope **place = PL_APPEND(request->scopes, request->scope_count);
        if (!place) {
            pl_request_destroy(request);
            return -ENOMEM;
        }
        *place = scope;
        /* Where the probes know that no file is unlinked, the survey need not wait for /proc. */
        if (scope->why_walked || PL_ONCE(pl_scope_slot(scope)->unlinked_bytes) > 0) {
            pl_want_search(tenant->meter, true);
            request->search_wanted = tenant->meter->last_ticket;
        }
    }
    return 0;
}

/* Returns true once the scope is surveyed. Needs no lock: only the worker touches what it uses. */
static bool survey_some(struct pl_request *request, const struct pl_scope *scope)
{
    struct pl_du_options options = { &scope->spec, scope->id, pl_du_clock_ns(), false,
                                     &request->largest };
    if (!request->du &&
        pl_du_new(&options, NULL, &request->tenant->meter->deleted, &request->du) < 0)
        return true;
    return pl_du_step(request->du);
}

bool pl_request_step(struct pl_request *request)
{
    struct pl_meter *meter = request->tenant->meter;
    if (request->scopes_done == request->scope_count ||
        request->search_wanted > meter->search_progress.finished)
        return false;

    const struct pl_scope *scope = request->scopes[request->scopes_done];
    bool finished = scope->released;
    int64_t spent_ns = 0;
    if (!finished)
        PL_UNLOCKED(meter, spent_ns, finished = survey_some(request, scope));
    (void)spent_ns;

    if (finished) {
        pl_du_free(PL_MOVE(request->du));
        if (++request->scopes_done == request->scope_count)
            pl_meter_wake_caller(meter);
    }
    return true;
}

static bool is_ready(const struct pl_request *request)
{
    if (request->surveyed)
        return request->scopes_done == request->scope_count;

    return request->tenant->proof_progress.finished >= request->ticket;
}

static struct pl_request *next_ready(struct pl_meter *meter)
{
    PL_METER_LOCKED(meter);
    struct pl_tenant *tenant;
    struct pl_request *request;
    DL_FOREACH (meter->tenants, tenant) {
        DL_FOREACH (tenant->requests, request) {
            if (!tenant->released && !request->answered && is_ready(request)) {
                request->answering = true;
                return request;
            }
        }
    }
    return NULL;
}

/* The worker frees a request once it is answered, and keeps its tenant until then. */
void pl_requests_answer(struct pl_meter *meter)
{
    for (struct pl_request *request; (request = next_ready(meter));) {
        if (request->surveyed)
            request->surveyed(request->largest.items, request->largest.count, request->context);
        else
            request->refreshed(request->context);

        PL_METER_LOCKED(meter);
        request->answering = false;
        request->answered = true;
    }
}
