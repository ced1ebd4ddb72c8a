/*
 * What the commands do without root. root/command/ calls these, each after giving root up, and
 * nothing in src/cli/ is ever called before.
 */
#pragma once

#include "alcove/base/msg.h"
#include "alcove/net/listen.h"
#include "alcove/root/launcher/launcher.h"
#include "alcove/schema/doc.h"
#include "alcove/service/tenancy/key.h"

/* The code of an error in how a command was called, which makes the exit status 2. */
#define CLI_USAGE "usage"

/* What root has opened for the daemon. All of it stays the caller's, but for the three noted. */
struct cli_serve_params {
    json_t *options;
    struct launcher launcher;
    int data_dir, key_dir;
    int workspace_dir, listener, backup_listener; /* each is set to -1 when it is taken over */
    int signals;         /* a signalfd: SIGHUP reloads the certificate, the others stop it */
    int notify_socket;   /* to the service manager, as for sd_notify(3); or -1 */
    int64_t watchdog_ms; /* how often its watchdog is to hear from us; 0 if it has none */
    char address[LISTEN_ADDRESS_SIZE]; /* the listener's */
    char *key_path;
    char *ca_pem;             /* NULL without gateway.ca_file */
    char first_key[KEY_SIZE]; /* wiped once it is used; empty if admin.key was deleted */
};

int cli_serve(struct cli_serve_params *params, struct error *err);

struct cli_doctor_params {
    const json_t *options;
    const struct launcher *launcher; /* NULL if no sandbox can be tried */
    bool has_template;
    bool try_store;
    const char *ca_pem;
};

/* Takes cli_doctor_params, and prints lines of the report. */
int cli_doctor(const void *params, struct error *err);

/* Takes the files of wire_tls_fds. */
int cli_check_certificate(const struct msg_fds *files, struct error *err);

/* These two work on the database in the current directory. */
int cli_admin_key(struct error *err);
int cli_forget_secrets(struct error *err);

/* Whole commands, which need no root at all. Each gets its own name as argv[0]. */
int cli_openapi(int argc, char **argv, struct error *err);
int cli_config_schema(int argc, char **argv, struct error *err);
