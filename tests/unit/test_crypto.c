#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "alcove/base/id.h"
#include "alcove/base/scope.h"
#include "alcove/crypto/base64.h"
#include "alcove/crypto/token.h"

#define OF_ABC "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
#define ID "00112233445566778899aabbccddeeff"

static const unsigned char key[] = "0123456789abcdefghijklmnopqrstuv";

static void base64_agrees_with_rfc_4648(void **state)
{
    static const char *const texts[] = {"",         "Zg==",     "Zm8=",    "Zm9v",
                                        "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        AUTO_BUF struct buf text = BUF_INIT(8), bytes = BUF_INIT(6);

        base64_append(&text, "foobar", i);
        assert_string_equal(buf_text(&text), texts[i]);
        assert_true(base64_decode(texts[i], &bytes));
        assert_int_equal(bytes.length, i);
        assert_memory_equal(buf_text(&bytes), "foobar", i);
    }
}

static void base64_needs_no_padding_but_nothing_else_may_be_wrong(void **state)
{
    static const char *const refused[] = {"Z", "Zg==Zg==", "Zg ==", "-_8=", "Zm9v\n", "Zm9vYmFy"};
    AUTO_BUF struct buf bytes = BUF_INIT(5);

    (void)state;
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_false(base64_decode(refused[i], &bytes));
    assert_true(base64_decode("+/8", &bytes));
    assert_string_equal(buf_text(&bytes), "\xfb\xff");
}

static void sha256_is_the_same_whole_or_in_parts(void **state)
{
    struct sha256 hash = sha256_begin(), copy;
    char hex[SHA256_HEX_SIZE];

    (void)state;
    sha256_hex("abc", 3, hex, 9);
    assert_string_equal(hex, "ba7816bf");
    sha256_add(&hash, "a", 1);
    copy = hash;
    sha256_add(&hash, "other", 5);
    sha256_add(&copy, "bc", 2);
    sha256_end_hex(&copy, hex);
    assert_string_equal(hex, OF_ABC);
}

/* The texts are those of a link, an E2B token and an MCP conversation. */
static void signatures_that_were_issued_stay_valid(void **state)
{
    char hex[SHA256_HEX_SIZE];

    (void)state;
    token_sign(key, hex, 33, "%.*s", ID_LENGTH, ID "and a signature");
    assert_string_equal(hex, "e4ca317316b2cdff1feaa63f3878b638");
    token_sign(key, hex, sizeof(hex), "pass %s\n%s", "access", ID);
    assert_string_equal(hex, "ee582b7903cd31e95262013dd96f5123aae89691d6d26c30f39bbff9f1eb85bc");
    token_sign(key, hex, 25, "mcp %s %s", "key1", "ann");
    assert_string_equal(hex, "8a396f80e003d31ba9b1d1d7");
}

static void assert_mac(const char *message, size_t length, const char *expected)
{
    unsigned char mac[SHA256_BYTES];
    char hex[SHA256_HEX_SIZE];

    token_mac(key, message, length, mac);
    id_hex(mac, sizeof(mac), hex);
    assert_string_equal(hex, expected);
}

static void derived_keys_and_stored_hashes_stay_the_same(void **state)
{
    char hash[SHA256_HEX_SIZE];

    (void)state;
    assert_mac("preview labels", 14,
               "588de4b8540a85e6567027e67864bf77d52f749ec0c68ee1967d233406f9e304");
    assert_mac("Alcove master key id", 21,
               "db3534aea8dc15bd7ffa047adc5427c0b9b81f4850022723276b37aa500542ec");
    token_hash("abc", hash);
    assert_string_equal(hash, OF_ABC);
}

static void tokens_are_compared_to_their_full_length(void **state)
{
    (void)state;
    assert_true(token_equal("a\0b", "a\0b", 3));
    assert_false(token_equal("a\0b", "a\0c", 3));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(base64_agrees_with_rfc_4648),
        cmocka_unit_test(base64_needs_no_padding_but_nothing_else_may_be_wrong),
        cmocka_unit_test(sha256_is_the_same_whole_or_in_parts),
        cmocka_unit_test(signatures_that_were_issued_stay_valid),
        cmocka_unit_test(derived_keys_and_stored_hashes_stay_the_same),
        cmocka_unit_test(tokens_are_compared_to_their_full_length),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
