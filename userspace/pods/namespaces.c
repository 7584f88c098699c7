#include "pods/namespaces.h"

#include <uthash.h>

#include "base/log.h"
#include "base/text.h"

struct namespace_state {
    struct pl_namespaces *owner;
    char *name;
    struct pl_labels labels;
    struct pl_budgets budgets;
    struct pl_watch *budget_watch;
    bool budgets_wanted;
    UT_hash_handle hh;
};

struct pl_namespaces {
    struct pl_kube *kube;
    struct pl_watch *watch;
    struct namespace_state *by_name;
    pl_namespace_changed *changed;
    void *context;
};

void pl_labels_complain(const struct pl_labels *labels, const char *kind, const char *name)
{
    if (labels->mode == PL_LABEL_MISTYPED)
        pl_warn("%s %s: " PL_MODE_LABEL " must be enforce or observe; taking it as observe", kind,
                name);
    if (labels->on_limit == PL_ON_LIMIT_MISTYPED)
        pl_warn("%s %s: " PL_ON_LIMIT_KEY " must be evict or refuse; taking it as refuse", kind,
                name);
    if (labels->blockers_mistyped)
        pl_warn("%s %s: " PL_BLOCKERS_LABEL " must be honor or ignore; taking it as honor", kind,
                name);
}

static void announce(void *context)
{
    struct namespace_state *namespace = context;
    namespace->owner->changed(namespace->name, namespace->owner->context);
}

static int budget_changed(const struct pl_object_key *key, const pl_json *object, void *context)
{
    (void)key;
    struct namespace_state *namespace = context;
    int r = pl_budgets_put(&namespace->budgets, object);
    announce(namespace);
    return r;
}

static void budget_removed(const struct pl_object_key *key, void *context)
{
    struct namespace_state *namespace = context;
    pl_budgets_remove(&namespace->budgets, key->uid);
    announce(namespace);
}

static int watch_budgets(struct namespace_state *namespace)
{
    PL_AUTO(pl_freep) char *path = pl_kube_path(PL_BUDGETS_PATH, namespace->name);
    struct pl_watch_spec spec = {
        .path = path,
        .changed = budget_changed,
        .removed = budget_removed,
        .synced = announce,
        .context = namespace,
    };
    return path ? pl_watch_new(namespace->owner->kube, &spec, &namespace->budget_watch) : -ENOMEM;
}

static void forget_budgets(struct namespace_state *namespace)
{
    pl_watch_freep(&namespace->budget_watch);
    namespace->budget_watch = NULL;
    pl_budgets_done(&namespace->budgets);
}

static void namespace_free(struct namespace_state *namespace)
{
    forget_budgets(namespace);
    free(namespace->name);
    free(namespace);
}
PL_DEFINE_CLEANUP(struct namespace_state *, namespace_free)

static struct namespace_state *find(struct pl_namespaces *namespaces, const char *name)
{
    struct namespace_state *namespace;
    HASH_FIND_STR(namespaces->by_name, name, namespace);
    return namespace;
}

static struct namespace_state *add(struct pl_namespaces *namespaces, const char *name)
{
    PL_AUTO(namespace_freep) struct namespace_state *namespace = calloc(1, sizeof(*namespace));
    if (!namespace || pl_text_assign(&namespace->name, name) < 0)
        return NULL;
    namespace->owner = namespaces;
    HASH_ADD_STR(namespaces->by_name, name, namespace);
    return namespace->hh.tbl ? PL_MOVE(namespace) : NULL;
}

static int namespace_changed(const struct pl_object_key *key, const pl_json *object, void *context)
{
    struct namespace_state *namespace = find(context, key->name) ?: add(context, key->name);
    if (!namespace)
        return -ENOMEM;
    namespace->labels = pl_labels_of(object);
    pl_labels_complain(&namespace->labels, "namespace", key->name);
    announce(namespace);
    return 0;
}

static void namespace_removed(const struct pl_object_key *key, void *context)
{
    struct pl_namespaces *namespaces = context;
    struct namespace_state *namespace = find(namespaces, key->name);
    if (!namespace)
        return;
    HASH_DEL(namespaces->by_name, namespace);
    namespace_free(namespace);
    namespaces->changed(key->name, namespaces->context);
}

int pl_namespaces_new(struct pl_kube *kube, pl_namespace_changed *changed, void *context,
                      struct pl_namespaces **ret)
{
    PL_AUTO(pl_namespaces_freep) struct pl_namespaces *namespaces = calloc(1, sizeof(*namespaces));
    if (!namespaces)
        return -ENOMEM;
    *namespaces = (struct pl_namespaces){ .kube = kube, .changed = changed, .context = context };

    /* All of them, not only the labelled: "not labelled" must differ from "not heard of yet". */
    struct pl_watch_spec spec = {
        .path = "/api/v1/namespaces",
        .metadata_only = true,
        .changed = namespace_changed,
        .removed = namespace_removed,
        .context = namespaces,
    };
    int r = pl_watch_new(kube, &spec, &namespaces->watch);
    if (r < 0)
        return r;
    *ret = PL_MOVE(namespaces);
    return 0;
}

void pl_namespaces_free(struct pl_namespaces *namespaces)
{
    if (!namespaces)
        return;
    struct namespace_state *namespace, *next;
    HASH_ITER (hh, namespaces->by_name, namespace, next) {
        HASH_DEL(namespaces->by_name, namespace);
        namespace_free(namespace);
    }
    pl_watch_freep(&namespaces->watch);
    free(namespaces);
}

const struct pl_watch *pl_namespaces_watch(const struct pl_namespaces *namespaces)
{
    return namespaces->watch;
}

void pl_namespaces_expect(struct pl_namespaces *namespaces, const char *name)
{
    if (!find(namespaces, name))
        pl_watch_hurry(namespaces->watch);
}

const struct pl_labels *pl_namespaces_labels(struct pl_namespaces *namespaces, const char *name)
{
    struct namespace_state *namespace = find(namespaces, name);
    return namespace ? &namespace->labels : NULL;
}

const struct pl_budgets *pl_namespaces_budgets(struct pl_namespaces *namespaces, const char *name)
{
    struct namespace_state *namespace = find(namespaces, name);
    if (!namespace || (!namespace->budget_watch && watch_budgets(namespace) < 0))
        return NULL;
    namespace->budgets_wanted = true;
    return pl_watch_has_synced(namespace->budget_watch) ? &namespace->budgets : NULL;
}

void pl_namespaces_sweep(struct pl_namespaces *namespaces)
{
    for (struct namespace_state *each = namespaces->by_name; each; each = each->hh.next) {
        if (!each->budgets_wanted)
            forget_budgets(each);
        each->budgets_wanted = false;
    }
}
