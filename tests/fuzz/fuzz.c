#include "fuzz.h"

#include <signal.h>
#include <stdio.h>

int LLVMFuzzerInitialize(const int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerInitialize(const int *count, char ***arguments)
{
    (void)count, (void)arguments;
    doc_init();
    signal(SIGPIPE, SIG_IGN);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {(const char *)data, size};
    char letter = (char)fuzz_byte(&input);

    for (const struct fuzz_part *part = fuzz_parts; part->check; part++)
        if (part->letter == letter)
            part->check(input);
    return 0;
}

_Noreturn void fuzz_fail(const char *file, int line, const char *property)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, property);
    abort();
}

struct input fuzz_piece(struct input *input, size_t length)
{
    struct input piece = {input->bytes, length < input->length ? length : input->length};

    input->bytes += piece.length;
    input->length -= piece.length;
    return piece;
}

void fuzz_take(struct input *input, void *bytes, size_t size)
{
    struct input piece = fuzz_piece(input, size);

    memset(bytes, 0, size);
    memcpy(bytes, piece.bytes, piece.length);
}

uint8_t fuzz_byte(struct input *input)
{
    uint8_t byte;

    fuzz_take(input, &byte, 1);
    return byte;
}

struct input fuzz_until(struct input *input, char end)
{
    const char *found = memchr(input->bytes, end, input->length);
    struct input piece = fuzz_piece(input, found ? (size_t)(found - input->bytes) : SIZE_MAX);

    fuzz_piece(input, 1);
    return piece;
}

char *fuzz_text(struct input input)
{
    return mem_strndup(input.bytes, strnlen(input.bytes, input.length));
}

char *fuzz_line(struct input *input)
{
    char *line = fuzz_text(fuzz_until(input, '\n'));

    text_mend_in_place(line);
    return line;
}

bool fuzz_same(const struct buf *a, const struct buf *b)
{
    return a->length == b->length && memcmp(buf_text(a), buf_text(b), a->length) == 0;
}

bool fuzz_is_utf8(const char *text)
{
    return text && text_valid(text, strlen(text));
}

json_t *fuzz_json(const char *text)
{
    AUTO_FREE char *copy = mem_strdup(text);
    json_t *value;

    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    value = json_loads(copy, 0, NULL);
    REQUIRE(value);
    return value;
}

void fuzz_require_sound(const struct error *err)
{
    REQUIRE(err->kind >= ERROR_INVALID && err->kind <= ERROR_NO_SPACE);
    REQUIRE(memchr(err->code, '\0', sizeof(err->code)) && fuzz_is_utf8(err->code));
    REQUIRE(memchr(err->field, '\0', sizeof(err->field)) && fuzz_is_utf8(err->field));
    REQUIRE(memchr(err->detail, '\0', sizeof(err->detail)) && fuzz_is_utf8(err->detail));
}

void fuzz_require_refusal(const struct error *err)
{
    fuzz_require_sound(err);
    REQUIRE(err->kind < ERROR_INTERNAL && *err->code && *err->detail);
}
