"""The tools on text files as people save them."""

import codecs

import pytest
from support.clients.tools import call, problem, refusal
from support.skills.installs import Config

pytestmark = pytest.mark.on_node

SAMPLES = [
    ("windows-1252", "cp1252", "Müller – 5 €", "Größe"),
    ("GBK", "gbk", "王小明", "北京市"),
    ("Shift-JIS", "cp932", "表示\\~①髙橋", "ソ連"),
    ("euc_kr", "cp949", "김똠", "서울"),
    ("big5", "cp950", "許功蓋", "臺北"),
    ("cp1251", "cp1251", "Иванов", "Москва"),
    ("latin-1", "latin-1", "Ærø", "año"),
]


def put(conversation, data):
    conversation.put("files/a.csv", data=data)


def saved(conversation):
    return conversation.get("files/a.csv").body


def edit(conversation, old, new, **more):
    call(conversation, "edit_file", path="a.csv", old_text=old, new_text=new, **more)
    return saved(conversation)


@pytest.mark.parametrize("name, codec, word, other", SAMPLES)
def test_another_encoding_is_asked_for_and_kept(conversation, name, codec, word, other):
    original = f"id,name\r\n1,{word}\r\n2,{word},x\r\n".encode(codec)
    put(conversation, original)
    change = dict(old_text="x", new_text=other)
    for tool, arguments in ("read_file", {}), ("edit_file", change):
        error = problem(conversation, tool, path="a.csv", **arguments)
        assert error["code"] == "wrong_encoding"
        assert "line 2 is not valid UTF-8" in error["detail"] and "`encoding`" in error["detail"]
    assert saved(conversation) == original

    text = call(conversation, "read_file", path="a.csv", encoding=name)
    assert text == f"id,name\n1,{word}\n2,{word},x\n"
    assert edit(conversation, f"{word},x", f"{other}\n3,y", encoding=name) == (
        f"id,name\r\n1,{word}\r\n2,{other}\r\n3,y\r\n".encode(codec)
    )


def test_every_encoding_can_be_loaded_by_the_server(conversation):
    known = "utf-8 utf-8-sig utf-16 utf-16le utf-16be utf-32 utf-32le utf-32be shift_jis gbk big5"
    known += " euc-kr gb18030 big5hkscs euc-jp cp874 cp437 cp850 cp852 cp866 koi8-r koi8-u"
    known = known.split() + ["mac_roman"] + [f"windows-{n}" for n in range(1250, 1259)]
    for name in known + [f"iso-8859-{n}" for n in range(1, 17) if n != 12]:
        call(conversation, "write_file", path=name, content="ab\n", encoding=name)
        assert conversation.get(f"files/{name}").body == "ab\n".encode(name)
        assert call(conversation, "read_file", path=name, encoding=name) == "ab\n"
    for name in "-", "klingon", "utf-8//IGNORE", "utf-7":
        error = problem(conversation, "read_file", path="gbk", encoding=name)
        assert error["code"] == "invalid_field" and "shift_jis" in error["detail"]


def test_letters_that_are_stored_with_a_separate_accent_are_edited(conversation):
    put(conversation, b"Vi\xea\xf2t Nam,a")
    assert call(conversation, "read_file", path="a.csv", encoding="cp1258") == "Việt Nam,a"
    assert edit(conversation, "Nam", "Huế", encoding="cp1258") == b"Vi\xea\xf2t Hu\xea\xec,a"


@pytest.mark.parametrize(
    "encoding, text, named",
    [("cp1252", "a😀", "U+1F600"), ("cp1252", "ř", "U+0159"), ("shift_jis", "5¥", "U+00A5")],
)
def test_what_the_encoding_cannot_hold_changes_nothing(conversation, encoding, text, named):
    put(conversation, b"a,b\n")
    calls = {"edit_file": dict(old_text="b", new_text=text), "write_file": dict(content=text)}
    for tool, arguments in calls.items():
        error = problem(conversation, tool, path="a.csv", encoding=encoding, **arguments)
        assert error["code"] == "not_encodable" and named in error["detail"]
        assert saved(conversation) == b"a,b\n"


@pytest.mark.parametrize(
    "before, old, new, after",
    [
        ("a\r\nb\nc\r\nd", "a\nb\nc", "A\nB\nC", "A\r\nB\nC\r\nd"),
        ("a\r\nb\nc\r\nd", "a\nb\nc\n", "new\na\nc\n", "new\r\na\r\nc\r\nd"),
        ("a\r\nb\nc\r\nd", "a\nb", "b\na\nb", "b\na\r\nb\nc\r\nd"),
        ("a\nb\r\nc\n", "b\r\n", "b\r\nnew\n", "a\nb\r\nnew\r\nc\n"),
        ("x\r\nx\nx", "x", "y\nz", "y\r\nz\r\ny\nz\ny\nz"),
        ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
        ("a\rb\r", "a\nb", "a\nn\nb", "a\rn\rb\r"),
        ("a\r\r\nb\r\r\n", "a\nb", "a\nn\nb", "a\r\r\nn\r\r\nb\r\r\n"),
        ("1%\r2%\nb\n", "b", "c", "1%\r2%\nc\n"),
        ("a\n", "a\n", "", ""),
    ],
)
def test_an_edit_keeps_each_lines_end(conversation, before, old, new, after):
    put(conversation, before.encode())
    assert edit(conversation, old, new, replace_all=True) == after.encode()


