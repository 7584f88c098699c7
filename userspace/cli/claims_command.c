#include <string.h>
#include <time.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/number.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/flags.h"
#include "cli/stuck_claims.h"
#include "kube/claim.h"
#include "kube/client.h"

/* Long enough for a kubelet that is restarting to register its Node again. */
#define DEFAULT_GRACE_NS (30 * PL_SECOND)
#define MAX_NODE_NAME_BYTES 253
#define PENDING "?fieldSelector=status.phase=Pending"

enum {
    OUTPUT_TABLE,
    OUTPUT_JSON
};

enum state {
    BOUND,
    WAITING,
    DELETING,
    BLOCKED,
    STUCK,
    REPAIRED
};

static const char *const state_names[] = {
    [BOUND] = "Bound", [WAITING] = "Waiting",   [DELETING] = "Deleting",
    [STUCK] = "Stuck", [REPAIRED] = "Repaired", [BLOCKED] = "Blocked",
};

struct pin {
    const pl_json *claim;
    const char *namespace;
    const char *name;
    const char *node; /* "" for a blocked claim that is not pinned */
    enum state state;
    const struct pl_fit_stuck_claim *blocker;
};

struct claims {
    struct pl_kube_choice kube_choice;
    const char *namespace;
    const char *selector;
    bool all_namespaces;
    bool repair;
    bool portable;
    int64_t grace_ns;
    int output;

    struct pl_kube *kube;
    pl_json *items;
    struct pin *pins; /* by node */
    size_t pin_count;
    struct pl_fit_stuck_claims blockers;
    struct pl_error error;
};

static void claims_done(struct claims *claims)
{
    free(claims->pins);
    pl_fit_stuck_claims_done(&claims->blockers);
    pl_json_free(claims->items);
    pl_kube_free(claims->kube);
}

static int parse_flags(struct claims *claims, int argc, char **argv)
{
    static const char *const outputs[] = { "table", "json", NULL };
    static const struct pl_usage_text usage = {
        .synopsis = "claims [FLAGS]",
        .description = "Lists the PersistentVolumeClaims that the scheduler pinned to a node.\n"
                       "A claim is stuck if it has no volume yet and that node is gone.\n"
                       "It is blocked if its pod has nodeName, or no longer fits that node.",
        .examples = "plimsoll claims -A\n"
                    "plimsoll claims -n shop --repair\n"
                    "plimsoll claims -n shop --portable | kubectl --context other apply -f -\n",
    };
    // clang-format off
    const struct pl_flag flags[] = {
        { "namespace", 'n', "NAME", "The namespace, in place of the context's",
          .text = &claims->namespace },
        { "all-namespaces", 'A', NULL, "Every namespace", .boolean = &claims->all_namespaces },
        { "selector", 'l', "LABELS", "Only claims with these labels", .text = &claims->selector },
        { "output", 'o', NULL, "How to print the list", .choice = &claims->output,
          .choices = outputs },
        { "repair", 0, NULL, "Unpin the stuck claims, so that their pods are scheduled again",
          .boolean = &claims->repair },
        { "grace", 0, "DURATION", "How long --repair waits for a node to return (default: 30s)",
          .duration_ns = &claims->grace_ns },
        { "portable", 0, NULL, "Print all claims as JSON, ready to apply in another cluster",
          .boolean = &claims->portable },
        PL_KUBE_FLAGS(&claims->kube_choice),
    };
    // clang-format on
    int status = pl_flags_parse(&usage, flags, PL_COUNT(flags), &argc, argv);
    if (status != PL_FLAGS_PARSED)
        return status;
    if (argc > 1)
        return pl_usage_error("unexpected argument \"%s\"; choose claims with -n, -A or -l",
                              argv[1]);
    if (claims->repair && claims->portable)
        return pl_usage_error("--repair and --portable do not go together");
    return PL_FLAGS_PARSED;
}

