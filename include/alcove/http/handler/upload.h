/* A body of files, as it arrives: one as raw bytes, or any number in a form; plain or in gzip. */
#pragma once

#include "alcove/http/handler/request.h"

struct upload_target {
    void *context;
    /* Ends any file before. `name` is the form's, or NULL. */
    int (*open)(void *context, const char *name, struct error *err);
    int (*write)(void *context, const void *bytes, size_t length, struct error *err);
    void (*release)(void *context);
};

/* For the `begin` of a route with `any_coding`. The target is released whatever happens. */
int upload_begin(struct request *request, struct upload_target target, struct error *err);
/* For its `handler`: gives the target's context, unless the body was cut short or had no file. */
void *upload_finish(struct request *request, struct error *err);