def test_mixed_line_ends_read_as_clean_ones_and_are_not_converted(conversation):
    put(conversation, b"a\r\nb\nc\r\n")
    assert call(conversation, "read_file", path="a.csv") == "a\nb\nc\n"
    change = dict(old_text="\r\n", new_text="\n", replace_all=True)
    assert "line ends" in problem(conversation, "edit_file", path="a.csv", **change)["detail"]


def test_a_file_that_is_written_anew_keeps_its_form(conversation):
    def write(content, **more):
        call(conversation, "write_file", path="a.csv", content=content, **more)
        return saved(conversation)

    assert write("é\nb\r\n") == "é\nb\r\n".encode()
    put(conversation, codecs.BOM_UTF8 + b"a\r\n")
    assert write("é\nb\n") == codecs.BOM_UTF8 + "é\r\nb\r\n".encode()
    put(conversation, codecs.BOM_UTF16_BE + "a\n".encode("utf-16-be"))
    assert write("é\n") == codecs.BOM_UTF16_BE + "é\n".encode("utf-16-be")
    assert write("é\n", encoding="utf-8") == "é\n".encode()

    put(conversation, b"\xfc\r\n")
    assert refusal(conversation, "write_file", path="a.csv", content="é\n") == "wrong_encoding"
    assert saved(conversation) == b"\xfc\r\n"
    assert write("é\n", encoding="windows-1252") == b"\xe9\r\n"
    assert write("é\n", encoding="utf-8") == "é\n".encode()
    put(conversation, b"\x89PNG\0\xff")
    assert write("é\n") == "é\n".encode()


def test_half_a_character_is_a_fault_only_at_the_real_end(conversation):
    put(conversation, "名名".encode("utf-16")[:-1])
    change = dict(old_text="名", new_text="a")
    assert refusal(conversation, "edit_file", path="a.csv", **change) == "wrong_encoding"
    conversation.py("open('big', 'w', encoding='gbk').write('名\\n' * 3_000_000 )")
    conversation.py("open('cut', 'w', encoding='gbk').write('\\n' + '名' * 5_000_000)")
    for path in "big", "cut":
        assert "first 8 MB" in call(conversation, "read_file", path=path, encoding="gbk")


def test_a_secret_stays_hidden_in_every_encoding(workspace, new_conversation):
    ann = new_conversation(timeout_s=60).acting(user="ann")
    for name, value in {"TOKEN": "very-secret", "WORD": "Grüße-4711"}.items():
        workspace.put(f"users/ann/configs/{ann.id}/secrets/{name}", {"value": value})
    ann.sh("true")
    cases = [
        ("ü Grüße-4711".encode("cp1252"), "cp1252", "ü [secret:WORD]"),
        ("very-secret".encode("utf-16-be"), "utf-16be", "[secret:TOKEN]"),
        # Read in an encoding that is not the secret's.
        ("Grüße-4711".encode(), "iso-8859-1", "[secret:WORD]"),
        (b"\xb0very-secret", "gbk", b"\xb0[secret:TOKEN]".decode("gbk")),
        (b"very-secret\n\n", "utf-16le", b"[secret:TOKEN]\n\n".decode("utf-16-le")),
        ("very-secret".encode("utf-16-be"), "utf-16le", None),
    ]
    for data, encoding, shown in cases:
        put(ann, data)
        if shown:
            assert call(ann, "read_file", path="a.csv", encoding=encoding) == shown
        else:
            assert refusal(ann, "read_file", path="a.csv", encoding=encoding) == "holds_secret"
        change = dict(old_text="e", new_text="", encoding=encoding)
        code = refusal(ann, "edit_file", path="a.csv", **change)
        assert code == ("wrong_encoding" if data == b"very-secret\n\n" else "holds_secret")


def test_a_skills_file_is_read_in_its_encoding(workspace):
    config = Config(workspace)
    config.install("rates", {"rates.csv": "Müller\r\n".encode("cp1252")})
    conversation = config.conversation()
    file = dict(name="rates", file="rates.csv")
    assert refusal(conversation, "load_skill", **file) == "wrong_encoding"
    assert call(conversation, "load_skill", **file, encoding="windows-1252") == "Müller\n"
