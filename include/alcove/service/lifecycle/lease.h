/*
 * The use of a conversation's sandbox, which is woken or made for it and is not idle meanwhile.
 *
 * Whatever else a person does there counts as use in the same way. A request takes a lease for its
 * length. A connection that lasts, such as a terminal's, either keeps LEASE_FILES for as long as it
 * is open, or keeps LEASE_IDLE and calls slot_touch() on input. A desktop also calls
 * slot_note_desktop().
 */
#pragma once

#include "alcove/service/core/caller.h"
#include "alcove/service/runs/run.h"
#include "alcove/service/slots/slot.h"
#include "alcove/service/tenancy/conversation.h"

enum lease_kind {
    LEASE_IDLE, /* only keeps a reference, as a background run does */
    LEASE_FILES,
    LEASE_RUN
};

struct lease {
    struct sandbox_slot *slot;
    struct sandbox *sandbox;
    struct config *config;
    enum lease_kind kind;
};

#define AUTO_LEASE __attribute__((cleanup(lease_release)))

/* `config` is for a sandbox that has to be started. With the conversation 0 it is a throwaway. */
int lease_take(struct service *service, const char *workspace, int64_t conversation,
               struct config *config, enum lease_kind kind, struct lease *lease, struct error *err);
/* The same for a slot to which the caller has a reference. */
int lease_again(struct sandbox_slot *slot, struct config *config, enum lease_kind kind,
                struct lease *lease, struct error *err);
/*
 * For anything but a run. A conversation's files stay within reach while code is off, but it gets
 * its first sandbox only where it may run code.
 */
int lease_files(struct service *service, const struct caller *caller,
                const struct conversation *conversation, struct lease *lease, struct error *err);
void lease_change(struct lease *lease, enum lease_kind kind);
void lease_release(struct lease *lease);

/*
 * Until the lease is released, the sandbox of a background run that goes on is in use. If it was
 * paused for being idle, it is woken. For any other run, the lease stays empty.
 */
void lease_watch_run(struct run *run, struct lease *lease);
