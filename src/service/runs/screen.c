/* The sequences are ECMA-48's. Those that neither move the cursor nor erase are only left out. */
#include "service/runs/screen.h"

#include <string.h>
#include <sys/param.h>

#include "alcove/base/mem.h"

#define ESCAPE '\033'
#define CANCEL '\030'
#define DELETE '\177'
/* How far the cursor can be moved beyond a line's end, so that a few bytes can't make many. */
#define WIDTH 200
#define PARAMETER_MAX 9999
#define BLOCK 256

/* A character's bytes as they came. The capture sees to those that are not UTF-8. */
struct cell {
    char bytes[4]; /* it ends before a NUL, unless that is the first */
};

struct row {
    struct cell *cells;
    size_t length, capacity;
    bool is_redrawn; /* so blanks at its end only cover something */
};

struct position {
    size_t row, column;
};

/* Text on its way through the mask. */
struct history {
    struct buf waiting;
    struct mask_stream masking;
    struct capture capture;
};

struct screen {
    struct row rows[SCREEN_ROWS]; /* a ring that begins at `top` */
    size_t top;
    struct position cursor, saved;
    size_t due; /* bytes that the character before the cursor still lacks */
    enum {
        TEXT,
        AFTER_ESCAPE,
        INTERMEDIATE, /* of an escape sequence, as in ESC ( B */
        CONTROL_SEQUENCE,
        CONTROL_STRING /* such as a title or a link's address */
    } state;
    size_t parameters[2], parameter;
    bool is_private;
    struct mask *mask;
    struct history history;
};

static const struct cell blank = {" "};

/* A NUL is left for the reader, to whom it shows that the output is binary. */
static bool is_shown(char byte)
{
    return (((unsigned char)byte >= ' ') & (byte != DELETE)) | (byte == '\t') | (byte == '\0');
}

/* With a constant length and no branches, the compiler tests many bytes at once. */
static inline bool has_controls(const char *bytes, size_t length)
{
    unsigned char any = 0;

    for (size_t i = 0; i < length; i++)
        any |= !is_shown(bytes[i]) & (bytes[i] != '\n');
    return any;
}

bool screen_is_needed(const char *bytes, size_t length)
{
    for (; length >= BLOCK; bytes += BLOCK, length -= BLOCK)
        if (has_controls(bytes, BLOCK))
            return true;
    return has_controls(bytes, length);
}

static void pass_history(struct history *history, const struct mask *mask, bool last)
{
    AUTO_BUF struct buf masked = BUF_INIT(SIZE_MAX / 4);

    mask_pass(mask, &history->masking, buf_text(&history->waiting), history->waiting.length, last,
              &masked);
    buf_consume(&history->waiting, history->waiting.length);
    capture_add_all(&history->capture, buf_text(&masked), masked.length);
}

static void write_row(const struct row *row, bool is_whole, struct buf *text)
{
    char bytes[SCREEN_COLUMNS * sizeof(struct cell)];
    size_t count = row->length, length = 0;

    while (is_whole && row->is_redrawn && count && row->cells[count - 1].bytes[0] == ' ')
        count--;
    for (const struct cell *cell = row->cells; count--; cell++) {
        memcpy(bytes + length, cell, sizeof(*cell));
        length += 1 + !!cell->bytes[1] + !!cell->bytes[2] + !!cell->bytes[3];
    }
    buf_append(text, bytes, length);
}

static struct row *row_at(struct screen *screen, size_t number)
{
    return &screen->rows[(screen->top + number) % SCREEN_ROWS];
}

static void clear_row(struct row *row)
{
    row->length = 0;
    row->is_redrawn = false;
}

/* Moves the top row to the history. Unless it `is_whole`, the next one continues its line. */
static void scroll(struct screen *screen, bool is_whole)
{
    struct history *history = &screen->history;

    write_row(row_at(screen, 0), is_whole, &history->waiting);
    buf_append(&history->waiting, "\n", is_whole);
    if (history->waiting.length >= CAPTURE_CHUNK)
        pass_history(history, screen->mask, false);
    clear_row(row_at(screen, 0));
    screen->top = (screen->top + 1) % SCREEN_ROWS;
    screen->cursor.row -= screen->cursor.row > 0;
    screen->saved.row -= screen->saved.row > 0;
}

