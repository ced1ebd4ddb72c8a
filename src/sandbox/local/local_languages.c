#include "sandbox/local/local_languages.h"

#include "alcove/base/log.h"
#include "alcove/base/text.h"
#include "sandbox/local/local_sandbox.h"

static bool recall(struct local_languages *known, const char *image, unsigned *found)
{
    LOCK(&known->lock);

    for (size_t i = 0; i < LOCAL_LANGUAGES_KEPT; i++)
        if (text_equal(known->images[i].image, image)) {
            *found = known->images[i].found;
            return true;
        }
    return false;
}

static void remember(struct local_languages *known, const char *image, unsigned found)
{
    LOCK(&known->lock);

    TEXT_COPY(known->images[known->next].image, image);
    known->images[known->next].found = found;
    known->next = (known->next + 1) % LOCAL_LANGUAGES_KEPT;
}

unsigned local_languages_of(struct local *local, const char *image)
{
    struct wire_launcher_request request = {.op = WIRE_FIND_LANGUAGES};
    struct wire_reply reply;
    struct error err;
    unsigned found;

    if (recall(&local->languages, image, &found))
        return found;
    TEXT_COPY(request.image, image);
    if (local_sandbox_call_launcher(local, &request, &reply, &err) < 0) {
        log_warn("look for a template's interpreters: %s", err.detail);
        return SANDBOX_ALL_LANGUAGES;
    }
    remember(&local->languages, image, reply.languages);
    return reply.languages;
}
