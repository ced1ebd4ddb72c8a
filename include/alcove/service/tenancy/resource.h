/*
 * What the administered resources share: reading, PUT and PATCH in one durable transaction with
 * their preconditions and their audit record, and deleting. Each kind brings its field table and
 * its SQL.
 */
#pragma once

#include "alcove/schema/page.h"
#include "alcove/service/core/caller.h"
#include "alcove/service/core/service.h"

#define RESOURCE_TAG_SIZE (ID_LENGTH + sizeof("\"\""))

struct resource_call {
    struct service *service;
    struct db *db; /* the service's; a hook that writes gets the transaction here */
    const struct caller *caller;
    const char *id;       /* NULL where there is only one */
    const json_t *params; /* all the ids in its path, for one that lies within others */

    /* Of a listing. */
    const json_t *query;
    const struct page *page;

    /* Of an edit or a deletion. */
    enum field_mode mode;
    json_t *input;
    const char *if_match, *if_none_match;
    const json_t *deleted; /* for `removed`: the conversations of a garbage_batch */
    json_t *problem;       /* an object, for the members that a refusal adds to its problem */
};

struct resource {
    const char *name; /* of its parameter in a path; also begins its audit actions and error code */
    const struct field *fields;
    /* What the audit calls it, where its id is not enough. The caller frees it. Optional. */
    char *(*target)(const struct resource_call *call);

    /* Gives 1 and a row with the stored `document` and the read-only fields, or 0. */
    int (*load)(const struct resource_call *call, json_t **row, struct error *err);
    /* Gives the rows of one page, with `id` and `cursor`. */
    json_t *(*list)(const struct resource_call *call, struct error *err);
    /* Adjusts what the caller is about to see. Optional. */
    void (*present)(const struct resource_call *call, json_t *shown);
    /* `row` is from load(), or NULL for a new one. */
    int (*save)(const struct resource_call *call, const json_t *row, const json_t *document,
                struct error *err);
    int (*remove)(const struct resource_call *call, const json_t *row, struct error *err);
    /* In place of `list` (workspace, cursor, count) and of `remove` (workspace, id). */
    const char *list_sql, *remove_sql;
    /* After a save or a removal was committed, for what lies outside the database. Optional. */
    int (*saved)(const struct resource_call *call, const json_t *row, struct error *err);
    int (*removed)(const struct resource_call *call, struct error *err);
};

/* These give the resource, or the rows of a page, as the caller may see them. */
json_t *resource_get(const struct resource *kind, const struct resource_call *call,
                     struct error *err);
json_t *resource_list(const struct resource *kind, const struct resource_call *call,
                      struct error *err);
/* Only a system administrator changes a field that is FIELD_ADMIN_ONLY. */
json_t *resource_edit(const struct resource *kind, struct resource_call call, bool *created,
                      struct error *err);
int resource_delete(const struct resource *kind, struct resource_call call, struct error *err);

/* The ETag of what a caller was shown. */
void resource_tag(const json_t *shown, char tag[RESOURCE_TAG_SIZE]);
