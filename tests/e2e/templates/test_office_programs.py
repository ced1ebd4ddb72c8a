"""The programs of `standard` for documents, within the default limits."""

import io
import json
import subprocess

import openpyxl
import pypdf
import pytest
from PIL import Image
from support import BINARY, notices, output
from support.clients.npm import TEMPLATES
from support.probe import await_warm

TEXT = "Übersicht 销售额"
MAKE = {
    "docx": f"""
import docx
made = docx.Document()
made.add_heading("{TEXT}")
made.add_page_break()
made.add_paragraph("Second")
made.save("Bericht ü.docx")
""",
    "pptx": f"""
import pptx
made = pptx.Presentation()
for title in "{TEXT}", "Second":
    made.slides.add_slide(made.slide_layouts[0]).shapes.title.text = title
made.save("Bericht ü.pptx")
""",
}
SHOOT = {
    "chromium": """
for n in 1 2; do
    chromium --headless --screenshot=$n.png --window-size=1280,720 $n.html
done
""",
    "playwright": """node --input-type=module <<'END'
import { chromium } from "playwright";
const browser = await chromium.launch();
const page = await browser.newPage({ viewport: { width: 1280, height: 720 } });
for (const n of [1, 2]) {
    await page.goto(`file:///workspace/${n}.html`);
    await page.screenshot({ path: `${n}.png` });
}
await browser.close();
END
""",
}
SLIDES = """
import pptx
deck = pptx.Presentation()
deck.slide_width, deck.slide_height = 12192000, 6858000
for n in 1, 2:
    slide = deck.slides.add_slide(deck.slide_layouts[6])
    slide.shapes.add_picture(f"{n}.png", 0, 0, deck.slide_width, deck.slide_height)
deck.save("deck.pptx")
"""


def render(conversation, name):
    """The PDF of an office file, and an image of each page, as the model is told to make them."""
    run = conversation.run(
        f"soffice --headless --convert-to pdf --outdir outputs '{name}'"
        " && pdftoppm -png -r 80 outputs/*.pdf outputs/page"
    )
    assert run["status"] == "succeeded", run
    files = {item["name"]: conversation.get(item["url"]).body for item in run["artifacts"]}
    pdf = pypdf.PdfReader(io.BytesIO(files.pop(name[:-4] + "pdf")))
    return pdf, [Image.open(io.BytesIO(files[page])).convert("RGB") for page in sorted(files)]


@pytest.mark.parametrize("kind", MAKE)
def test_an_office_file_becomes_a_pdf_and_images_of_its_pages(conversation, kind):
    conversation.py(MAKE[kind])
    pdf, images = render(conversation, f"Bericht ü.{kind}")
    texts = ["".join(page.extract_text().split()) for page in pdf.pages]
    assert texts == [TEXT.replace(" ", ""), "Second"]
    assert len(images) == 2
    for image in images:
        darkest, lightest = image.convert("L").getextrema()
        assert darkest < 128 and lightest == 255


@pytest.mark.parametrize("way", SHOOT)
def test_html_pages_become_slides_by_screenshot(conversation, way):
    colours = [(255, 0, 0), (0, 0, 255)]
    for n, colour in enumerate(colours, 1):
        page = f"""<meta charset=utf-8><body style="margin: 0">
            <div id=slide style="width: 1280px; height: 720px">{TEXT}</div>
            <script>slide.style.background = "rgb{colour}"</script>"""
        conversation.put(f"files/{n}.html", data=page.encode())
    conversation.sh(SHOOT[way])
    conversation.py(SLIDES)
    _, images = render(conversation, "deck.pptx")
    for image, colour in zip(images, colours, strict=True):
        corner = image.getpixel((image.width - 5, image.height - 5))
        assert corner == pytest.approx(colour, abs=8)


def test_chromium_takes_its_picture_quietly(conversation):
    conversation.put("files/a.html", data=b"<body style='background: red'>")
    run = conversation.run("chromium --headless --screenshot=outputs/a.png a.html")
    assert "ERROR" not in output(run) + run["stderr"] and notices(run) == []
    picture = Image.open(io.BytesIO(conversation.get(run["artifacts"][0]["url"]).body))
    assert picture.convert("RGB").getpixel((9, 9)) == (255, 0, 0)


