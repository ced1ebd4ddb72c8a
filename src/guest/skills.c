#include "guest/skills.h"

#include <stdio.h>
#include <sys/mount.h>

#include "alcove/base/embed.h"
#include "alcove/base/fs.h"
#include "alcove/base/mem.h"

EMBED(python_finder, "src/guest/skill_paths/sitecustomize.py");
EMBED(node_finder, "src/guest/skill_paths/preload.cjs");
EMBED(bash_finder, "src/guest/skill_paths/startup.sh");

int skills_place_path_finders(int scripts, struct error *err)
{
    static const struct {
        const char *name, *source;
    } finders[] = {{"sitecustomize.py", python_finder},
                   {"preload.cjs", node_finder},
                   {"startup.sh", bash_finder}};
    AUTO_FD int folder = fs_make_dir(scripts, WIRE_SKILL_PATHS, 0755, err);

    for (size_t i = 0; folder >= 0 && i < COUNT_OF(finders); i++)
        if (fs_create(folder, finders[i].name, 0444, finders[i].source, strlen(finders[i].source),
                      err) < 0 &&
            err->errnum != EEXIST)
            return -1;
    return folder < 0 ? -1 : 0;
}

/* Code can't remove or rename what is mounted on, but it may have been there first. */
int skills_make_room(int workdir, struct error *err)
{
    AUTO(closedir) DIR *listing = fs_list(workdir, WIRE_SKILLS, &(struct error){0});
    char id[ID_SIZE], aside[32];

    if (listing && !fs_next(listing))
        return 0;
    id_new(id);
    snprintf(aside, sizeof(aside), WIRE_SKILLS "-own-%.6s", id);
    if (renameat2(workdir, WIRE_SKILLS, workdir, aside, RENAME_NOREPLACE) < 0 && errno != ENOENT)
        return error_errno(err, "move /workspace/" WIRE_SKILLS " aside");
    return 0;
}

int skills_attach(const struct files_call *call, struct error *err)
{
    int workdir = call->guest->workdir;
    AUTO_FD int place = -1;

    umount2("/workspace/" WIRE_SKILLS, MNT_DETACH | UMOUNT_NOFOLLOW); /* fails the first time */
    if (skills_place_path_finders(call->guest->scripts, err) < 0 ||
        skills_make_room(workdir, err) < 0 ||
        (place = fs_make_dir(workdir, WIRE_SKILLS, 0755, err)) < 0)
        return -1;
    if (move_mount(call->file, "", place, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) <
        0)
        return error_errno(err, "attach /workspace/" WIRE_SKILLS);
    guest_reply(call->channel, &(struct wire_reply){0}, NULL);
    return 0;
}
