/* What an installer model is told. */
#pragma once

#include "service/install/build.h"

#define INSTALLER_PROMPT_RUN "run_command"
#define INSTALLER_PROMPT_GIVE_UP "give_up"
#define INSTALLER_PROMPT_COMMAND_S 300 /* unless the model asks for another time */

json_t *installer_prompt_tools(void);
/* The opening messages. `failure` is why the skill failed without a model, or NULL. */
json_t *installer_prompt_messages(const struct build *build, const char *failure, int64_t steps,
                                  struct error *err);
/* A command's end and output, from the run as the API shows it. The caller frees it. */
char *installer_prompt_report(const json_t *run);
