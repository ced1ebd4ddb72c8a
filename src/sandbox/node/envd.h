/* The calls to E2B's daemon in a sandbox, needed only to start and reach the node agent. */
#pragma once

#include "sandbox/node/control_api.h"

#define ENVD_ERRORS_MAX 512

struct envd {
    struct node *node;
    struct control_api_access access;
    int cancel;
};

/* Reads the stream of a command's events. */
struct envd_listener {
    void (*started)(void *data, int pid);
    bool (*output)(void *data, const char *bytes, size_t length); /* false to stop */
    void *data;

    struct buf frames;
    struct buf errors; /* its standard error, or the stream's error */
    bool ended;        /* the command is, or can't be followed again */
};

void envd_listener_release(struct envd_listener *listener);
/* The node_take_fn of a listener. False when nothing more is to be read. */
bool envd_take(void *data, const char *bytes, size_t length);

/* Gives 1, or 0 and the cause in `err` if the service answered with a refusal. */
int envd_upload(const struct envd *envd, const char *path, const void *bytes, size_t length,
                struct error *err);

/*
 * These two fail with SANDBOX_GONE when trying again would not help. The first starts the shell
 * line, or with a pid joins it, and always fails in the end.
 */
int envd_listen(const struct envd *envd, const char *line, int pid, struct envd_listener *listener,
                struct error *err);
int envd_send(const struct envd *envd, int pid, const void *bytes, size_t length,
              struct error *err);