static int list_claims(struct claims *claims)
{
    const char *selector = claims->selector ?: "";

    if (!claims->namespace || !*claims->namespace)
        claims->namespace = pl_kube_namespace(claims->kube);
    PL_AUTO(pl_freep)
    char *path = claims->all_namespaces
                     ? pl_kube_path("/api/v1/persistentvolumeclaims?labelSelector=%s", selector)
                     : pl_kube_path("/api/v1/namespaces/%s/persistentvolumeclaims?labelSelector=%s",
                                    claims->namespace, selector);
    return pl_kube_list(claims->kube, path, &claims->items, &claims->error);
}

/* ---- Finding the stuck ones ---- */

/* Anyone who can edit a claim chooses this text, and the API server reads even an encoded slash as
 * the start of a subresource. */
static bool could_name_a_node(const char *text)
{
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-.");
    return length > 0 && length <= MAX_NODE_NAME_BYTES && !text[length] && *text != '.';
}

/* 1 for a name that no node can have, and otherwise only on a 404 that no cache gave. */
static int node_is_gone(struct claims *claims, const char *node)
{
    if (!could_name_a_node(node))
        return 1;
    PL_AUTO(pl_freep) char *path = pl_kube_path("/api/v1/nodes/%s", node);
    int r = pl_kube_get(claims->kube, path, NULL, &claims->error);
    return r == -ENOENT ? 1 : r;
}

static int by_node(const void *a, const void *b)
{
    const struct pin *x = a, *y = b;
    return strcmp(x->node, y->node) ?: strcmp(x->namespace, y->namespace) ?: strcmp(x->name, y->name);
}

static bool has_unbound_claims(const struct claims *claims)
{
    PL_JSON_FOREACH (claim, claims->items)
        if (!pl_claim_has_volume(claim))
            return true;
    return false;
}

/* This takes more rights than the rest, which goes on without it. */
static void find_blockers(struct claims *claims)
{
    PL_AUTO(pl_json_freep) pl_json *pods = NULL;
    PL_AUTO(pl_freep)
    char *path = claims->all_namespaces
                     ? pl_kube_path("/api/v1/pods" PENDING)
                     : pl_kube_path("/api/v1/namespaces/%s/pods" PENDING, claims->namespace);
    struct pl_error error;

    if (has_unbound_claims(claims) &&
        (pl_kube_list(claims->kube, path, &pods, &error) < 0 ||
         pl_read_stuck_claims(claims->kube, pods, claims->items, &claims->blockers, &error) < 0))
        pl_warn("not looking for blocked claims: %s", error.text);
}

/* A node that is gone is left to mark_stuck(), which asks again before a repair. */
static const struct pl_fit_stuck_claim *blocker_of(const struct claims *claims,
                                                   const pl_json *claim)
{
    for (size_t i = 0; i < claims->blockers.count; i++) {
        const struct pl_fit_stuck_claim *blocker = &claims->blockers.items[i];
        if (pl_fit_claim_key_is(blocker->key, pl_json_at(claim, "metadata")) &&
            !pl_text_equal(blocker->cause, "nodeGone"))
            return blocker;
    }
    return NULL;
}

static int collect_pins(struct claims *claims)
{
    PL_JSON_FOREACH (claim, claims->items) {
        const struct pl_fit_stuck_claim *blocker = blocker_of(claims, claim);
        if (!pl_claim_selected_node(claim) && !blocker)
            continue;
        struct pin *pin = PL_APPEND(claims->pins, claims->pin_count);
        if (!pin)
            return -ENOMEM;
        *pin = (struct pin){
            .claim = claim,
            .namespace = pl_json_string_or(claim, "metadata.namespace", ""),
            .name = pl_json_string_or(claim, "metadata.name", ""),
            .node = pl_claim_selected_node(claim) ?: "",
            .blocker = blocker,
            .state = pl_claim_is_deleting(claim)  ? DELETING
                     : pl_claim_has_volume(claim) ? BOUND
                     : blocker                    ? BLOCKED
                                                  : WAITING,
        };
    }
    if (claims->pins)
        qsort(claims->pins, claims->pin_count, sizeof(*claims->pins), by_node);
    return 0;
}

