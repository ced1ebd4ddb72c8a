/* What the libFuzzer targets share. docs/fuzzing.md describes them. */
#pragma once

#include <string.h>

#include "alcove/base/buf.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/schema/doc.h"

/* Ends where its allocation does, so that a read past it is seen. */
struct input {
    const char *bytes;
    size_t length;
};

/* Each target defines these, ending with {0}. An input's first byte is the letter of one. */
extern const struct fuzz_part {
    char letter;
    void (*check)(struct input input);
} fuzz_parts[];

_Noreturn void fuzz_fail(const char *file, int line, const char *property);
#define REQUIRE(property) ((property) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #property))

/* These take from the front. Past the end there are zeros. */
void fuzz_take(struct input *input, void *bytes, size_t size);
uint8_t fuzz_byte(struct input *input);
/* At most `length` bytes. */
struct input fuzz_piece(struct input *input, size_t length);
/* Up to the next `end`, which is dropped. */
struct input fuzz_until(struct input *input, char end);

/* Up to any NUL. The caller frees these; the second takes one line, and makes it valid UTF-8. */
char *fuzz_text(struct input input);
char *fuzz_line(struct input *input);

bool fuzz_same(const struct buf *a, const struct buf *b);
bool fuzz_is_utf8(const char *text);
/* JSON that is known to be valid, with ' for ". */
json_t *fuzz_json(const char *text);
/* The error could be sent to a client; and with the second, it blames the input. */
void fuzz_require_sound(const struct error *err);
void fuzz_require_refusal(const struct error *err);

#define FUZZ_BUF BUF_INIT(64U << 20)
