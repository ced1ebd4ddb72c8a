/* What a run executes, and confining it first. */
#pragma once

#include "guest/guest.h"

/* The exit status of a run that could not be confined, beside a shell's 126 and 127. */
#define PROGRAM_NOT_STARTED 125

struct program {
    struct buf bytes; /* the rest points into it */
    const char *cwd;
    const char *script_name;
    const char *script;
    size_t script_length;
    char **argv;
    char **environment;
};

#define AUTO_PROGRAM __attribute__((cleanup(program_release)))

/* Reads a wire_program, and checks that its working folder exists. */
int program_read(int file, struct program *program, struct error *err);
void program_release(struct program *program);

/*
 * Makes a spare of a new child of init, which is already in its group: it confines itself, waits on
 * `socket` for a wire_process_request with wire_start_fds, and executes that.
 */
_Noreturn void program_await(const struct guest *guest, int socket);
/* Executes it with wire_start_fds, and with no confinement but what the process has. */
_Noreturn void program_execute(const struct program *program,
                               const struct wire_process_request *request,
                               const struct msg_fds *fds);
