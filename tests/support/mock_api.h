/* A TLS server on loopback that answers from a script, for faults that a real API server will not
 * produce on demand. It runs on the test's own loop, and needs certificates_setup(). */
#pragma once

#include <stdbool.h>

#include "kube/client.h"

enum mock_ending {
    MOCK_FINISH,
    MOCK_HOLD,   /* send the body, then keep the response open */
    MOCK_CUT,    /* send the body, then drop the connection */
    MOCK_SILENT, /* send nothing at all */
};

struct mock_reply {
    const char *expect; /* text that the request must hold */
    int status;         /* 200 */
    enum mock_ending ending;
    const char *header;
    const char *body; /* each ' is sent as " */
};

#define MOCK_MAX_REQUESTS 128

struct mock_api {
    struct event_base *base;
    int port;
    /* Requests past the end of the script get no answer. */
    const struct mock_reply *script;
    size_t script_size;
    /* In place of a script, for requests that come in no fixed order. Only the last is kept. */
    struct mock_reply (*route)(const char *request, void *context);
    void *route_context;

    size_t request_count;
    struct mock_request {
        char text[8192]; /* the head and as much of the body as fits */
        char client_name[64];
        int64_t time_ns;
    } requests[MOCK_MAX_REQUESTS];

    struct evconnlistener *listener;
    struct ssl_ctx_st *tls;
    struct mock_connection *connections;
};

/* cmocka fixtures: the state is the mock. */
int mock_setup(void **state);
int mock_teardown(void **state);
#define MOCKED(test) cmocka_unit_test_setup_teardown(test, mock_setup, mock_teardown)

/* Forgets earlier requests. The script lasts until the end of the caller's block. */
#define MOCK_SCRIPT(mock, ...)                                                                     \
    mock_play((mock), (const struct mock_reply[]){ __VA_ARGS__ },                                  \
              PL_COUNT(((const struct mock_reply[]){ __VA_ARGS__ })))
void mock_play(struct mock_api *mock, const struct mock_reply *script, size_t size);

/* Settings that reach and trust the mock, with no credentials. */
struct pl_kube_config *mock_config(const struct mock_api *mock);
/* With a NULL `config`, uses the above. */
struct pl_kube *mock_client(struct mock_api *mock, struct pl_kube_config *config);
void mock_await_requests(struct mock_api *mock, size_t count);
/* Waits until a request that holds this text has a MOCK_HOLD response, and adds to its body. */
void mock_push(struct mock_api *mock, const char *request, const char *body);
