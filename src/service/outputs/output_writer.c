#include "alcove/service/outputs/output_writer.h"

#include <ctype.h>
#include <string.h>

#include "alcove/base/folder_alias.h"
#include "alcove/base/text.h"
#include "alcove/service/outputs/artifact.h"

#define MAX_WORDS 20000

static bool is_in_word(char byte)
{
    return (unsigned char)byte >= 0x80 || isalnum((unsigned char)byte) ||
           (byte && strchr("._-", byte));
}

/* Moves *at to the next word, and gives its length; 0 at the end. */
static size_t next_word(const char **at)
{
    size_t length = 0;

    while (**at && !is_in_word(**at))
        ++*at;
    while (is_in_word((*at)[length]))
        length++;
    return length;
}

static void add_words(json_t *words, json_t *doc)
{
    const char *at = json_string_value(doc);

    for (size_t length; at && json_object_size(words) < MAX_WORDS && (length = next_word(&at));
         at += length)
        json_object_setn_nocheck(words, at, length, json_true());
    DOC_EACH (member, doc)
        add_words(words, member);
    DOC_EACH_MEMBER (name, member, doc)
        add_words(words, member);
}

bool output_writer_mentions(struct output_writer *writer, const char *text)
{
    bool any = false;

    if (!writer->words) {
        writer->words = json_object();
        add_words(writer->words, writer->run->body);
    }
    for (size_t length; (length = next_word(&text)); text += length) {
        if (!json_object_getn(writer->words, text, length))
            return false;
        any = true;
    }
    return any;
}

bool output_writer_is_foreground(const struct output_writer *writer)
{
    return !writer->run->in_background;
}

/* The file's name counts most. Else a server in the background would keep others' files waiting. */
static int likelihood(struct output_writer *writer, const char *path)
{
    return 4 * output_writer_mentions(writer, text_last_part(path)) +
           2 * output_writer_is_foreground(writer) +
           output_writer_mentions(writer,
                                  folder_alias_in_data(path) ? FOLDER_ALIAS_DATA : ARTIFACT_FOLDER);
}

static bool saw_change(const struct output_writer *writer, const struct sandbox_entry *entry)
{
    return !sandbox_listing_has(&writer->before, entry);
}

static void note_contest(struct output_writer *writer, const char *path)
{
    if (!writer->contested)
        writer->contested = json_object();
    json_object_set_nocheck(writer->contested, path, json_true());
}

struct output_writer_guess output_writer_guess(struct output_writer *all,
                                               const struct output_writer *ending,
                                               const struct sandbox_entry *entry)
{
    struct output_writer_guess guess = {0};
    bool ending_is_tied = false;

    for (struct output_writer *at = all; at; at = at->next) {
        int lead;

        if (!saw_change(at, entry))
            continue;
        lead =
            guess.writer ? likelihood(at, entry->name) - likelihood(guess.writer, entry->name) : 1;
        if (lead > 0) {
            guess = (struct output_writer_guess){at, false};
            ending_is_tied = false;
        } else if (lead == 0) {
            guess.is_tied = true;
            ending_is_tied |= at == ending || guess.writer == ending;
            if (output_writer_is_foreground(at) ? guess.writer == ending : at == ending)
                guess.writer = at;
        }
    }
    if (ending_is_tied && guess.writer != ending)
        note_contest(guess.writer, entry->name);
    if (guess.writer && json_object_get(guess.writer->contested, entry->name))
        guess.is_tied = true;
    return guess;
}

void output_writer_release(struct output_writer *writer)
{
    sandbox_listing_release(&writer->before);
    json_decref(writer->words);
    json_decref(writer->contested);
    *writer = (struct output_writer){0};
}