static void feed_line(struct screen *screen)
{
    if (screen->cursor.row == SCREEN_ROWS - 1)
        scroll(screen, true);
    screen->cursor = (struct position){screen->cursor.row + 1, 0};
}

static void wrap_line(struct screen *screen)
{
    while (screen->cursor.row)
        scroll(screen, true);
    scroll(screen, false);
    screen->cursor.column = 0;
}

static void lengthen(struct row *row, size_t length)
{
    if (length > row->capacity) {
        row->capacity = MIN(MAX(2 * length, WIDTH), SCREEN_COLUMNS);
        row->cells = mem_resize(row->cells, row->capacity, sizeof(*row->cells));
    }
    while (row->length < length)
        row->cells[row->length++] = blank;
}

static void put(struct screen *screen, char byte)
{
    const unsigned char value = (unsigned char)byte;
    struct position *cursor = &screen->cursor;
    struct row *row;

    if (screen->due && (value & 0xc0) == 0x80) {
        char *bytes = row_at(screen, cursor->row)->cells[cursor->column - 1].bytes;

        bytes[strnlen(bytes, sizeof(struct cell) - 1)] = byte;
        screen->due--;
        return;
    }
    if (cursor->column == SCREEN_COLUMNS)
        wrap_line(screen);
    row = row_at(screen, cursor->row);
    row->is_redrawn |= cursor->column < row->length;
    if (cursor->column >= row->length)
        lengthen(row, cursor->column + 1);
    row->cells[cursor->column++] = (struct cell){{byte}};
    screen->due = (value >= 0xc0) + (value >= 0xe0) + (value >= 0xf0);
}

static void move_to(struct screen *screen, size_t row, size_t column)
{
    screen->cursor.row = MIN(row, SCREEN_ROWS - 1);
    screen->cursor.column = MIN(column, MAX(row_at(screen, screen->cursor.row)->length, WIDTH));
}

enum erasure {
    TO_END,
    FROM_START,
    ALL
};

static void erase_in_line(struct screen *screen, size_t erasure)
{
    struct row *row = row_at(screen, screen->cursor.row);

    if (erasure == TO_END) {
        row->length = MIN(row->length, screen->cursor.column);
    } else if (erasure == FROM_START && screen->cursor.column + 1 < row->length) {
        for (size_t i = 0; i <= screen->cursor.column; i++)
            row->cells[i] = blank;
    } else if (erasure <= ALL) {
        clear_row(row);
    }
}

static void erase_in_display(struct screen *screen, size_t erasure)
{
    for (size_t i = 0; i < SCREEN_ROWS; i++)
        if (erasure == ALL || (erasure == TO_END && i > screen->cursor.row) ||
            (erasure == FROM_START && i < screen->cursor.row))
            clear_row(row_at(screen, i));
    erase_in_line(screen, erasure);
}

static void end_control_sequence(struct screen *screen, char final)
{
    const size_t row = screen->cursor.row, column = screen->cursor.column;
    const size_t count = MAX(screen->parameters[0], 1);

    switch (final) {
    case 'A':
    case 'F':
        move_to(screen, row - MIN(count, row), final == 'A' ? column : 0);
        break;
    case 'B':
    case 'E':
        move_to(screen, row + count, final == 'B' ? column : 0);
        break;
    case 'C':
        move_to(screen, row, column + count);
        break;
    case 'D':
        move_to(screen, row, column - MIN(count, column));
        break;
    case 'G':
        move_to(screen, row, count - 1);
        break;
    case 'H':
    case 'f':
        move_to(screen, count - 1, MAX(screen->parameters[1], 1) - 1);
        break;
    case 'J':
        erase_in_display(screen, screen->parameters[0]);
        break;
    case 'K':
        erase_in_line(screen, screen->parameters[0]);
        break;
    case 's':
        screen->saved = screen->cursor;
        break;
    case 'u':
        move_to(screen, screen->saved.row, screen->saved.column);
        break;
    default:
        break;
    }
}

static void read_control_sequence(struct screen *screen, char byte)
{
    if (byte >= '@') {
        screen->state = TEXT;
        if (!screen->is_private)
            end_control_sequence(screen, byte);
    } else if (byte == ';') {
        screen->parameter++;
    } else if (byte < '0' || byte > '9') {
        screen->is_private = true;
    } else if (screen->parameter < COUNT_OF(screen->parameters)) {
        size_t *value = &screen->parameters[screen->parameter];

        *value = MIN(*value * 10 + (size_t)(byte - '0'), PARAMETER_MAX);
    }
}

