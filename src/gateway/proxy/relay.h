/* Moves bytes between a connection's two ends, through its protocol filter while it has one. */
#pragma once

#include "gateway/inspect/protocol_filter.h"
#include "gateway/loop/stream.h"

#define RELAY_CHUNK (256 * 1024)

/* Shared by all connections, and empty between calls, so that an idle connection holds nothing. */
struct relay_buffer {
    int pipe[2];
    char bytes[RELAY_CHUNK];
};

struct relay {
    struct stream client;
    struct stream server;
    struct protocol_filter *filter;
};

struct relay_buffer *relay_buffer_new(struct error *err);
void relay_buffer_free(struct relay_buffer *buffer);

/*
 * Each does one bounded step, and gives 1 if another may get further, or 0. Before the server has
 * a socket, what is for it gathers in its `unsent`.
 */
int relay_upload(struct relay *relay, struct relay_buffer *buffer, struct error *err);
int relay_download(struct relay *relay, struct relay_buffer *buffer);
/* Nothing more can pass in either direction. */
bool relay_is_over(const struct relay *relay);