static int mark_stuck(struct claims *claims)
{
    const char *asked = NULL;
    int gone = 0;

    for (size_t i = 0; i < claims->pin_count; i++) {
        struct pin *pin = &claims->pins[i];
        if (pin->state != WAITING)
            continue;
        if (!pl_text_equal(asked, pin->node))
            gone = node_is_gone(claims, asked = pin->node);
        if (gone < 0)
            return gone;
        pin->state = gone ? STUCK : WAITING;
    }
    return 0;
}

static size_t count_stuck(const struct claims *claims)
{
    size_t count = 0;

    for (size_t i = 0; i < claims->pin_count; i++)
        count += claims->pins[i].state == STUCK;
    return count;
}

/* ---- Repair ---- */

static int unpin(struct claims *claims, struct pin *pin)
{
    PL_AUTO(pl_freep) char *patch = NULL;
    PL_AUTO(pl_freep)
    char *path =
        pl_kube_path("/api/v1/namespaces/%s/persistentvolumeclaims/%s?fieldManager=plimsoll",
                     pin->namespace, pin->name);

    int r = pl_claim_unpin_patch(pin->claim, &patch);
    if (r < 0)
        return pl_fail(&claims->error, r, "%m");
    struct pl_kube_request request = { .method = "PATCH",
                                       .path = path,
                                       .body = patch,
                                       .content_type = PL_KUBE_MERGE_PATCH,
                                       .retries = 3 };
    r = pl_kube_do(claims->kube, &request, NULL, &claims->error);
    if (r == -EEXIST || r == -ENOENT)
        return pl_fail(&claims->error, r, "it changed during the grace period");
    if (r == 0)
        pin->state = REPAIRED;
    return r;
}

static void repair(struct claims *claims)
{
    struct timespec grace = { claims->grace_ns / PL_SECOND, claims->grace_ns % PL_SECOND };

    if (count_stuck(claims) == 0)
        return;
    pl_info("%zu stuck; waiting %s in case a node returns", count_stuck(claims),
            pl_duration_format(claims->grace_ns).text);
    (void)TEMP_FAILURE_RETRY(nanosleep(&grace, &grace));

    for (size_t i = 0; i < claims->pin_count; i++) {
        struct pin *pin = &claims->pins[i];
        if (pin->state != STUCK)
            continue;
        int gone = node_is_gone(claims, pin->node);
        if (gone == 0)
            pin->state = WAITING;
        else if (gone < 0 || unpin(claims, pin) < 0)
            pl_warn("left %s/%s alone: %s", pin->namespace, pin->name, claims->error.text);
    }
}

/* ---- Output ---- */

static int print_json(struct pl_json_builder *json)
{
    PL_AUTO(pl_json_freep) pl_json *value = NULL;
    PL_AUTO(pl_freep) char *text = NULL;

    if (pl_json_finish(json, &value) < 0 || !(text = pl_json_print_indented(value)))
        return -ENOMEM;
    puts(text);
    return 0;
}

static int print_portable(const struct claims *claims)
{
    struct pl_json_builder json = { 0 };

    pl_json_open_object(&json, NULL);
    pl_json_add_string(&json, "apiVersion", "v1");
    pl_json_add_string(&json, "kind", "List");
    pl_json_open_array(&json, "items");
    PL_JSON_FOREACH (claim, claims->items) {
        if (pl_claim_is_portable(claim))
            pl_claim_add_portable(&json, claim);
        else
            pl_warn("left out %s/%s, which belongs to a pod or is being deleted",
                    pl_json_string_or(claim, "metadata.namespace", ""),
                    pl_json_string_or(claim, "metadata.name", ""));
    }
    return print_json(&json);
}

