"""No script loses characters, with the fonts that code names by default."""

import json
import random
import re

import pytest
from support import output

# Two words of the same length for each script. If glyphs are missing, both look the same.
PAIRS = """销售 營收,ひら カナ,매출 한국,Прив Ёлка,Łź Ńő,₂ ₃,Ελά Ωμέ,ếệ ầữ,مرح عال,שלו עוד,नमस कलम,ভাল বাং,
தமி ழக,తెలు గుమా,ગુજ રાત,ਪੰਜ ਬੋਲ,ಕನ ಡಭ,മല യള,සිං හලා,አማ ርኛ,ខម រភ,မန စက,ยน ดต,ລາ ວສ,ქა რთ,Հա յե,
✅ ❌,📈 🥳,★ ⚠,∑ ∮,₹ ₿""".replace(
    "\n", ""
)
COMPARE = """
import io, json, subprocess, sys
from PIL import Image
pairs = [pair.split() for pair in json.load(sys.stdin).split(",")]
words = [word for pair in pairs for word in pair]

def pages(path):
    import pypdfium2
    return [page.render(2).to_pil() for page in pypdfium2.PdfDocument(path)]

%s

assert len(pictures) == len(words)
inks = [picture.convert("L").point(lambda level: 255 * (level < 160)) for picture in pictures]
inks = [ink.crop(ink.getbbox()).tobytes() if ink.getbbox() else None for ink in inks]
print(*(pair for pair, a, b in zip(pairs, inks[::2], inks[1::2]) if not a or not b or a == b))
"""
DRAW = {
    "matplotlib": """
import matplotlib.pyplot as plt
plt.style.use("seaborn-v0_8")
plt.rcParams["font.sans-serif"] = ["SimHei"]
figure = plt.figure(figsize=(1, 0.5))
label, pictures = figure.text(0.1, 0.3, ""), []
for word in words:
    label.set_text(word)
    figure.canvas.draw()
    pictures.append(Image.frombytes("RGBA", (100, 50), bytes(figure.canvas.buffer_rgba())))
""",
    "Pillow": """
from PIL import ImageDraw
pictures = [Image.new("RGB", (150, 60), "white") for _ in words]
for word, picture in zip(words, pictures):
    ImageDraw.Draw(picture).text((75, 30), word, "black", font_size=24, anchor="mm")
""",
    "reportlab": """
from reportlab.pdfgen.canvas import Canvas
pdf = Canvas("/tmp/a.pdf", (80, 40))
for word in words:
    pdf.drawString(10, 15, word)
    pdf.showPage()
pdf.save()
pictures = pages("/tmp/a.pdf")
""",
    "fpdf2": """
import fpdf
pdf = fpdf.FPDF(unit="pt", format=(80, 40))
pdf.set_margin(5)
pdf.set_font("Helvetica")
for word in words:
    pdf.add_page()
    pdf.cell(text=word)
pdf.output("/tmp/a.pdf")
pictures = pages("/tmp/a.pdf")
""",
    "WeasyPrint": """
import weasyprint
style = "<style>@page {size: 90pt 70pt; margin: 5pt} p {margin: 0; break-after: page}</style>"
weasyprint.HTML(string=style + "".join(f"<p>{word}" for word in words)).write_pdf("/tmp/a.pdf")
pictures = pages("/tmp/a.pdf")
""",
    "LibreOffice": """
import docx
document = docx.Document()
page = document.sections[0]
page.page_width = page.page_height = 1500000
page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = 100000
for word in words:
    document.add_paragraph(word).paragraph_format.page_break_before = True
document.save("/tmp/a.docx")
subprocess.run("soffice --headless --convert-to pdf a.docx >log", shell=True, cwd="/tmp")
pictures = pages("/tmp/a.pdf")
""",
}


@pytest.mark.parametrize("library", DRAW)
def test_every_common_script_is_drawn_with_no_warning(conversation, library):
    run = conversation.python(COMPARE % DRAW[library], input=PAIRS)
    assert (output(run), run["stderr"]) == ("\n", "")


