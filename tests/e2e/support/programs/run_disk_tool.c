/* run-disk-tool LIMIT_MS PROGRAM [ARGUMENT...] <DISK: the daemon's own limit is too long to wait
 * for. */
#include <stdio.h>
#include <stdlib.h>

#include "root/disk/disk_tool.h"

int main(int argc, char **argv)
{
    struct error err;
    int status;

    if (argc < 3)
        return 2;
    status = disk_tool_run(0, (const char *const *)argv + 2, strtol(argv[1], NULL, 10), &err);
    if (status < 0)
        printf("%s: %s\n", err.code, err.detail);
    else
        printf("status %d\n", status);
    return 0;
}
