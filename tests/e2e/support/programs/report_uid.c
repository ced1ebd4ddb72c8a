/* For LD_PRELOAD: says which user calls each of these functions of a library. */
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#define REPORT(name, parameters, arguments)                            \
    int name parameters;                                               \
    int name parameters                                                \
    {                                                                  \
        dprintf(STDERR_FILENO, #name " called by %u\n", geteuid());    \
        return ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))arguments; \
    }

REPORT(epoll_create1, (int flags), (flags))
REPORT(gnutls_x509_privkey_init, (void *key), (key))
REPORT(json_dumpf, (const void *json, FILE *to, size_t flags), (json, to, flags))
