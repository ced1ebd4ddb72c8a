#include "guest/tcp_table.h"

#include <string.h>
#include <sys/socket.h>

#include "alcove/base/fs.h"

#define WORD_DIGITS 8

/*
 * A line is "0: ADDRESS:PORT ADDRESS:PORT STATE", five more fields, and the inode. An address is
 * one or four words, each in the host's byte order.
 */
static bool parse(const char *line, struct tcp_table_row *row)
{
    char address[40], port[5], remote_port[5], state[3], inode[21];

    if (sscanf(line, "%*s %32[0-9A-F]:%4s %*[0-9A-F]:%4s %2s %*s %*s %*s %*s %*s %20s", address,
               port, remote_port, state, inode) != 5)
        return false;
    for (size_t word = strlen(address) / WORD_DIGITS; word-- > 0;) {
        row->address[word] = (uint32_t)strtoul(address + word * WORD_DIGITS, NULL, 16);
        address[word * WORD_DIGITS] = '\0';
    }
    row->port = (uint16_t)strtoul(port, NULL, 16);
    row->remote_port = (uint16_t)strtoul(remote_port, NULL, 16);
    row->state = (unsigned)strtoul(state, NULL, 16);
    row->inode = strtoull(inode, NULL, 10);
    return true;
}

static void read_family(const char *path, int family,
                        bool (*visit)(const struct tcp_table_row *, void *), void *data)
{
    AUTO(fclose) FILE *table = fopen(path, "re");
    char line[256];

    while (table && fgets(line, sizeof(line), table)) {
        struct tcp_table_row row = {.family = family};

        if (parse(line, &row) && !visit(&row, data))
            return;
    }
}

void tcp_table_each(bool (*visit)(const struct tcp_table_row *, void *), void *data)
{
    read_family("/proc/net/tcp", AF_INET, visit, data);
    read_family("/proc/net/tcp6", AF_INET6, visit, data);
}
