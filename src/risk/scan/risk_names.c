/* Names with values. A balanced tree, so that no choice of names makes look-ups slow. */
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "alcove/base/text.h"
#include "risk/scan/risk_scan.h"

struct binding {
    const char *name;
    const char *text;
    void *data;
    const char *before; /* for risk_names_widen() */
};

struct risk_change {
    struct binding *binding;
    const char *text;
    void *data;
    struct risk_change *earlier;
};

static int compare(const void *a, const void *b)
{
    return strcmp(((const struct binding *)a)->name, ((const struct binding *)b)->name);
}

static struct binding *find(const struct risk_names *names, const char *name)
{
    struct binding **found = tfind(&(struct binding){.name = name}, &names->tree, compare);

    return found ? *found : NULL;
}

const char *risk_names_text(const struct risk_names *names, const char *name)
{
    const struct binding *binding = find(names, name);

    return binding ? binding->text : NULL;
}

void *risk_names_data(const struct risk_names *names, const char *name)
{
    const struct binding *binding = find(names, name);

    return binding ? binding->data : NULL;
}

void risk_names_set(struct risk_scan *scan, struct risk_names *names, const char *name,
                    const char *text, void *data)
{
    struct risk_change *change = SCAN_NEW(scan, struct risk_change);
    struct binding *binding = find(names, name);

    if (!binding) {
        binding = SCAN_NEW(scan, struct binding);
        binding->name = name;
        if (!tsearch(binding, &names->tree, compare))
            abort(); /* out of memory, as in mem.h */
    }
    *change = (struct risk_change){binding, binding->text, binding->data, names->changes};
    names->changes = change;
    binding->text = text;
    binding->data = data;
}

void risk_names_undo(struct risk_names *names, const struct risk_change *mark)
{
    for (; names->changes != mark; names->changes = names->changes->earlier) {
        names->changes->binding->text = names->changes->text;
        names->changes->binding->data = names->changes->data;
    }
}

/* Two paths in one folder still have that folder in common. */
static const char *either(struct risk_scan *scan, const struct binding *binding)
{
    const char *sibling;

    if (!binding->text || binding->name[0] == '@')
        return ANY_TEXT;
    sibling = risk_path_sibling(scan, binding->text);
    if (binding->before && !text_equal(sibling, risk_path_sibling(scan, binding->before)))
        return ANY_TEXT;
    return sibling;
}

void risk_names_widen(struct risk_scan *scan, struct risk_names *names,
                      const struct risk_change *mark)
{
    for (struct risk_change *change = names->changes; change != mark; change = change->earlier)
        change->binding->before = change->text;
    for (struct risk_change *change = names->changes; change != mark; change = change->earlier) {
        struct binding *binding = change->binding;

        if (!risk_scan_spend(scan, 1 + (binding->text ? strlen(binding->text) : 0)))
            return;
        if (!text_equal(binding->text, binding->before))
            binding->text = binding->before = either(scan, binding);
    }
}

static void free_nothing(void *binding)
{
    (void)binding;
}

void risk_names_release(struct risk_names *names)
{
    tdestroy(names->tree, free_nothing);
    *names = (struct risk_names){0};
}
