/* find, whose arguments are a small language of their own. */
#include <string.h>

#include "alcove/base/text.h"
#include "risk/commands/risk_command.h"

/* Words that leave no file out, and those that take a value and leave none out. */
static const char neutral[] = "-depth -xdev -mount -print -print0 -ls -noleaf -true -a -and "
                              "-ignore_readdir_race -delete";
static const char neutral_pairs[] = "-mindepth -printf";

struct search {
    struct risk_command *command;
    struct risk_words roots;
    bool filtered;
    bool shallow;
};

/* What is found beneath a root, given the tests so far. */
static const char *found(const struct search *s, const char *root)
{
    const char *what = s->shallow ? "*" : EVERY_FILE;

    return risk_scan_join(s->command->scan, root, "/", s->filtered ? ANY_NAME : what);
}

/* Runs an -exec whose command starts at `first`, and gives the index of its last word. */
static size_t execute(struct search *s, size_t first)
{
    struct risk_command *c = s->command;
    struct risk_words words = risk_scan_rest(c->args, first);
    size_t count = 0;

    while (count < words.count && !risk_scan_listed("; +", words.items[count]))
        count++;
    words.count = count;
    for (size_t i = 0; i < s->roots.count && risk_scan_spend(c->scan, count); i++)
        risk_wrapper_fill(c->scan, words, "{}", found(s, s->roots.items[i]));
    /* It is a test too. */
    s->filtered = true;
    return first + count;
}

static void read_expression(struct search *s, size_t i)
{
    struct risk_command *c = s->command;

    for (; i < c->args.count && risk_scan_spend(c->scan, s->roots.count); i++) {
        const char *word = c->args.items[i];
        const char *value = i + 1 < c->args.count ? c->args.items[i + 1] : "";

        if (text_equal(word, "-delete")) {
            for (size_t r = 0; r < s->roots.count; r++)
                risk_path_delete(c->scan, found(s, s->roots.items[r]), false);
        } else if (risk_scan_listed("-exec -execdir -ok -okdir", word)) {
            i = execute(s, i + 1);
        } else if (risk_scan_listed("-fprint -fprint0 -fprintf -fls", word)) {
            risk_path_write(c->scan, value);
        } else if (text_equal(word, "-maxdepth")) {
            s->shallow = true;
            i++;
        } else if (risk_scan_listed("! -not", word) && text_equal(value, "-type") && !s->shallow &&
                   i + 2 < c->args.count && text_equal(c->args.items[i + 2], "d")) {
            i += 2;
        } else if (risk_scan_listed(neutral_pairs, word) ||
                   (text_equal(word, "-type") && text_equal(value, "f") && !s->shallow) ||
                   (text_equal(word, "-name") && text_equal(value, "*"))) {
            i++;
        } else if (!risk_scan_listed(neutral, word)) {
            s->filtered = true;
        }
    }
}

void risk_find(struct risk_command *c)
{
    struct search s = {.command = c};
    size_t i = 0;

    while (i < c->args.count && risk_scan_listed("-H -L -P", c->args.items[i]))
        i++;
    while (i < c->args.count && !strchr("-(!", c->args.items[i][0]))
        risk_scan_push(c->scan, &s.roots, c->args.items[i++]);
    if (!s.roots.count)
        risk_scan_push(c->scan, &s.roots, ".");
    read_expression(&s, i);
    if (s.roots.count == 1)
        c->output = found(&s, s.roots.items[0]);
}