WORDS = PAIRS.replace(",", " ").split() + "ខ្មែរ မြန်မာစာ ကျေးဇူး 🎉🎊🥳 ✓ ☐ ➔ ① ⇒ ⭐ Total".split()
FONTS = [None, "Arial", "Calibri", "Times New Roman", "Courier New", "Segoe UI", "DejaVu Sans"]
# Each puts a line on each page. Node's libraries name the font for every script.
OFFICE = {
    "python-docx": """
import docx, json, sys
document = docx.Document()
for text, font, bold in json.load(sys.stdin):
    paragraph = document.add_paragraph()
    paragraph.paragraph_format.page_break_before = True
    run = paragraph.add_run(text)
    run.font.name, run.bold = font, bold
document.save("/tmp/a.docx")
""",
    "openpyxl": """
import json, openpyxl, sys
from openpyxl.worksheet.pagebreak import Break
sheet = openpyxl.Workbook().active
sheet.column_dimensions["A"].width = 70
for row, (text, font, bold) in enumerate(json.load(sys.stdin), 1):
    sheet.cell(row, 1, text).font = openpyxl.styles.Font(font, 11, bold)
    sheet.row_breaks.append(Break(row))
sheet.parent.save("/tmp/a.xlsx")
""",
    "docx": """
const { Document, Packer, Paragraph, TextRun } = require('docx'), fs = require('fs');
const children = JSON.parse(fs.readFileSync(0)).map(([text, font, bold]) => new Paragraph(
  { pageBreakBefore: true, children: [new TextRun({ text, font: font ?? undefined, bold })] }));
Packer.toBuffer(new Document({ sections: [{ children }] }))
  .then(bytes => fs.writeFileSync('/tmp/a.docx', bytes));
""",
    "pptxgenjs": """
const slides = new (require('pptxgenjs'))();
for (const [text, fontFace, bold] of JSON.parse(require('fs').readFileSync(0)))
  slides.addSlide().addText(text, { x: 1, y: 1, w: 8, h: 1, fontFace, bold });
slides.writeFile({ fileName: '/tmp/a.pptx' });
""",
}


@pytest.mark.parametrize("library", OFFICE)
def test_libreoffice_keeps_every_character_of_mixed_lines(conversation, library):
    """What it drops depends on the characters beside one, and on the lines before."""
    chance = random.Random(library)
    lines = [
        (" ".join(chance.sample(WORDS, 5)), chance.choice(FONTS), chance.random() < 0.2)
        for _ in range(150)
    ]
    language = "node" if "require(" in OFFICE[library] else "python"
    output(conversation.run(language=language, code=OFFICE[library], input=lines))
    pages = conversation.sh(
        "cd /tmp; soffice --headless --convert-to pdf a.???x >log; pdftotext a.pdf -"
    ).split("\f")
    assert len(pages) == len(lines) + 1
    lost = [(line, set(line[0]) - {" ", *page}) for line, page in zip(lines, pages)]
    assert [each for each in lost if each[1]] == []


def test_libreoffice_draws_a_font_that_is_not_installed_with_one_of_its_kind(conversation):
    lines = [("a", font, False) for font in ("Aptos", "Consolas", "Segoe UI")]
    conversation.py(OFFICE["python-docx"], input=lines)
    fonts = conversation.sh(
        "cd /tmp; soffice --headless --convert-to pdf a.docx >log; pdffonts a.pdf"
    )
    assert set(re.findall(r"\+([a-zA-Z]+)", fonts)) == {"Carlito", "LiberationMono", "NotoSans"}
    assert conversation.sh("find /var/cache/fontconfig -type f -newer /tmp/a.docx") == ""


def test_pango_stays_loaded_for_its_thread_when_weasyprint_closes_it(conversation):
    code = """if True:
        from weasyprint.text.ffi import ffi, pangoft2
        ffi.dlclose(pangoft2)
        print("libpangoft2" in open("/proc/self/maps").read())"""
    assert conversation.py(code) == "True\n"