static int print_pins_json(const struct claims *claims)
{
    struct pl_json_builder json = { 0 };

    pl_json_open_object(&json, NULL);
    pl_json_open_array(&json, "claims");
    for (size_t i = 0; i < claims->pin_count; i++) {
        const struct pin *pin = &claims->pins[i];
        pl_json_open_object(&json, NULL);
        pl_json_add_string(&json, "namespace", pin->namespace);
        pl_json_add_string(&json, "name", pin->name);
        pl_json_add_string(&json, "selectedNode", pin->node);
        pl_json_add_string(&json, "state", state_names[pin->state]);
        if (pin->state == BLOCKED) {
            pl_json_add_string(&json, "cause", pin->blocker->cause);
            pl_json_add_string(&json, "message", pin->blocker->message);
        }
        pl_json_close(&json);
    }
    return print_json(&json);
}

static int print_pins_table(const struct claims *claims)
{
    int namespace_width = (int)strlen("NAMESPACE"), name_width = (int)strlen("NAME");

    if (claims->pin_count == 0 && claims->all_namespaces)
        return pl_info("no claim is pinned to a node");
    if (claims->pin_count == 0)
        return pl_info("no claim in namespace %s is pinned to a node; -A looks in all",
                       claims->namespace);
    for (size_t i = 0; i < claims->pin_count; i++) {
        namespace_width = (int)pl_max(namespace_width, (int64_t)strlen(claims->pins[i].namespace));
        name_width = (int)pl_max(name_width, (int64_t)strlen(claims->pins[i].name));
    }
    printf("%-*s   %-*s   %-8s   %s\n", namespace_width, "NAMESPACE", name_width, "NAME", "STATE",
           "SELECTED NODE");
    for (size_t i = 0; i < claims->pin_count; i++) {
        const struct pin *pin = &claims->pins[i];
        PL_AUTO(pl_freep) char *node = pl_text_printable(pin->node);
        if (!node)
            return -ENOMEM;
        printf("%-*s   %-*s   %-8s   %s%s\n", namespace_width, pin->namespace, name_width,
               pin->name, state_names[pin->state], node, pin->state >= STUCK ? " (gone)" : "");
    }
    fflush(stdout);
    for (const struct pin *pin = claims->pins; pin < claims->pins + claims->pin_count; pin++)
        if (pin->state == BLOCKED)
            pl_info("%s is blocked: %s", pin->blocker->key, pin->blocker->message);
    if (count_stuck(claims) > 0 && !claims->repair)
        pl_info("%zu stuck; --repair unpins them", count_stuck(claims));
    return 0;
}

static int report_pins(struct claims *claims)
{
    find_blockers(claims);
    int r = collect_pins(claims) ?: mark_stuck(claims);
    if (r < 0)
        return r;
    if (claims->repair)
        repair(claims);
    return claims->output == OUTPUT_JSON ? print_pins_json(claims) : print_pins_table(claims);
}

static int claims_main(int argc, char **argv)
{
    PL_AUTO(claims_done) struct claims claims = { .grace_ns = DEFAULT_GRACE_NS };

    int status = parse_flags(&claims, argc, argv);
    if (status != PL_FLAGS_PARSED)
        return status;
    if (pl_kube_open(NULL, &claims.kube_choice, &claims.kube, &claims.error) < 0)
        return pl_usage_error("%s", claims.error.text);

    int r = list_claims(&claims);
    if (r == -EINVAL) /* the server read the selector or the namespace, and refused it */
        return pl_usage_error("%s", claims.error.text);
    r = r ?: claims.portable ? print_portable(&claims) : report_pins(&claims);
    if (r == 0 && fflush(stdout) != 0)
        r = pl_fail(&claims.error, -errno, "standard output: %m");
    if (r < 0)
        pl_error_errno(0, "%s", r == -ENOMEM ? "out of memory" : claims.error.text);
    return r < 0 || (claims.repair && count_stuck(&claims) > 0) ? EXIT_FAILURE : EXIT_SUCCESS;
}

PL_COMMAND("claims", claims_main, "List, repair or export claims that are pinned to a node");