static void read_after_escape(struct screen *screen, char byte)
{
    screen->parameters[0] = screen->parameters[1] = screen->parameter = 0;
    screen->is_private = false;
    screen->state = byte == '['             ? CONTROL_SEQUENCE
                    : strchr("]PX^_", byte) ? CONTROL_STRING
                    : byte < '0'            ? INTERMEDIATE
                                            : TEXT;
    if (byte == '7' || byte == '8')
        end_control_sequence(screen, byte == '7' ? 's' : 'u');
    if (byte == 'M')
        end_control_sequence(screen, 'A');
    if (byte == 'c') {
        erase_in_display(screen, ALL);
        move_to(screen, 0, 0);
    }
}

/* A line's end also ends a sequence, or one that is never finished would hide all the rest. */
static void read_control(struct screen *screen, char byte)
{
    if (byte == ESCAPE) {
        screen->state = AFTER_ESCAPE;
    } else if (byte == '\n' || byte == '\v' || byte == '\f') {
        screen->state = TEXT;
        feed_line(screen);
    } else if (byte == '\a' || byte == CANCEL) {
        screen->state = TEXT;
    } else if (byte == '\r') {
        screen->cursor.column = 0;
    } else if (byte == '\b') {
        screen->cursor.column -= screen->cursor.column > 0;
    }
}

static void read_byte(struct screen *screen, char byte)
{
    if (!is_shown(byte)) {
        screen->due = 0;
        read_control(screen, byte);
    } else if (screen->state == CONTROL_STRING) {
        return;
    } else if (screen->state == TEXT || (signed char)byte < ' ') {
        screen->state = TEXT;
        put(screen, byte);
    } else if (screen->state == CONTROL_SEQUENCE) {
        read_control_sequence(screen, byte);
    } else if (screen->state == AFTER_ESCAPE) {
        read_after_escape(screen, byte);
    } else if (byte >= '0') {
        screen->state = TEXT;
    }
}

void screen_add(struct screen *screen, const char *bytes, size_t length, struct mask *mask)
{
    struct mask *former = screen->mask;

    screen->mask = mask_ref(mask);
    mask_unref(former);
    for (size_t i = 0; i < length; i++)
        read_byte(screen, bytes[i]);
}

struct screen *screen_new(const struct capture *so_far, struct mask *mask)
{
    struct screen *screen = NEW(struct screen);
    size_t settled = capture_find_tail(so_far, CAPTURE_CHUNK);

    screen->history =
        (struct history){MASK_STREAM.pending, MASK_STREAM, capture_copy_start(so_far, settled)};
    screen_add(screen, buf_text(&so_far->text) + settled, so_far->text.length - settled, mask);
    screen_add(screen, so_far->partial, so_far->partial_length, mask);
    return screen;
}

void screen_free(struct screen *screen)
{
    if (!screen)
        return;
    for (size_t i = 0; i < SCREEN_ROWS; i++)
        free(screen->rows[i].cells);
    buf_release(&screen->history.waiting);
    buf_release(&screen->history.masking.pending);
    buf_release(&screen->history.capture.text);
    mask_unref(screen->mask);
    free(screen);
}

struct capture screen_show(const struct screen *screen)
{
    const struct history *history = &screen->history;
    struct history copy = {MASK_STREAM.pending, MASK_STREAM,
                           capture_copy_start(&history->capture, history->capture.text.length)};
    size_t last = SCREEN_ROWS - 1;

    capture_add(&copy.capture, history->capture.partial, history->capture.partial_length);
    copy.masking.covered = history->masking.covered;
    buf_append(&copy.waiting, buf_text(&history->masking.pending), history->masking.pending.length);
    buf_append(&copy.waiting, buf_text(&history->waiting), history->waiting.length);
    while (last > screen->cursor.row && !screen->rows[(screen->top + last) % SCREEN_ROWS].length)
        last--;
    for (size_t i = 0; i <= last; i++) {
        write_row(&screen->rows[(screen->top + i) % SCREEN_ROWS], true, &copy.waiting);
        buf_append(&copy.waiting, "\n", i < last);
    }
    pass_history(&copy, screen->mask, true);
    capture_end(&copy.capture);
    buf_release(&copy.waiting);
    buf_release(&copy.masking.pending);
    return copy.capture;
}
