/* The objects in a file's documents, as pl_yaml_parse_all() gives them. Lists are opened. */
#pragma once

#include "fit/cluster.h"

struct pl_fit_document {
    const pl_json *object;
    const char *kind;
    size_t number; /* of the document, from 1 */
    size_t item;   /* within a list, from 1; otherwise 0 */
};

typedef int pl_fit_visitor(const struct pl_fit_document *document, void *context,
                           struct pl_error *error);

/* Stops at the first failure, and puts the object's place in front of the error. */
int pl_fit_documents_visit(const pl_json *documents, pl_fit_visitor *visit, void *context,
                           struct pl_error *error);
int pl_fit_document_fail(const struct pl_fit_document *document, int code, struct pl_error *error);

/* Objects of other kinds are passed over. */
int pl_fit_documents_load(const pl_json *documents, struct pl_fit_cluster *cluster,
                          struct pl_error *error);
