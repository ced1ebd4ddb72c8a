/* The sandbox's TCP sockets, from /proc, since a service's kernel may lack tcp_diag. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct tcp_table_row {
    int family;
    uint32_t address[4];
    uint16_t port, remote_port;
    unsigned state; /* such as TCP_LISTEN */
    ino_t inode;
};

/* Each family's listeners come first. `visit` gives false to skip the rest of the family. */
void tcp_table_each(bool (*visit)(const struct tcp_table_row *, void *), void *data);
