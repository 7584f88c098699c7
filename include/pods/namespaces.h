/* The labels of every namespace, and the budgets of those that are asked about. */
#pragma once

#include "enforce/policy.h"
#include "kube/watch.h"

struct pl_namespaces;

/* `changed` runs when anything that is known of the named namespace has. */
typedef void pl_namespace_changed(const char *name, void *context);

int pl_namespaces_new(struct pl_kube *kube, pl_namespace_changed *changed, void *context,
                      struct pl_namespaces **ret);
void pl_namespaces_free(struct pl_namespaces *namespaces);
PL_DEFINE_CLEANUP(struct pl_namespaces *, pl_namespaces_free)

const struct pl_watch *pl_namespaces_watch(const struct pl_namespaces *namespaces);

/* The namespace is known to exist. If it has not been heard of, the next retry comes at once. */
void pl_namespaces_expect(struct pl_namespaces *namespaces, const char *name);
/* NULL until known. */
const struct pl_labels *pl_namespaces_labels(struct pl_namespaces *namespaces, const char *name);
/* The same. Budgets change often, so a namespace's are watched only while someone asks for them. */
const struct pl_budgets *pl_namespaces_budgets(struct pl_namespaces *namespaces, const char *name);
/* Ends the watches that nobody has asked about since the last call. */
void pl_namespaces_sweep(struct pl_namespaces *namespaces);

/* Says so in the log if a Node's or a Namespace's labels are mistyped. */
void pl_labels_complain(const struct pl_labels *labels, const char *kind, const char *name);
