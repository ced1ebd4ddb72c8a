/* Arithmetic for a model that has no sandbox. It parses the text and runs nothing. */
#include <ctype.h>
#include <math.h>
#include <string.h>

#include "alcove/base/text.h"
#include "alcove/tool/tool.h"

#define EXPRESSION_MAX 2000
#define MOST_DEPTH 100

struct reader {
    const char *at;
    unsigned depth;
    const char *expected; /* at `at`, once it has failed */
};

static const struct {
    const char *name;
    long double (*apply)(long double);
} functions[] = {{"sqrt", sqrtl}, {"abs", fabsl},    {"round", roundl}, {"floor", floorl},
                 {"ceil", ceill}, {"log10", log10l}, {"log2", log2l},   {"log", logl},
                 {"ln", logl},    {"exp", expl},     {"sin", sinl},     {"cos", cosl},
                 {"tan", tanl}};

static bool take(struct reader *reader, const char *token)
{
    reader->at += strspn(reader->at, " \t\r\n");
    if (reader->expected || !text_starts(reader->at, token))
        return false;
    reader->at += strlen(token);
    return true;
}

static long double fail(struct reader *reader, const char *expected)
{
    if (!reader->expected)
        reader->expected = expected;
    return NAN;
}

static long double sum(struct reader *reader);

static long double in_brackets(struct reader *reader)
{
    long double value = take(reader, "(") ? sum(reader) : fail(reader, "a number or \"(\"");

    return take(reader, ")") ? value : fail(reader, "\")\"");
}

static long double atom(struct reader *reader)
{
    long double value;
    char *end;

    for (size_t i = 0; i < COUNT_OF(functions); i++)
        if (take(reader, functions[i].name))
            return functions[i].apply(in_brackets(reader));
    if (take(reader, "pi"))
        return M_PIl;
    if (take(reader, "e"))
        return M_El;
    if (reader->expected || (!isdigit((unsigned char)*reader->at) && *reader->at != '.'))
        return in_brackets(reader);
    value = strtold(reader->at, &end);
    if (end == reader->at)
        return fail(reader, "a number");
    reader->at = end;
    return value;
}

/* As in mathematics, -2^2 is -4 and 2^3^2 is 512. */
static long double power(struct reader *reader)
{
    long double value;

    if (++reader->depth > MOST_DEPTH)
        return fail(reader, "less nesting");
    if (take(reader, "-") || take(reader, "−")) {
        value = -power(reader);
    } else if (take(reader, "+")) {
        value = power(reader);
    } else {
        value = atom(reader);
        if (take(reader, "^") || take(reader, "**"))
            value = powl(value, power(reader));
    }
    reader->depth--;
    return value;
}

static long double product(struct reader *reader)
{
    long double value = power(reader);

    for (;;)
        if (take(reader, "*") || take(reader, "×"))
            value *= power(reader);
        else if (take(reader, "/") || take(reader, "÷"))
            value /= power(reader);
        else if (take(reader, "%"))
            value = fmodl(value, power(reader));
        else
            return value;
}

static long double sum(struct reader *reader)
{
    long double value = product(reader);

    for (;;)
        if (take(reader, "+"))
            value += product(reader);
        else if (take(reader, "-") || take(reader, "−"))
            value -= product(reader);
        else
            return value;
}

static int calculate(struct toolbox *toolbox, const json_t *arguments, struct tool_result *result,
                     struct error *err)
{
    struct reader reader = {.at = doc_text(arguments, "expression")};
    long double value = sum(&reader);
    bool whole = fabsl(value) < 1e19L && value == roundl(value);

    (void)toolbox;
    if (*reader.at)
        fail(&reader, "an operator");
    if (reader.expected)
        return error_field(err, "expression", "expected %s at %s%.40s", reader.expected,
                           *reader.at ? "" : "the end", reader.at);
    if (!isfinite(value))
        return error_field(err, "expression", "it has no finite value");
    buf_printf(&result->text, whole ? "%.0Lf" : "%.15Lg", value + 0.0L);
    return 0;
}

static const struct field calculate_fields[] = {
    FIELD("expression", STRING, "Such as (1200 * 1.07^3 - 50) / 12.", .min = 1,
          .max = EXPRESSION_MAX, .flags = FIELD_REQUIRED),
    FIELD_END,
};

const struct tool calculate_tools[] = {
    {"calculate",
     "Work out arithmetic to 15 digits: + - * / ^, % for the remainder, brackets, pi, e, and sqrt, "
     "abs, round, floor, ceil, ln, log10, log2, exp, sin, cos and tan of one argument.",
     calculate_fields, TOOL_NO_SANDBOX, true, .call = calculate},
    {0},
};