def test_reportlabs_text_can_be_read_back_and_is_measured_as_it_is_drawn(conversation):
    text = "销售额 Привет Łódź CO₂ किताब 📈"
    code = """if True:
        import json, pdfplumber, subprocess, sys
        from reportlab.pdfgen.canvas import Canvas
        text, pdf = json.load(sys.stdin), Canvas("/tmp/a.pdf")
        pdf.drawRightString(400, 700, text + " end")
        pdf.save()
        print(round(pdfplumber.open("/tmp/a.pdf").pages[0].chars[-1]["x1"]), flush=True)
        subprocess.run(["pdftotext", "/tmp/a.pdf", "-"])"""
    assert conversation.py(code, input=text).split() == ["400", *text.split(), "end"]


def test_arabic_is_joined_and_ordered_once(conversation):
    """Whether or not the code has done it itself, as models often do."""
    code = """if True:
        import arabic_reshaper, matplotlib.pyplot as plt, numpy as np, pypdfium2
        from bidi.algorithm import get_display
        from PIL import Image, ImageDraw, ImageFont
        from reportlab.pdfgen.canvas import Canvas

        def by_matplotlib(text):
            plt.figure(figsize=(3, 1)).text(0.1, 0.3, text, size=24)
            plt.savefig("/tmp/a.png")
            return Image.open("/tmp/a.png")

        def by_pillow(text):
            picture = Image.new("L", (300, 100), 255)
            font = ImageFont.truetype("DejaVuSans.ttf", 36)
            ImageDraw.Draw(picture).text((30, 30), text, font=font)
            return picture

        def by_reportlab(text):
            pdf = Canvas("/tmp/a.pdf", (300, 100), initialFontSize=36)
            pdf.drawString(30, 40, text)
            pdf.save()
            return pypdfium2.PdfDocument("/tmp/a.pdf")[0].render().to_pil()

        text = "مرحبا بك"
        for draw in by_matplotlib, by_pillow, by_reportlab:
            plain, prepared, wrong = (
                np.asarray(draw(each).convert("L")) < 128
                for each in (text, get_display(arabic_reshaper.reshape(text)), text[::-1])
            )
            print((plain ^ prepared).sum() < plain.sum() / 4 < (plain ^ wrong).sum())"""
    assert conversation.py(code) == "True\n" * 3


def test_the_fonts_that_models_name_by_file_open(conversation):
    names = [
        "DejaVuSans.ttf",
        "/usr/share/fonts/truetype/dejavu/DejaVuSans-Bold.ttf",
        "/usr/share/fonts/opentype/noto/NotoSansCJK-Regular.ttc",
        "/usr/share/fonts/truetype/noto/NotoColorEmoji.ttf",
        "arial.ttf",
        "C:\\Windows\\Fonts\\simhei.ttf",
        "/System/Library/Fonts/Helvetica.ttc",
        "no-such-family.ttf",
    ]
    code = """if True:
        import json, sys
        from PIL import ImageFont
        from reportlab.pdfbase.ttfonts import TTFont
        def opens(function, *args):
            try:
                return bool(function(*args))
            except Exception:
                return False
        print(json.dumps([
            [opens(ImageFont.truetype, name, 20), opens(TTFont, "a", name)]
            for name in json.load(sys.stdin)
        ]))"""
    assert json.loads(conversation.py(code, input=names)) == [[True, True]] * 7 + [[False, False]]


def test_a_label_with_mathematics_has_its_other_characters_too(conversation):
    code = """if True:
        import matplotlib.pyplot as plt
        def draw(text):
            figure = plt.figure(figsize=(1, 0.5))
            figure.text(0.1, 0.3, text + " $x^2$")
            figure.canvas.draw()
            return bytes(figure.canvas.buffer_rgba())
        print(draw("销") != draw("售"))"""
    run = conversation.python(code)
    assert (output(run), run["stderr"]) == ("True\n", "")
