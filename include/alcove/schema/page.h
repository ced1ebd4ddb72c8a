/*
 * Paging by cursor. A listing selects its sort key AS cursor, and one row more than is wanted:
 *
 *     SELECT id, name, id AS cursor FROM things WHERE id > ? ORDER BY id LIMIT ?
 *
 * with page->after (or page->after_number) and page->fetch.
 */
#pragma once

#include "alcove/schema/field.h"

struct page {
    char after[2 * FIELD_ID_SIZE]; /* the sort key of the last row seen; empty at first */
    int64_t after_number;          /* the same where it is an integer; 0 at first */
    int64_t before_number;         /* the same for a descending order; INT64_MAX at first */
    int fetch;                     /* the limit plus one */
};

/* The query parameters `limit` and `cursor`. */
extern const struct field page_fields[];

int page_read(const json_t *query, struct page *page, struct error *err);
/* Moves the page to after the row with this sort key. */
void page_advance(struct page *page, const char *key);
/*
 * Makes {"items", "next_cursor"} of the rows, which it takes over and strips of `cursor`. A row
 * that has nothing else is left out.
 */
json_t *page_finish(const struct page *page, json_t *rows);
