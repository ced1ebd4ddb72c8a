/* The local driver's layers, which the launcher keeps. These are operations of driver_ops. */
#pragma once

#include "sandbox/local/local_sandbox.h"

int layers_save(struct sandbox *sandbox, const char *skill, struct sandbox_layer *layer,
                struct error *err);
int layers_show_skills(struct sandbox *sandbox, const json_t *skills, struct error *err);
json_t *layers_list_old(struct driver *driver, struct error *err);
bool layers_has(struct driver *driver, const char *layer);
int layers_delete(struct driver *driver, const char *layer, struct error *err);