def test_a_workbook_is_recalculated_as_the_prompt_says(conversation):
    make = "import xlsxwriter\nwith xlsxwriter.Workbook('a.xlsx') as book:\n"
    conversation.py(make + "    book.add_worksheet().write_row(0, 0, [6, '=A1*7'])")
    run = conversation.run("soffice --headless --convert-to xlsx --outdir outputs a.xlsx")
    book = io.BytesIO(conversation.get(run["artifacts"][0]["url"]).body)
    assert openpyxl.load_workbook(book, data_only=True).active["B1"].value == 42
    assert run["stderr"] == ""


def test_an_old_word_file_and_a_scan_are_read(conversation):
    text = conversation.sh(
        """set -e; cd /tmp; echo '# Total due 450' | pandoc -o a.docx
        soffice --headless --convert-to doc a.docx >log && rm a.docx
        soffice --headless --convert-to pdf a.doc >log
        pdftoppm -png -singlefile -H 400 a.pdf scan && tesseract scan.png - 2>log"""
    )
    assert text.strip() == "Total due 450"


def test_pandas_writes_and_reads_each_of_its_formats(conversation):
    code = """if True:
        import pandas as pd, sqlalchemy
        table = pd.DataFrame({"a": [1, 2]})
        for kind, name, options in [
            ("parquet", "a", {}), ("parquet", "b", {"engine": "fastparquet"}), ("feather", "c", {}),
            ("orc", "d", {}), ("hdf", "e", {"key": "k"}), ("xml", "f", {}), ("csv", "g.zst", {}),
            ("excel", "h.ods", {}), ("excel", "i.xlsx", {}), ("html", "j", {}),
        ]:
            getattr(table, f"to_{kind}")(f"/tmp/{name}", **options)
            read = getattr(pd, f"read_{kind}")(f"/tmp/{name}", **options)
            assert list((read[0] if kind == "html" else read)["a"]) == [1, 2], kind
        assert len(pd.read_excel("/tmp/i.xlsx", engine="calamine")) == 2
        assert table.to_sql("t", sqlalchemy.create_engine("sqlite://")) == 2
        assert "<table" in table.style.to_html() and len(table.to_xarray()) == 1
        print(table.to_markdown(index=False).split()[-2])"""
    assert conversation.py(code) == "2\n"


def test_the_programmers_tools_work_with_no_set_up(conversation):
    run = conversation.run(
        """set -e; echo 'int main(void) { return 0; }' >a.c; make -s a; ./a
        echo 'const n: number = 1; console.log(n)' >a.ts; tsx a.ts; echo 1 + 1 | bc
        sqlite3 :memory: 'select 3'; 7z a /tmp/a.7z a.c >/dev/null; rg -c main a.c
        git init -q; git add .; git commit -qm x; git branch --show-current
        command -v nano wget uv qpdf dot ffmpeg magick >/dev/null"""
    )
    assert (output(run).split(), run["stderr"]) == (["1", "2", "3", "1", "main"], "")


def test_zlib_is_whole_after_pyarrow(conversation):
    code = "import pyarrow, pymupdf; print(pymupdf.open().new_page().get_pixmap().tobytes()[1:4])"
    checked = "LD_PRELOAD=libc_malloc_debug.so.0 MALLOC_CHECK_=3"
    assert conversation.sh(f"{checked} python3 -c '{code}'") == "b'PNG'\n"


def size_of(template):
    return json.loads((TEMPLATES / "names" / template / "manifest.json").read_text())["size_bytes"]


@pytest.mark.desktop
def test_documents_is_another_name_for_standard_that_costs_little(new_conversation):
    assert "LibreOffice" in new_conversation(template="documents").sh("soffice --version")
    code = "from nltk.corpus import stopwords; print('the' in stopwords.words('english'))"
    for template in "standard", "documents":  # NLTK refuses a file that has two links
        assert new_conversation(template=template).py(code) == "True\n"
    assert size_of("documents") < size_of("standard") / 40


@pytest.mark.desktop
def test_runs_stay_warm_while_a_template_that_extends_theirs_is_built(
    daemon, conversation, tmp_path
):
    await_warm(daemon)
    (tmp_path / "brief.recipe").write_text("from_template standard\n")
    for words in ["build", tmp_path / "brief.recipe"], ["remove", "brief"]:
        subprocess.run([BINARY, "template", *words, "--template-dir", TEMPLATES], check=True)
    assert conversation.py("import sys; print('pandas' in sys.modules)") == "True\n"


def test_standard_stays_under_5_gb():
    assert size_of("standard") < 5 << 30
