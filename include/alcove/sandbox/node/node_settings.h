/* What a configuration, and what the daemon, says about a service that speaks E2B's protocol. */
#pragma once

#include "alcove/store/crypto/vault.h"

#define REMOTE_TYPE "e2b"
#define REMOTE_TEMPLATE "base"

/* A configuration's `connection`. */
extern const struct field remote_connection_fields[];
/* Refuses a configuration that asks for what no service can do. `table` is its fields. */
int node_settings_check(const json_t *config, const struct field *table, struct error *err);

/* All of these must outlive the driver. */
struct remote_options {
    struct db *db;
    struct vault *vault;
    int data_dir;
    const char *trusted_pem;
    const json_t *gateway; /* the daemon's options of that name, for the company's proxy */
};
