/* Giving a run a terminal, and a user other than root. */
#pragma once

#include "guest/guest.h"

/* In init: puts a new terminal in place of the standard three of `fds`, and gives its master. */
int login_open_terminal(const struct wire_process_request *request, struct msg_fds *fds,
                        struct error *err);
/* In the run, once it is confined. Also sets HOME, USER, LOGNAME and SHELL where they are unset. */
int login_become(const char *user, bool has_terminal, struct error *err);
