/* Nothing can be mounted here, so the sandbox has copies of its skills, and a note of each. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "guest/node_agent/node_agent.h"
#include "guest/skills.h"

static struct wire_skill skill_at(const struct node_agent_call *call, size_t index)
{
    struct wire_skill skill;

    memcpy(&skill, call->body + index * sizeof(skill), sizeof(skill));
    skill.layer[sizeof(skill.layer) - 1] = skill.name[sizeof(skill.name) - 1] = '\0';
    return skill;
}

static size_t count_skills(const struct node_agent_call *call)
{
    return call->length / sizeof(struct wire_skill);
}

static bool is_current(const struct node_agent_call *call, int notes, const char *name)
{
    char layer[ID_SIZE] = "";

    if (readlinkat(notes, name, layer, ID_LENGTH) < 0)
        return false;
    for (size_t i = 0; i < count_skills(call); i++) {
        struct wire_skill skill = skill_at(call, i);

        if (text_equal(skill.name, name))
            return text_equal(skill.layer, layer);
    }
    return false;
}

static int remove_others(const struct node_agent_call *call, int notes, int folder,
                         struct error *err)
{
    AUTO(closedir) DIR *listing = fs_list(folder, ".", err);

    for (const struct dirent *entry; listing && (entry = fs_next(listing));)
        if (!is_current(call, notes, entry->d_name) &&
            fs_remove_tree(folder, entry->d_name, err) < 0)
            return -1;
    return listing ? 0 : -1;
}

int skill_copies_keep(const struct node_agent_call *call, struct error *err)
{
    AUTO_FREE char *missing = mem_zero(count_skills(call) + 1, 1);
    struct guest *guest = &call->agent->guest;
    AUTO_FD int notes = -1, folder = -1;

    if ((!guest->skills_are_copies && skills_make_room(guest->workdir, err) < 0) ||
        (notes = fs_make_path(NODE_AGENT_SKILL_NOTES, 0755, err)) < 0)
        return -1;
    guest->skills_are_copies = true;
    if ((folder = fs_make_dir(guest->workdir, WIRE_SKILLS, 0755, err)) < 0 ||
        remove_others(call, notes, folder, err) < 0)
        return -1;
    for (size_t i = 0; i < count_skills(call); i++) {
        struct wire_skill skill = skill_at(call, i);

        missing[i] = (char)(mkdirat(folder, skill.name, 0755) == 0);
        if (!missing[i] && errno != EEXIST)
            return error_errno(err, "make the folder of the skill %s", skill.name);
        if (missing[i])
            unlinkat(notes, skill.name, 0);
    }
    return node_agent_done(call, missing, count_skills(call));
}

int skill_copies_note(const struct node_agent_call *call, struct error *err)
{
    AUTO_FD int notes = fs_open_dir(AT_FDCWD, NODE_AGENT_SKILL_NOTES, err);

    for (size_t i = 0; notes >= 0 && i < count_skills(call); i++) {
        struct wire_skill skill = skill_at(call, i);

        if (symlinkat(skill.layer, notes, skill.name) < 0)
            return error_errno(err, "note the skill %s", skill.name);
    }
    return notes < 0 ? -1 : node_agent_done(call, NULL, 0);
}
