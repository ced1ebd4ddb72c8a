/* The classifier's memory and its limits. */
#include "risk/scan/risk_scan.h"

#include <string.h>

#include "alcove/base/mem.h"

enum {
    MOST_DEPTH = 128,
    BLOCK_SIZE = 8192,
};

struct risk_block {
    struct risk_block *next;
    size_t used, size;
    char bytes[];
};

bool risk_scan_spend(struct risk_scan *scan, size_t units)
{
    scan->spent += units;
    return scan->spent <= scan->budget;
}

void *risk_scan_alloc(struct risk_scan *scan, size_t size)
{
    struct risk_block *block = scan->blocks;

    size = (size + sizeof(void *) - 1) / sizeof(void *) * sizeof(void *);
    risk_scan_spend(scan, size);
    if (!block || size > block->size - block->used) {
        size_t room = size > BLOCK_SIZE ? size : BLOCK_SIZE;

        block = mem_zero(1, sizeof(*block) + room);
        block->size = room;
        block->next = scan->blocks;
        scan->blocks = block;
    }
    block->used += size;
    return block->bytes + block->used - size;
}

void risk_scan_release(struct risk_scan *scan)
{
    risk_names_release(&scan->variables);
    risk_names_release(&scan->files);
    while (scan->blocks) {
        struct risk_block *block = scan->blocks;

        scan->blocks = block->next;
        free(block);
    }
}

bool risk_scan_enter(struct risk_scan *scan)
{
    if (!risk_scan_spend(scan, 8))
        return false;
    if (scan->depth == MOST_DEPTH) {
        risk_reason_add(scan, RISK_UNKNOWN, "the code is nested too deeply to follow", NULL);
        return false;
    }
    scan->depth++;
    return true;
}

void risk_scan_leave(struct risk_scan *scan)
{
    scan->depth--;
}

char *risk_scan_copy(struct risk_scan *scan, const char *text, size_t length)
{
    return memcpy(risk_scan_alloc(scan, length + 1), text, length);
}

const char *risk_scan_join(struct risk_scan *scan, const char *a, const char *b, const char *c)
{
    char *joined;

    if (!risk_scan_spend(scan, 0))
        return ANY_TEXT;
    joined = risk_scan_alloc(scan, strlen(a) + strlen(b) + strlen(c) + 1);
    stpcpy(stpcpy(stpcpy(joined, a), b), c);
    return joined;
}

void risk_scan_push(struct risk_scan *scan, struct risk_words *words, const char *word)
{
    if (words->count == words->capacity) {
        const char **old = words->items;

        words->capacity = old ? 2 * words->capacity : 4;
        words->items = risk_scan_alloc(scan, words->capacity * sizeof(*old));
        if (old)
            memcpy(words->items, old, words->count * sizeof(*old));
    }
    words->items[words->count++] = word;
}

const char *risk_scan_line(struct risk_scan *scan, struct risk_words words)
{
    size_t size = 1;
    char *line, *end;

    for (size_t i = 0; i < words.count; i++) {
        size += strlen(words.items[i]) + 1;
        if (scan->spent + size > scan->budget) {
            risk_scan_spend(scan, size);
            return ANY_TEXT;
        }
    }
    line = end = risk_scan_alloc(scan, size);
    for (size_t i = 0; i < words.count; i++)
        end = stpcpy(stpcpy(end, i ? " " : ""), words.items[i]);
    return line;
}

struct risk_words risk_scan_rest(struct risk_words words, size_t first)
{
    if (first >= words.count)
        return (struct risk_words){0};
    return (struct risk_words){words.items + first, words.count - first, words.count - first};
}

bool risk_scan_listed(const char *list, const char *word)
{
    if (!list || !*word)
        return false;
    for (const char *at = list; (at = strstr(at, word)); at++) {
        char after = at[strlen(word)];

        if ((at == list || at[-1] == ' ') && (after == ' ' || !after))
            return !strchr(word, ' ');
    }
    return false;
}

bool risk_scan_known(const char *value)
{
    return !strpbrk(value, PLACEHOLDERS);
}
