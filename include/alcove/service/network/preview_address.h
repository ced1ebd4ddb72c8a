/*
 * Previews: each port of each conversation has the host name PORT-LABEL.DOMAIN, and whoever knows
 * that may connect. The label is the conversation and the port, encrypted with a key outside the
 * database. So nothing is stored, and one address tells nothing about another.
 */
#pragma once

#include "alcove/base/id.h"
#include "alcove/schema/field.h"
#include "alcove/service/runs/run.h"

struct preview_name {
    uint16_t port;
    char label[ID_SIZE];
};

extern const struct field preview_address_fields[];

/* DOMAIN, with the port at which people reach the daemon if that must be given. Caller frees it. */
char *preview_address_authority(const struct service *service);

/* A list of preview_address_fields, empty while they would be refused. It wakes no sandbox. */
json_t *preview_address_list(struct service *service, int64_t conversation, struct error *err);

/* Sets a run's `ports` to what listens now. */
void preview_address_note_ports(struct run *run);

/*
 * Of a run's `ports`, those that the model has not been told since the sandbox started, which now
 * count as told. The same run gets the same ones again.
 */
json_t *preview_address_take_untold(const struct run *run, const json_t *ports);

/* Whether a Host header has the form of a preview's. */
bool preview_address_parse(const struct service *service, const char *authority,
                           struct preview_name *name);

/* Fails if the name is forged or withdrawn. */
int preview_address_resolve(struct service *service, const struct preview_name *name,
                            int64_t *conversation, int64_t *generation, struct error *err);
/* Gives the generation of its addresses if its previews are open, or -1. */
int64_t preview_address_admit(struct service *service, int64_t conversation, struct error *err);
/* Both give -1. */
int preview_address_refuse_protected(struct error *err);
int preview_address_not_found(struct error *err);
