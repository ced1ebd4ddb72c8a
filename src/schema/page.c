#include "alcove/schema/page.h"

#include <openssl/crypto.h>
#include <string.h>

#include "alcove/base/id.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"

const struct field page_fields[] = {
    FIELD("limit", INT, "The most items to give.", .min = 1, .max = 1000, .fallback = "100"),
    FIELD("cursor", STRING, "The `next_cursor` of the page before."),
    FIELD_END,
};

void page_advance(struct page *page, const char *key)
{
    TEXT_COPY(page->after, key);
    page->after_number = page->before_number = strtoll(key, NULL, 10);
}

int page_read(const json_t *query, struct page *page, struct error *err)
{
    const char *cursor = doc_text(query, "cursor");
    char key[sizeof(page->after)] = "";
    size_t length = 0;

    *page = (struct page){.fetch = (int)doc_int(query, "limit") + 1, .before_number = INT64_MAX};
    if (!cursor || !*cursor)
        return 0;
    if (!OPENSSL_hexstr2buf_ex((unsigned char *)key, sizeof(key) - 1, &length, cursor, '\0') ||
        !text_valid(key, length))
        return error_field(err, "cursor", "cursor must be the next_cursor of an earlier page");
    page_advance(page, key);
    return 0;
}

static json_t *make_cursor(const json_t *key)
{
    AUTO_FREE char *text = json_is_string(key) ? mem_strdup(json_string_value(key)) : doc_dump(key);
    size_t length = text ? strlen(text) : 0;
    AUTO_FREE char *hex = mem_zero(length + 1, 2);

    id_hex(text, length, hex);
    return json_string(hex);
}

json_t *page_finish(const struct page *page, json_t *rows)
{
    size_t limit = (size_t)page->fetch - 1;
    json_t *cursor = json_null();

    if (json_array_size(rows) > limit)
        cursor = make_cursor(json_object_get(json_array_get(rows, limit - 1), "cursor"));
    while (json_array_size(rows) > limit)
        json_array_remove(rows, json_array_size(rows) - 1);
    for (size_t i = json_array_size(rows); i-- > 0;) {
        json_object_del(json_array_get(rows, i), "cursor");
        if (json_object_size(json_array_get(rows, i)) == 0)
            json_array_remove(rows, i);
    }
    return json_pack("{s:o, s:o}", "items", rows, "next_cursor", cursor);
}
