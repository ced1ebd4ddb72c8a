/*
 * Terminals: a person's own shell on a PTY, as a run that outlives its connections. It has that
 * person's secrets, so nobody else sees it, even in a shared conversation.
 */
#pragma once

#include "alcove/service/interactive/ticket.h"
#include "alcove/service/runs/console.h"

#define TERMINAL_MAX_PER_PERSON 8 /* in one conversation */
#define TERMINAL_MAX_CONNECTIONS 8

extern const struct field terminal_request_fields[], terminal_ticket_fields[], terminal_fields[];

/* Starts a shell, or finds the one that `input` names. Gives terminal_ticket_fields. */
json_t *terminal_open(struct service *service, const struct caller *caller,
                      const char *conversation, const json_t *input, struct error *err);
/* The caller's own, oldest first. */
json_t *terminal_list(struct service *service, const struct caller *caller, int64_t conversation);
/* Hangs it up, and returns once the shell has ended. */
int terminal_close(struct service *service, const struct caller *caller, int64_t conversation,
                   const char *id, struct error *err);
/* All of one user, whatever key opened them. */
void terminal_close_users(struct service *service, const char *workspace, const char *user);

/* One connection. Its first output is what the shell has printed lately. */
struct terminal_client {
    struct service *service;
    struct ticket ticket;
    struct terminal *terminal;
    struct console_reader *reader;
};

#define AUTO_TERMINAL_CLIENT __attribute__((cleanup(terminal_disconnect)))

int terminal_connect(struct service *service, const char *token, struct terminal_client *client,
                     struct error *err);
void terminal_disconnect(struct terminal_client *client);

/* These don't wait. The first gives -1 at the end; the second takes all of the bytes or none. */
ssize_t terminal_read(struct terminal_client *client, void *bytes, size_t size);
size_t terminal_write(struct terminal_client *client, const void *bytes, size_t length);
/* A message such as {"type": "resize", "columns": 120, "rows": 30}. */
int terminal_apply_message(struct terminal_client *client, json_t *message, struct error *err);
/* After the end: the message that says how it came. */
json_t *terminal_end_message(struct terminal_client *client);
