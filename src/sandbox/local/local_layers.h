/* The local driver's layers, which the launcher keeps. These are operations of driver_ops. */
#pragma once

#include "sandbox/local/local_sandbox.h"

int local_layers_save(struct sandbox *sandbox, const char *skill, struct sandbox_layer *layer,
                      struct error *err);
int local_layers_show_skills(struct sandbox *sandbox, const json_t *skills, struct error *err);
json_t *local_layers_list_old(struct driver *driver, struct error *err);
bool local_layers_has(struct driver *driver, const char *layer);
int local_layers_delete(struct driver *driver, const char *layer, struct error *err);
