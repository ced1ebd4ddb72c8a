/* Configurations: what a sandbox is made of, and its limits. */
#pragma once

#include "alcove/schema/field.h"
#include "alcove/service/core/service.h"
#include "alcove/service/tenancy/run_rules.h"

#define CONFIG_SYSTEM_DEFAULT RUN_RULES_SYSTEM_DEFAULT
#define CONFIG_OWNER(workspace, id) VAULT_OWNER("configs", workspace, id)

/*
 * Names a configuration or an agent. With the serial that it had then, the reference lapses when
 * it is deleted, even if another takes its id. A serial of 0 means whichever has the id now; it is
 * also the system default's.
 */
struct reference {
    const char *id;
    int64_t serial;
};

/* What can be set, but for the name. */
extern const struct field config_setting_fields[];
/* The first group of the form, which has the name too. */
extern const struct field_group config_location_group;

/* A field's `check` for a map of environment variables. */
int config_check_env(json_t **value, struct error *err);

/* A field's `check` for a whole document of those settings, to which it may add. */
int config_check_settings(json_t **document, struct error *err);
/* Takes over a document that has every setting. */
struct config *config_new(json_t *doc, struct error *err);
/* From any of the settings, as they are stored or sent. */
struct config *config_from_settings(const json_t *settings, struct error *err);
/* A copy in which one member is `value`, which it takes over. */
struct config *config_with(const struct config *config, const char *name, json_t *value,
                           struct error *err);
/* Both take NULL. */
struct config *config_ref(struct config *config);
void config_unref(struct config *config);
DEFINE_AUTO(struct config *, config_unref);
#define AUTO_CONFIG AUTO(config_unref)

/* NULL for none. */
static inline const char *config_id(const struct config *config)
{
    return config ? config->id : NULL;
}

/* What skills are built on: the template, and where it is. The caller frees it. */
char *config_base(const struct config *config);
/* Fails if that configuration exists, and can't keep secrets bound to hosts. */
int config_check_binding(const struct service *service, struct db *db, const char *workspace,
                         struct reference which, struct error *err);
/* Fails if the system default can't enforce this `system_default_network`, which may be NULL. */
int config_check_default_network(const struct service *service, const json_t *network,
                                 struct error *err);

/*
 * Gives 1 and the configuration, or 0 if there is none. `db` may be a transaction.
 */
int config_load(const struct service *service, struct db *db, const char *workspace,
                struct reference which, struct config **config, struct error *err);

/* Whether its workspace is persistent, with `on_idle: destroy`. */
bool config_frees_when_idle(const struct config *config);
/* The idle time after which `on_idle` is due. */
int64_t config_idle_ms(const struct config *config, bool desktop_used);

/* Of every tool in src/tool/, then NULL. */
extern const char *const config_tool_names[];

/* Fails if the configuration leaves that tool out. `tool` may be NULL. */
int config_check_tool(const struct config *config, const char *tool, struct error *err);
