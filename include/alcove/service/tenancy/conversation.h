/* Conversations, and who may reach them. */
#pragma once

#include "alcove/service/tenancy/resource.h"
#include "alcove/service/tenancy/run_permission.h"

/* What is null is NULL or 0. */
struct conversation {
    json_t *row;    /* which the rest points into */
    int64_t serial; /* tells it from a later one that was given the same id */
    const char *workspace, *id;
    const char *user;   /* its owner */
    const char *origin; /* see conversation_origin() */
    const char *created_at;
    bool shared, run_code, protected;
    bool untouched; /* made for nobody, and not used since */
    bool had_non_owner;
    int64_t times_unshared;
    struct reference agent, config;
    bool config_fixed; /* from its first sandbox on */
};

/* As the API shows it; and those of them that can be set. */
extern const struct field conversation_fields[], conversation_setting_fields[];

/* From a row with every column of `conversations`, of which it takes no reference. */
int conversation_bind(const json_t *row, struct conversation *conversation, struct error *err);
void conversation_free(struct conversation *conversation);
DEFINE_AUTO(struct conversation *, conversation_free);
#define AUTO_CONVERSATION AUTO(conversation_free)

/* Takes over such a row, after db_row() gave `found`. Gives that, or -1. */
int conversation_from_row(int found, json_t *row, struct conversation **conversation,
                          struct error *err);

/* Of a one-shot, with NULL, it is 0. */
static inline int64_t conversation_serial(const struct conversation *conversation)
{
    return conversation ? conversation->serial : 0;
}

enum conversation_access {
    CONVERSATION_SEE,    /* its fields alone; a back end need not have asked to enter it */
    CONVERSATION_READ,   /* it must exist; anyone's, if it is shared */
    CONVERSATION_USE,    /* the same, but it is made if it is new, and claimed if it has no owner */
    CONVERSATION_MANAGE, /* it must exist, and be the caller's own */
};

/* For CONVERSATION_USE, `db` is a transaction. */
struct conversation *conversation_enter(struct db *db, const struct caller *caller, const char *id,
                                        enum conversation_access access, struct error *err);
/* The same with a transaction of its own. */
struct conversation *conversation_open(struct service *service, const struct caller *caller,
                                       const char *id, enum conversation_access access,
                                       struct error *err);
/* Gives 1 and the conversation, whoever asks, or 0. */
int conversation_load(struct db *db, const char *workspace, const char *id,
                      struct conversation **conversation, struct error *err);
int conversation_load_serial(struct db *db, int64_t serial, struct conversation **conversation,
                             struct error *err);

int conversation_check_access(const struct caller *caller, const struct conversation *conversation,
                              enum conversation_access access, struct error *err);
/* Whether the key stands for one person, rather than for a back end or the company. */
bool conversation_is_personal(const struct caller *caller);
/* For an administrator: whether what is in it is somebody else's, whomever the call names. */
bool conversation_is_others(const struct caller *caller, const struct conversation *conversation);
/* The `origin` of a conversation that the caller makes or claims. */
const char *conversation_origin(const struct caller *caller);
/*
 * For a list in which a back end searches by labels that anybody can copy: the one person whose
 * conversations it may hold, which is "" for nobody. NULL for any other caller.
 */
const char *conversation_named_owner(const struct caller *caller);
/* After the caller has asked for it to be shared. If a back end did, it need not ask to enter. */
int conversation_note_shared(struct db *tx, const struct caller *caller,
                             const struct conversation *conversation, struct error *err);
/* Refuses a person's key if it was made for nobody, as it stands for no signed-in person. */
int conversation_check_person(const struct caller *caller, struct error *err);
/* For an id that has no row: refuses it if it was a conversation's that has been deleted. */
int conversation_check_not_deleted(struct db *db, const struct caller *caller, const char *id,
                                   struct error *err);
/*
 * Frees the id of a deleted conversation, if there is one. A person's key gets only its own, and
 * nobody an id that another person's key has taken.
 */
int conversation_reuse_id(struct db *tx, const struct caller *caller, const char *id,
                          struct error *err);
/* For a conversation that was deleted. Gives -1. */
int conversation_gone(struct error *err);

/* What run_permission_ask() needs to know of it. Points into it. */
struct run_permission_question conversation_question(const struct conversation *conversation);
/* Fails unless the caller may run code in it. With `any_channel`, for a call that runs none. */
int conversation_check_permission(const struct service *service, struct db *db,
                                  const struct caller *caller,
                                  const struct conversation *conversation, bool any_channel,
                                  struct run_permission *permission, struct error *err);

/* From now on it keeps the configuration that the permission chose. */
int conversation_fix_config(struct db *tx, const struct conversation *conversation,
                            const struct run_permission *permission, struct error *err);

/* Whether nobody but its owner can have a hand in it. A one-shot, with NULL, is private. */
bool conversation_is_private(const struct conversation *conversation);
/* Whether the caller is its owner or acts for them; if it has none, whether they name nobody. */
bool conversation_is_owner(const struct caller *caller, const struct conversation *conversation);
/* Any person but the owner. Note one before they put a file there; secret_inject_variables() does
 * it for code.
 */
bool conversation_is_non_owner(const struct caller *caller,
                               const struct conversation *conversation);
int conversation_note_non_owner(struct db *db, int64_t conversation, struct error *err);
/* Gives 1 if it or an open turn of it is protected now, else 0. */
int conversation_is_protected(struct db *db, int64_t conversation, struct error *err);
