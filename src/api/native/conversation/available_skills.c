/* The skills of a conversation or an agent. */
#include "alcove/service/catalog/skill_available.h"

#include "api/native/conversation/conversations.h"

static const struct field search_fields[] = {
    FIELD("search", STRING, "Only those whose name has this in it, as while a mention is typed.",
          .max = FIELD_ID_MAX),
    FIELD_END,
};

static int answer(struct request *request, struct error *err)
{
    const char *agent = request_param(request, "agent"), *name = request_param(request, "skill");
    struct skill_set_view view;

    if (skill_available_view(request->service, &request->caller, request->conversation, agent,
                             &view, err) < 0)
        return -1;
    if (name)
        return reply_json(request, 200, skill_available_read(request->db, &view, name, err));
    return reply_page(request,
                      skill_available_list(request->db, &view, doc_text(request->query, "search"),
                                           &request->page, err));
}

#define OF_AGENT NATIVE_W "/agents/{agent}/skills"
#define LIST .query = search_fields, .reply = skill_available_fields, .paged = true

const struct route available_skills_routes[] = {
    {"GET", NATIVE_C "/skills", "listConversationSkills", "List the skills that it can use",
     NATIVE_C_READ, LIST, .handler = answer},
    {"GET", NATIVE_C "/skills/{skill}", "readConversationSkill",
     "Look one of them up, and read its instructions", NATIVE_C_READ,
     .reply = skill_available_whole_fields, .handler = answer},
    {"GET", OF_AGENT, "listAgentSkills", "List the skills that an agent can use", .roles = ROLE_ANY,
     LIST, .handler = answer},
    {"GET", OF_AGENT "/{skill}", "readAgentSkill", "Look one of them up, and read its instructions",
     .roles = ROLE_ANY, .reply = skill_available_whole_fields, .handler = answer},
    {0},
};
