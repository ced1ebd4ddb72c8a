/* The handlers that serve any `.resource` of service/tenancy/resource.h. */
#pragma once

#include "alcove/service/tenancy/resource.h"
#include "api/native/native.h"

/* If-Match and If-None-Match, for a route's `headers`. */
extern const struct field resources_headers[];

struct resource_call resources_call(struct request *request, const char *id);
/* For an upload: gives 1 with `If-None-Match: *`, 0 without the header, and -1 otherwise. */
int resources_must_be_new(const struct request *request, struct error *err);
/* Answers with a resource and its ETag, and takes it over. Gives -1 for NULL. */
int resources_reply(struct request *request, int status, json_t *shown);

int resources_list(struct request *request, struct error *err);
int resources_get(struct request *request, struct error *err);
/* PUT or PATCH, by the route's method. */
int resources_edit(struct request *request, struct error *err);
int resources_delete(struct request *request, struct error *err);
/* Adds an object's members to the problem, and gives -1. */
int resources_fail(struct request *request, json_t *problem);

/* The rest of a route that one of those serves. */
#define RESOURCES_LIST(kind, table) \
    .resource = &(kind), .reply = (table), .paged = true, .handler = resources_list
#define RESOURCES_GET(kind, table) .resource = &(kind), .reply = (table), .handler = resources_get
#define RESOURCES_EDIT(kind, table)                                                       \
    .resource = &(kind), .body = (table), .reply = (table), .headers = resources_headers, \
    .handler = resources_edit
#define RESOURCES_DELETE(kind)                                            \
    .resource = &(kind), .statuses = {204}, .headers = resources_headers, \
    .handler = resources_delete
