/* /workspace/skills, where init attaches the folder that the keeper has made. */
#pragma once

#include "guest/files.h"

/* Takes the place of the last one. Programs that have files of that open keep them. */
int skills_attach(const struct files_call *call, struct error *err);
/* Makes those files of WIRE_SKILL_PATHS that the folder of scripts lacks. */
int skills_place_path_finders(int scripts, struct error *err);
/* Moves aside what the conversation has under the name of their folder. */
int skills_make_room(int workdir, struct error *err);
