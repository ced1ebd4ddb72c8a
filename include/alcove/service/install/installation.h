/* Skills on configurations: installing, enabling, stopping and uninstalling them. */
#pragma once

#include "alcove/service/install/install_job.h"
#include "alcove/service/tenancy/resource.h"

extern const struct field installation_fields[], installation_many_fields[];
/*
 * An id is the configuration's, "/", and the skill's name. A PUT starts a job, in place of any that
 * is going on. The listing takes `config` or `skill`.
 */
extern const struct resource installation_resource;

/* The caller frees it. */
char *installation_id(const char *config, const char *skill);

/* `call->id` is the skill's name, and the input is of installation_many_fields. Gives a list. */
json_t *installation_put_many(const struct resource_call *call, struct error *err);
int installation_stop(const struct resource_call *call, struct error *err);
/*
 * Gives the job that is going on; or else its `log`, unless that is NULL. Fails if there is no such
 * installation.
 */
int installation_watch(const struct resource_call *call, struct install_job **job, json_t **log,
                       struct error *err);

/* After a configuration was saved: builds again what was begun on another config_base(). */
int installation_redo(const struct resource_call *call, int64_t config, const char *template,
                      struct error *err);
