/*
 * Layers on a node. Each is a snapshot of the sandbox in which it was built. System packages are
 * had by beginning from theirs. A skill's folder is copied out of a sandbox that begins from its
 * own. So that this is done once and not for each conversation, a new sandbox with its skills in
 * place is kept as a snapshot too: a "start".
 */
#pragma once

#include "sandbox/remote/remote_sandbox.h"

/* The id by which the driver knows a template on a node. */
void remote_layers_name_image(const struct node *node, const struct config *config,
                              char image[ID_SIZE]);
/* Gives 1 and its row, if the requested packages are on that node for that template. */
int remote_layers_find_packages(struct node *node, const struct sandbox_params *params,
                                json_t **row, struct error *err);
/* A new sandbox with the requested packages, and perhaps its skills. */
struct remote_sandbox *remote_layers_create(struct node *node, const struct sandbox_params *params,
                                            json_t *rules, struct error *err);

int remote_layers_save(struct sandbox *sandbox, const char *skill, struct sandbox_layer *layer,
                       struct error *err);
int remote_layers_show_skills(struct sandbox *sandbox, const json_t *skills, struct error *err);
